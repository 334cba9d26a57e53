"""What a release stored still opens, with all that it held."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

import tfdata_course as course
from tests.released import public


@pytest.fixture(params=public.RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture
def expected(release):
    return public.read_json(release / "expected.json")


def unpacked(release, name, tmp_path):
    with zipfile.ZipFile(release / f"{name}.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path / name


@pytest.fixture
def work(release, tmp_path):
    return unpacked(release, "work", tmp_path)


@pytest.fixture
def room(release, tmp_path):
    return unpacked(release, "class", tmp_path)


@pytest.fixture
def saved_progress(release, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDATA_COURSE_HOME", str(tmp_path))
    shutil.copy(release / "progress.json", tmp_path)


@pytest.fixture
def new_copy(tmp_path):
    public.run("lab", tmp_path / "new", "--copy-only")
    return tmp_path / "new"


def cut_to(released, today):
    """Today's value without the keys that were added since."""
    if isinstance(released, dict) and isinstance(today, dict):
        return {key: cut_to(released[key], today[key]) for key in released if key in today}
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        return [cut_to(*pair) for pair in zip(released, today, strict=True)]
    return today


def assert_same_verdicts(released, today):
    """A finding keeps its code and its fields. Its wording is free to change."""
    assert [each["id"] for each in today] == [each["id"] for each in released]
    for old, new in zip(released, today, strict=True):
        assert old.keys() <= new.keys()
        for key in ("status", "score", "max_score"):
            assert new[key] == old[key], f"{key} of {old['id']}"
        if old["status"] != "not_attempted":
            assert [f["code"] for f in new["findings"]] == [f["code"] for f in old["findings"]]
            for before, after in zip(old["findings"], new["findings"], strict=True):
                assert before.keys() <= after.keys()


def attempted():
    return {id_: status for id_, status in course.progress().items() if status != "not_attempted"}


def sources(notebook):
    return ["".join(cell["source"]) for cell in public.read_json(notebook)["cells"]]


@pytest.mark.usefixtures("saved_progress")
def test_progress_is_read_and_added_to(expected):
    assert attempted() == expected["progress"]
    for id_ in ("shuffle_after_batch", "leaky_split"):
        assert course.check(id_, lambda *arguments: None).status == "failed"
    assert attempted() == {"leaky_split": "failed", **expected["progress"]}


def test_a_working_folder_keeps_its_edits_and_gets_the_rest(work, new_copy, expected):
    edited = work / expected["edited"]
    before = edited.read_bytes()
    public.run("lab", work, "--copy-only")
    assert edited.read_bytes() == before
    for shipped in new_copy.glob("*/*.ipynb"):
        if (copy := work / shipped.relative_to(new_copy)) != edited:
            assert sources(copy) == sources(shipped)


def test_a_working_folder_restores_a_chapter_beside_the_edits(work, new_copy, expected):
    edited = work / expected["edited"]
    before = edited.read_bytes()
    public.run("restore", edited.stem, inside=work)
    assert sources(edited) == sources(new_copy / expected["edited"])
    assert [path.read_bytes() for path in edited.parent.glob(f"{edited.stem}.*.ipynb")] == [before]


def test_a_working_folder_of_format_1_is_refreshed(tmp_path, new_copy):
    name, folder = "exercises/03_shuffling.ipynb", tmp_path / "old"
    fingerprint = "dc8057920c6661625ced89985bd7e98dc2ca9fb6e0451a05e367bb9e9587836a"
    (folder / "exercises").mkdir(parents=True)
    (folder / name).write_text('{"cells": [{"source": ["an older ", "version"]}]}')
    manifest = {"version": 1, "notebooks": {name: fingerprint}}
    (folder / ".tfdata-course.json").write_text(json.dumps(manifest))
    said = public.run("lab", folder, "--copy-only").splitlines()
    assert [name in line for line in said if line.startswith("Refreshed")] == [True]
    assert (folder / name).read_bytes() == (new_copy / name).read_bytes()


@pytest.mark.slow
def test_an_answered_notebook_is_checked_as_before(work, expected, monkeypatch):
    monkeypatch.setenv("TFDATA_COURSE_SEED", public.SEED)
    report = json.loads(public.run("check", "--json", expected["edited"], inside=work, status=1))
    (old,), (new,) = expected["check"]["notebooks"], report["notebooks"]
    assert report["version"] == expected["check"]["version"]
    assert (new["path"], new["error"]) == (old["path"], old["error"])
    assert_same_verdicts(old["exercises"], new["exercises"])


def test_an_answered_notebook_runs_unchanged_and_agrees_with_its_records(
    work, expected, monkeypatch
):
    monkeypatch.setenv("TFDATA_COURSE_SEED", public.SEED)
    notebook, names, results = public.read_json(work / expected["edited"]), {}, []
    for cell in notebook["cells"]:
        if public.check_records({"cells": [cell]}):
            results.append(eval("".join(cell["source"]), names))
        elif cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    # nbgrader's Validate reads a check's value as its points.
    assert [(result.id, result.status, float(repr(result))) for result in results] == [
        (record["id"], record["status"], record["score"])
        for record in public.check_records(notebook)
    ]
    assert attempted() == expected["progress"]


def assert_same_grades(room, expected):
    assert public.marks(room) == expected["marks"]
    for layout, rows in expected["exports"].items():
        # In a platform's sheet, a row with an empty total would erase a grade.
        rows = [row for row in rows if row.get(expected["assignment"]) != ""]
        assert cut_to(rows, public.export(room, layout)) == rows


def test_a_class_exports_the_same_grades_and_has_nothing_to_regrade(room, expected):
    assert_same_grades(room, expected)
    graded = {path: path.read_bytes() for path in room.glob("autograded/*/*/*.ipynb")}
    public.run("class", "grade", inside=room)
    assert {path: path.read_bytes() for path in graded} == graded


def test_a_class_summary_reads_the_check_records(room):
    notebooks = map(public.read_json, room.glob("autograded/*/*/*.ipynb"))
    records = [record for notebook in notebooks for record in public.check_records(notebook)]
    tried = [record for record in records if record["status"] in ("failed", "partial")]
    codes = {finding["code"] for record in tried for finding in record["findings"]}
    assert codes
    assert codes <= set(public.run("class", "summary", inside=room).split())


def test_a_class_hands_back_its_comments(room, expected):
    name = expected["assignment"]
    public.run("class", "feedback", name, inside=room)
    final = {row["student_id"] for row in expected["exports"]["csv"] if row["status"] == "final"}
    assert {path.name for path in room.glob("feedback/*")} == final
    for student in final:
        page = (room / "feedback" / student / name / f"{name}.html").read_text("utf-8")
        comments = list(filter(None, expected["marks"][student]["comments"].values()))
        assert comments
        assert [comment for comment in comments if comment not in page] == []


def test_a_class_master_is_released_again_with_its_starters(room, expected):
    name = expected["assignment"]
    handed_out = room / "release" / name / f"{name}.ipynb"
    before = sources(handed_out)
    handed_out.unlink()
    public.run("class", "edit", name, "--points", "tiny_buffer=6", inside=room)
    assert sources(handed_out) == before
    assert_same_grades(room, expected)


def test_a_receipt_keeps_its_late_mark_and_upload_number(room, expected, tmp_path):
    name = expected["assignment"]
    (submitted,) = room.glob(f"submitted/alee/{name}/*.ipynb")
    first = submitted.read_bytes()

    def take_in(upload):
        with zipfile.ZipFile(tmp_path / "canvas.zip", "w") as download:
            download.writestr(f"leeann_11_{upload}_x.ipynb", first + b"\n")
        public.run("class", "import", name, tmp_path / "canvas.zip", inside=room)
        return submitted.read_bytes() != first

    assert not take_in(999)
    assert {row["student_id"]: row["late"] for row in public.export(room, "csv")}["alee"] == "yes"
    assert take_in(1001)


@pytest.mark.slow
def test_regrading_gives_the_same_scores_and_keeps_manual_marks(room, expected):
    """One student through our command, and one through nbgrader's with the class's hooks."""
    name = expected["assignment"]
    graded = room / "autograded" / "bmuller" / name / f"{name}.ipynb"
    records = public.check_records(public.read_json(graded))
    with public.gradebook(room) as book:
        for student in ("alee", "bmuller"):
            for grade in book.find_submission_notebook(name, name, student).grades:
                grade.auto_score = None
        book.db.commit()

    public.run("class", "grade", name, "--student", "bmuller", inside=room)
    assert_same_verdicts(records, public.check_records(public.read_json(graded)))
    nbgrader = [sys.executable, "-m", "nbgrader", "autograde", name, "--student=alee", "--force"]
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])  # for alembic
    done = subprocess.run(
        nbgrader, cwd=room, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert_same_grades(room, expected)
