"""`class import`: the right file for each student, and a reason for every other."""

import io
import itertools
import random
import shutil
import zipfile

import nbformat
import pytest
from nbformat import v4

from tests.classroom.toy import NAME, RIGHT, ROSTER, TEMPLATE, as_bytes, work
from tfdata_course import catalog, folders
from tfdata_course.classroom import contents, downloads
from tfdata_course.classroom.directory import Directory
from tfdata_course.classroom.platforms.base import Download
from tfdata_course.classroom.platforms.folders import Folders
from tfdata_course.classroom.roster import Member

OLD, NEW = as_bytes(work(why="old")), as_bytes(work(why="new"))
LESSON = v4.new_notebook(
    cells=[v4.new_code_cell("def double(x):\n    return x + x")],
    metadata={"tfdata_course": {"chapter": "toy"}},
)
GROUPS = "id,name,lms_user_id,group\nann,Ann Lee,11,Team 1\nzoe,Zoe Oh,12,Team 1\nbo,Bo Wu,1,B\n"


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def test_the_latest_upload_wins_and_keeps_its_late_mark(room, bring, tmp_path):
    said = bring(
        {
            "leeann_LATE_11_1000_final version.ipynb": NEW,
            "leeann_11_999_toy-1.ipynb": OLD,
            "wusam_14_5_toy.ipynb": NEW,
        }
    )
    assert room.placed() == {"ann": NEW, "sam2": NEW}
    assert "Layout: Canvas" in said and "Nothing yet from: sam1, zoe" in said
    assert room.receipt("ann").late
    [kept] = (room.root / "originals" / NAME).glob("*.zip")
    assert kept.read_bytes() == (tmp_path / "download.zip").read_bytes()

    assert "Superseded" in bring({"leeann_11_999_toy.ipynb": OLD})
    assert room.placed()["ann"] == NEW
    bring({"leeann_11_1001_toy.ipynb": OLD})
    assert room.placed()["ann"] == OLD
    assert [p.read_bytes() for p in room.root.glob("originals/toy/replaced/ann/*/*.ipynb")] == [NEW]


@pytest.mark.parametrize(
    "name", ["alee_2_03_toy.ipynb", "alee_2_13_toy.ipynb", "hw_2_13_alee.ipynb"]
)
def test_numbers_in_a_typed_name_are_not_canvas_ids(room, bring, name):
    said = bring({name: NEW}, roster="id,name,lms_user_id\nalee,Ann Lee,7\nbob,Bob Ray,2\n")
    assert room.placed() == {"alee": NEW} and "Layout: Folders" in said


@pytest.mark.parametrize(
    ("name", "owner"),
    [
        ("ann_03.ipynb", "ann"),
        ("ann-03_shuffling (2).ipynb", "ann"),
        ("Copy of 03_shuffling - ALee.ipynb.txt", "alee"),
        ("hw3-alee.ipynb", "alee"),
        ("alee_anything at all.ipynb", "alee"),
        ("03_shuffling_o'neil+x_v2.ipynb", "o'neil+x"),
        ("Alice Lee_anything.ipynb", "alee"),
        ("ann_lee_3.ipynb", "ann_lee"),
        ("shuffling 123.ipynb", "00123"),
        ("ann-marie_03.ipynb", None),
        ("ann_marie_03.ipynb", None),
        ("mary ann.ipynb", None),
        ("ann.smith@example.org.ipynb", None),
        ("Alice Lee Jones.ipynb", None),
        ("joann.ipynb", None),
        ("alee_and_ann_03.ipynb", None),
        ("03_shuffling (3).ipynb", None),
    ],
)
def test_a_typed_name_places_a_file_only_when_it_is_clear(name, owner):
    members = [Member("ann", "Ann", "Ode"), Member("alee", "Alice", "Lee")]
    members += map(Member, ("ann_lee", "o'neil+x", "00123", "3"))
    found = Folders(Download([], Directory(members), "03_shuffling")).file_owner(name)
    assert (None if found.problem else set(found.ids)) == (owner and {owner})


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("later", [TEMPLATE, LESSON, b"", NEW[:200]], ids=range(4))
def test_answers_are_not_replaced_by_a_later_file_without_any(room, bring, later, together):
    status = int(later in (LESSON, b""))
    if not together:
        bring({"leeann_11_1_toy.ipynb": OLD})
    first = {"leeann_11_1_toy.ipynb": OLD} if together else {}
    said = bring({**first, "leeann_LATE_11_2_toy.ipynb": later}, status=status)
    assert room.placed() == {"ann": OLD} and not room.receipt("ann").late
    assert "leeann_LATE_11_2_toy.ipynb was not graded" in said
    assert bool(room.receipt("ann").doubt) == (later == NEW[:200])


def test_no_notebook_of_the_course_is_taken_for_answers_to_another():
    root = folders.course_root()
    for chapter in catalog.chapter_names():
        template = nbformat.read(root / "exercises" / f"{chapter}.ipynb", 4)
        kinds = {
            path.relative_to(root).as_posix(): contents.of(template, "", path.read_bytes()).kind
            for path in root.glob("[nes]*/*.ipynb")
        }
        assert {name: kind for name, kind in kinds.items() if kind} == {
            f"exercises/{chapter}.ipynb": contents.Kind.STARTER,
            f"solutions/{chapter}.ipynb": contents.Kind.ANSWERS,
        }


@pytest.mark.parametrize(
    "names",
    [
        ("ann_2027-01-31.ipynb", "ann_2027-02-01.ipynb"),
        ("ann/20270201T0930.ipynb", "ann/20270201T1705.ipynb"),
        ("ann 9 Jan 2027.ipynb", "ann 2 Feb 2027.ipynb"),
        ("ann/toy (9).ipynb", "ann/toy (10).ipynb"),
    ],
)
def test_names_order_attempts_whose_times_are_equal(room, bring, names):
    bring({names[1]: NEW, names[0]: OLD})
    assert room.placed() == {"ann": NEW} and not room.receipt("ann").doubt
    bring({names[0]: OLD})
    assert room.placed() == {"ann": NEW}


@pytest.mark.slow
def test_two_attempts_in_no_known_order_are_held_until_one_is_chosen(room, bring):
    both = {
        "ann_01-02-2027.ipynb": work(),
        ("ann_02-01-2027.ipynb", 4): work(square="square = abs"),
    }
    assert "will be held" in bring(both)
    room.run("grade")
    assert room.grades()["ann"]["status"] == "held"
    bring({"ann/this one.ipynb": work()})
    bring(both)
    room.run("grade")
    assert room.totals()["ann"] == "4"


@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize(
    "broken", [OLD[:99], as_bytes(work(double="def double(")), b"%PDF"], ids=range(3)
)
def test_a_fix_outlasts_its_upload_but_not_a_new_one(room, bring, broken, in_place):
    suffix, status = ("pdf", 1) if broken == b"%PDF" else ("ipynb", 0)
    upload = f"leeann_LATE_11_5_toy.{suffix}"
    bring({upload: broken}, status=status)
    room.submit("ann", OLD) if in_place else bring({("ann/fixed.ipynb", -9999): OLD})
    bring({(upload, 9999): broken}, status=status)
    assert room.placed() == {"ann": OLD} and room.receipt("ann").late
    bring({"leeann_LATE_11_6_toy.ipynb": NEW})
    bring({("ann/fixed.ipynb", 9999): OLD})
    assert room.placed() == {"ann": NEW}


def test_the_order_of_imports_does_not_change_what_counts(room, bring):
    rng = random.Random(0)
    for _ in range(4):
        files = [rng.choice([OLD, NEW, as_bytes(TEMPLATE), OLD[:50]]) for _ in range(2)]
        files.insert(rng.randrange(3), as_bytes(work(why="sure")))
        due = [file for file in files if file not in (as_bytes(TEMPLATE), OLD[:50])][-1]
        for order in rng.sample(list(itertools.permutations(range(3))), 2):
            shutil.rmtree(room.root / "submitted", ignore_errors=True)
            for n in order:
                bring({f"leeann_11_{n + 1}_toy.ipynb": files[n]})
            assert room.placed() == {"ann": due}


def test_going_back_to_an_earlier_file_counts_from_when_it_first_came(room, bring):
    names = [f"HW 1_ann_attempt_2027-02-0{day}-10-00-00_toy.ipynb" for day in (1, 2, 3)]
    for count in (2, 3, 2, 3):
        bring(dict(zip(names[:count], (OLD, NEW, OLD), strict=False)))
    assert room.placed() == {"ann": OLD}
    stamp = room.root / "submitted" / "ann" / NAME / "timestamp.txt"
    assert stamp.read_text().startswith("2027-02-01")


@pytest.mark.parametrize(
    "name",
    [
        "team_1_11_900_toy.ipynb",
        "Team 1_7_assignsubmission_file/toy.ipynb",
        "HW 1_Team 1_attempt_2027-02-01-10-00-00_toy.ipynb",
        "7-8 - Team 1 - Feb 1, 2027 1000 AM/toy.ipynb",
        "Team 1/toy.ipynb",
    ],
)
def test_a_groups_file_goes_to_all_its_members(room, bring, name):
    bring({}, roster=GROUPS)
    bring({name: NEW}, roster="id\nann")
    assert room.placed() == {"ann": NEW, "zoe": NEW}


def test_without_groups_a_groups_file_brings_a_message(bring):
    assert "`group` column" in bring({"falcons_11_900_toy.ipynb": NEW})
    assert "`group` column" in bring({"Falcons_7_assignsubmission_file/a.ipynb": NEW}, status=1)


def test_a_namesake_who_is_not_enrolled_takes_nobodys_place(room, bring):
    one, other = (f"Ann Lee_{n}_assignsubmission_file/toy.ipynb" for n in (1, 2))
    assert "two people" in bring({one: OLD, other: NEW}, status=1)
    bring({one: OLD})
    bring({(other, 9999): NEW}, status=1)
    assert room.placed() == {"ann": OLD}
    worksheet = "Identifier,Full name,Email address,Grade\nParticipant 2,Ann Lee,ann@example.org,"
    bring({(other, -9999): NEW}, roster=worksheet)
    assert room.placed() == {"ann": NEW}


def test_every_file_that_is_not_placed_has_a_reason(room, bring, tmp_path):
    reasons = {
        "../zoe.ipynb": (NEW, "leaves the archive"),
        "C:\\zoe.ipynb": (NEW, "leaves the archive"),
        "ann/report.pdf": (b"%PDF", "not a notebook"),
        "ann/lesson.ipynb": (LESSON, "none of this assignment's"),
        "ann/huge.ipynb": (b" " * 2**25, "larger than 30 MB"),
        "ann/work.zip": (b"PK", "damaged zip"),
        "nobody.ipynb": (NEW, "nobody on the roster"),
        "leeann_99_1_toy.ipynb": (NEW, "not named like the rest"),
    }
    said = bring({name: content for name, (content, _) in reasons.items()}, status=1)
    lines = [line for line in said.splitlines() if line.startswith("Not placed")]
    for line, (_, reason) in zip(lines, reasons.values(), strict=True):
        assert reason in line
    assert room.placed() == {} and not list(tmp_path.rglob("zoe.ipynb"))


def test_an_upload_that_is_no_notebook_is_flagged_in_the_export(room, bring):
    said = bring({"leeann_11_1_work.pdf": b"%PDF"}, status=1)
    assert "Nothing yet from: sam1, sam2, zoe" in said
    for status in ("not graded", "held"):
        row = room.grades()["ann"]
        assert row["status"] == status and "work.pdf is not a notebook" in row["flags"]
        room.run("grade")


def test_a_notebook_in_a_students_own_zip_is_theirs(room, bring):
    inside = {
        "zoe/toy.ipynb": NEW,
        "__MACOSX/._toy.ipynb": b"x",
        "starter.ipynb": as_bytes(TEMPLATE),
    }
    bring({"leeann_11_1_work.zip": zipped(inside)})
    assert room.placed() == {"ann": NEW}


def test_a_student_cannot_upload_their_own_time(room, bring):
    folder = "7-8 - Ann Lee - Feb 1, 2027 1000 PM"
    files = {f"{folder}/toy.ipynb": NEW, f"{folder}/timestamp.txt": b"2020-01-01 00:00:00 UTC"}
    bring(files, "--timezone", "UTC")
    assert room.time("ann") == "2027-02-01 22:00"


def test_a_folder_keeps_its_timestamps_and_a_damaged_file_is_placed(room, bring, tmp_path):
    bring({})
    files = {
        "ann/toy/x.ipynb": OLD,
        "ann/toy/x (1).ipynb": NEW,
        "ann/toy/timestamp.txt": b"2027-01-05 08:00:00 UTC",
        "zoe@example.org_toy.ipynb": b"{",
    }
    for name, content in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    room.run("import", NAME, tmp_path / "in")
    assert room.placed() == {"ann": NEW, "zoe": b"{"}
    assert room.time("ann") == "2027-01-05 08:00"
    assert "0 imported, 2 unchanged" in room.run("import", NAME, tmp_path / "in")


@pytest.mark.parametrize("suffix", [".ipynb.txt", ".json", ".IPYNB", ""])
def test_a_notebook_is_known_by_its_content(room, bring, suffix):
    bring({"ann/toy.ipynb": OLD, f"ann/toy (1){suffix}": NEW, f"zoe{suffix}": NEW})
    assert room.placed() == {"ann": NEW, "zoe": NEW}


def test_an_oversized_or_false_archive_is_refused(room, bring, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "MAX_DOWNLOAD_BYTES", 1000)
    assert "Nothing was imported" in bring({"ann.ipynb": NEW}, status=2)
    assert "not a zip" in room.run("import", NAME, tmp_path / "roster.csv", status=2)
    assert room.placed() == {}


@pytest.mark.slow
def test_a_login_with_an_apostrophe_or_a_plus_is_graded(room, bring):
    bring({"o'neil+ml/toy.ipynb": work(**RIGHT)}, roster=f"{ROSTER}o'neil+ml,,,,\n")
    room.press("autograde", "o'neil+ml")
    room.mark_by_hand("o'neil+ml", "why", 1)
    room.press("generate_feedback")
    assert room.totals()["o'neil+ml"] == "5" and "5 of 5" in room.page("o'neil+ml")
