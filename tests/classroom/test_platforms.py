"""Each platform from its download to the files that it takes back."""

import zipfile

import pytest

from tests.classroom import importers, toy
from tests.classroom.importers import rows_of
from tests.classroom.toy import NAME, work
from tfdata_course.classroom import scaffold

# 4 of 5, 2 of 5, and one that waits for a marker.
FOUR, TWO, OPEN = work(), work(square="square = abs"), work(why="Because.")
CANVAS_SHEET = """\
Student,ID,SIS User ID,SIS Login ID,Section,Quiz (70),Toy (71),Current Score
,,,,,,Manual Posting,
    Points Possible,,,,,3.00,20.00,(read only)
"Lee, Ann",11,,ann,A,3.00,,100
"O'Neil, Zoë",12,,zoe,A,,7.00,35
"Wu, Sam",13,,sam1,A,1.00,9.00,43
"Wu, Sam",14,,sam2,A,,1.00,5
"Student, Test",99,,f00,A,,,
"""
WORKSHEET = """\
Identifier,Full name,Email address,Status,Grade,Maximum grade,Grade can be changed,\
Last modified (submission),Last modified (grade),Feedback comments
Participant 51,Ann Lee,ann@example.org,Submitted for grading,,100.00,Yes,\
"Monday, 1 February 2027, 9:05 AM",-,"Keep
this"
Participant 52,Zoë O'Neil,zoe@example.org,Draft (not submitted),55.00,100.00,Yes,\
"Monday, 1 February 2027, 9:10 AM",-,
Participant 53,Sam Wu,sam1@example.org,No submission,,100.00,Yes,-,-,
Participant 54,Sam Wu,sam2@example.org,Submitted for grading,,100.00,Yes,\
"Monday, 1 February 2027, 11:30 PM",-,
"""
MOODLE_FILES = {
    ("Ann Lee_51_assignsubmission_file/toy.ipynb", 0): FOUR,
    ("Zoe ONeil_52_assignsubmission_file_toy.ipynb", 8): OPEN,
    ("Sam Wu_54_assignsubmission_file_/toy.ipynb", 14): TWO,
}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", name="sheet.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def hand_back(room, sheet, *options):
    room.run("grade", "--jobs", 2)
    room.run("export", "--into", sheet, "--to", "filled", *options)
    return room.root / "filled"


def feedback_zip(room):
    room.run("feedback", NAME, "--zip", "pages.zip", "--for-platform")
    return room.root / "pages.zip"


@pytest.mark.slow
def test_canvas(room, bring, saved):
    files = {"leeann_11_901_a_1_2.ipynb": FOUR, "oneilzoë_12_902_b.ipynb": OPEN}
    assert "Layout: Canvas" in bring(
        files | {"wusam_LATE_14_903_c.ipynb": TWO}, roster=CANVAS_SHEET
    )
    filled = hand_back(room, saved(CANVAS_SHEET))
    assert filled.read_text("utf-8") == CANVAS_SHEET.replace("3.00,,", "3.00,16,").replace(
        ",,1.00,5", ",,8,5"
    )
    room.run("export", "--format", "canvas")
    for path, heading, due in (
        (filled, "Toy (71)", {"11": 16, "14": 8, "99": None}),
        (room.root / "grades-canvas.csv", "toy (71)", {"11": 4, "14": 2}),
    ):
        gradebook = {heading: {"12": 7, "13": 9, "14": 1}}
        importers.canvas_grades(rows_of(path), gradebook, {})
        assert gradebook[heading] == {"12": 7, "13": 9, **due}
    uploads = {("11", "901"), ("12", "902"), ("14", "903")}
    assert importers.canvas_feedback(feedback_zip(room), uploads) == {"11", "14"}

    european = CANVAS_SHEET.replace(",", ";").replace(".00", ",00").replace("Toy", "HW 1")
    said = room.run("export", "--into", saved(european), status=2)
    assert "--column" in said and "'Quiz', 'HW 1'" in said
    short = saved(european.replace('"Lee; Ann";11;;ann', '"Lee; Al";77;;al'))
    assert "Not filled in: ann" in room.run("export", "--into", short, "--column=hw 1", status=1)
    assert rows_of(room.root / "sheet-filled.csv", delimiter=";")[-2][6] == "8"
    assert "new file" in room.run("export", "--into", short, "--to", short, status=2)


@pytest.mark.slow
def test_moodle(room, bring, saved):
    room.configure('c.LateSubmissionPlugin.penalty_method = "zero"')
    room.run("due", NAME, "2027-02-01T10:00+01:00")
    said = bring(MOODLE_FILES, status=1)
    assert "No times were taken" in said and "fits sam1 and sam2" in said
    assert room.time("ann") is None

    sheet = saved(WORKSHEET, "utf-8-sig")
    said = bring(MOODLE_FILES, "--worksheet", sheet, "--timezone", "Europe/Paris")
    assert (
        "from the worksheet, read in Europe/Paris" in said
        and "zoe: Moodle has this as a draft" in said
    )
    assert [room.time(s) for s in ("ann", "sam2")] == ["2027-02-01 08:05", "2027-02-01 22:30"]
    filled, grades = hand_back(room, sheet), {}
    importers.moodle_worksheet(rows_of(filled), grades)
    assert grades == {"51": 80, "52": 55, "54": 0}
    assert rows_of(filled)[1][-1] == "Keep\nthis" and filled.read_bytes()[:3] == b"\xef\xbb\xbf"
    assert importers.moodle_feedback(feedback_zip(room)) == {"51", "54"}

    newer = saved(WORKSHEET.replace("9:05 AM", "9:55 AM"))
    assert room.run("export", "--into", newer).count("later work") == 1

    book = (
        "ID number,Email address,Assignment: toy (Real)\n,ann@example.org,-\n,sam2@example.org,3\n"
    )
    assert "Not scaled" in room.run("export", "--into", saved(book))
    room.run("export", "--into", saved(book), "--out-of", 10)
    assert [row[2] for row in rows_of(room.root / "sheet-filled.csv")[1:]] == ["8", "0"]
    room.run("export", "--format", "moodle")
    grades = {"ann": None, "zoe": 3, "sam1": 1, "sam2": 1}
    importers.moodle_grades(rows_of(room.root / "grades-moodle.csv"), "Username", NAME, grades)
    assert grades == {"ann": 4, "zoe": 3, "sam1": 1, "sam2": 0}
    another = saved(WORKSHEET.replace("Participant 5", "Participant 6"))
    assert "another assignment's" in room.run("export", "--into", another, status=2)


def test_moodles_file_times_are_taken_only_on_request(room, bring):
    said = bring(MOODLE_FILES, "--file-times", "--timezone", "Asia/Tokyo", status=1)
    assert "those of the zip's files" in said and room.time("ann") == "2027-02-01 03:00"


def test_moodles_worksheet_resolves_blind_marking_and_can_be_the_roster(room, bring, saved):
    files = {"Participant_54_assignsubmission_file/toy.ipynb": TWO}
    assert "--worksheet" in bring(files, status=1)
    bring(files, roster=WORKSHEET)
    assert list(room.placed()) == ["sam2"] and len(room.grades()) == 4
    nameless = "Identifier,Grade\nParticipant 55,\n"
    bring({"Participant_55_assignsubmission_file/toy.ipynb": FOUR}, roster=nameless)
    assert "participant-55" in room.placed()


def test_a_worksheet_that_does_not_fit_places_nothing(room, bring, saved):
    swapped = saved(WORKSHEET.replace("Participant 51", "Participant 9").replace("t 53", "t 51"))
    assert "has no Ann Lee with the number 51" in bring(
        MOODLE_FILES, "--worksheet", swapped, status=1
    )
    assert "ann" not in room.placed() and "sam1" not in room.placed()
    resaved = saved(WORKSHEET.replace('"Monday, 1 February 2027, 9:05 AM"', "01/02/2027 09:05"))
    assert "line 2" in bring(MOODLE_FILES, "--worksheet", resaved, status=2)


@pytest.mark.slow
def test_blackboard(room, bring, saved):
    sheet = (
        '"Last Name"\t"First Name"\t"Username"\t"Student ID"\t"Toy [Total Pts: 10 Score] |172"\r\n'
        '"Lee"\t"Ann"\t"ann_lee"\t"001"\t"Needs Grading"\r\n"Lee"\t"Bo"\t"lee"\t"002"\t"3.00"\r\n'
    )
    files = {
        "HW_1_ann_lee_attempt_2027-02-01-09-00-00_toy.ipynb": FOUR,
        "HW_1_ann_lee_attempt_2027-01-31-23-00-00_toy (1).ipynb": TWO,
        "HW_1_ann_lee_attempt_2027-02-01-09-00-00.txt": b"Name: Ann Lee (ann_lee)\nAssignment: HW",
        "HW_1_lee_attempt_2027-02-01-10-00-00_toy.ipynb": OPEN,
    }
    assert "Layout: Blackboard" in bring(files, "--timezone", "America/New_York", roster=sheet)
    assert room.time("001") == "2027-02-01 14:00"
    filled = hand_back(room, saved(sheet, "utf-16", "gc.xls"))
    assert filled.read_bytes() == sheet.replace("Needs Grading", "8").encode("utf-16")
    grades = importers.blackboard_grades(rows_of(filled, "utf-16", "\t"), 172)
    assert grades == {"ann_lee": "8", "lee": "3.00"}
    said = room.run("feedback", NAME, "--zip", "pages.zip", "--for-platform", status=2)
    assert "Only Canvas, Moodle and Brightspace" in said
    letters = saved(sheet.replace("Score", "Letter"))
    assert "shows Letter" in room.run("export", "--into", letters, status=2)


@pytest.mark.slow
def test_brightspace(room, bring, saved):
    sheet = (
        "OrgDefinedId,Username,Last Name,First Name,"
        "Toy Points Grade <Numeric MaxPoints:15 Weight:10>,End-of-Line Indicator\n"
        "#001,#ann,Lee-Ode,Ann,,#\n#002,#zoe,Oh,Zoë,2,#\n"
    )
    files = {
        "501-77 - Ann Lee-Ode - Feb 1, 2027 1205 PM/toy.ipynb": FOUR,
        "501-77 - Ann Lee-Ode - Feb 1, 2027 935 AM/toy.ipynb": TWO,
        "502-77 - Zoë Oh - Jan 31, 2027 1205 AM - toy.ipynb": OPEN,
        "index.html": b"<html>",
    }
    assert "Layout: Brightspace" in bring(files, "--timezone", "UTC", roster=sheet)
    assert [room.time(s) for s in ("ann", "zoe")] == ["2027-02-01 12:05", "2027-01-31 00:05"]
    filled = hand_back(room, saved(sheet))
    assert importers.brightspace_grades(rows_of(filled), "Toy") == {"ann": "12", "zoe": "2"}
    assert importers.brightspace_feedback(feedback_zip(room)) == {"501"}


def test_gradescopes_export(room, bring):
    about = b"""---
submission_31:
  :submitters:
  - :name: Ann Lee
    :sid:
    :email: ANN@example.org
  - :name: Sam Wu
    :sid: sam2
    :email: s@elsewhere.org
  :created_at: 2027-02-01 17:34:00.861687000 -08:00
  :results: !ruby/hash:ActiveSupport::HashWithIndifferentAccess {}
"""
    files = {"export/submission_metadata.yml": about, "export/submission_31/zoe.ipynb": FOUR}
    assert "Layout: Gradescope" in bring(files)
    assert list(room.placed()) == ["ann", "sam2"] and room.time("ann") == "2027-02-02 01:34"


@pytest.mark.slow
def test_a_group_gets_one_page_and_only_if_its_marks_agree(room, bring):
    roster = "id,lms_user_id,group\nann,11,Team 1\nzoe,12,Team 1\n"
    bring({"team_1_11_900_toy.ipynb": FOUR}, roster=roster)
    room.run("grade")
    assert importers.canvas_feedback(feedback_zip(room), {("11", "900")}) == {"11"}
    room.mark_by_hand("zoe", "why", 1)
    assert zipfile.ZipFile(feedback_zip(room)).namelist() == []


@pytest.mark.slow
def test_a_sheet_of_several_assignments_has_no_empty_cell_and_loses_no_total(room, bring):
    bring({"ann.ipynb": FOUR, "zoe.ipynb": TWO})
    scaffold.publish(room.course, "second", toy.master(), {"checker.py": toy.CHECKER.encode()})
    folder = room.course.folder("submitted", "second", "ann")
    folder.mkdir()
    (folder / "work.ipynb").write_bytes(toy.as_bytes(TWO))
    room.run("grade")
    assert "grades-moodle-toy.csv too" in room.run("export", "--format", "moodle")
    assert [row[4:] for row in rows_of(room.root / "grades-moodle.csv")[1:]] == [["2", "4"]]
    assert [row[2::2] for row in rows_of(room.root / "grades-moodle-toy.csv")[1:]] == [["zoe", "2"]]


@pytest.mark.slow
def test_a_sheet_gets_logins_keeps_an_excuse_and_answers_the_last_upload(room, bring, saved):
    roster = "Name,Username,Student ID\nAnn Lee,ann,012\nSam Wu,sam1,77"
    bring({"leeann_11_1_a.ipynb": FOUR, "wusam_13_2_a.ipynb": TWO}, roster=roster)
    bring({"leeann_11_3_a.ipynb": toy.TEMPLATE}, roster=roster)
    room.run("grade", "--jobs", 2)
    sheet = saved(CANVAS_SHEET.replace("1.00,9.00", "1.00,EX").replace("3.00,,", "3.00,2,"))
    said = room.run("export", "--into", sheet, status=1)
    assert "77: the sheet has them as excused" in said and "012: 16 replaces 2" in said
    assert [row[6] for row in rows_of(room.root / "sheet-filled.csv")[3:6]] == ["16", "7.00", "EX"]
    room.run("export", "--format", "moodle")
    assert {row[2] for row in rows_of(room.root / "grades-moodle.csv")[1:]} == {"ann", "sam1"}
    uploads = {("11", "3"), ("13", "2")}
    assert importers.canvas_feedback(feedback_zip(room), uploads) == {"11", "13"}
