import json
import shutil

import nbformat
import pytest
from typer.testing import CliRunner

from tfdata_course import folders
from tfdata_course.cli import app
from tfdata_course.cli.doctor import verdict, why_no_gpu
from tfdata_course.grading import progress

EXERCISES, LESSON = "exercises/03_shuffling.ipynb", "notebooks/03_shuffling.ipynb"


def cli(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def add_cell(path, text):
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_markdown_cell(text))
    nbformat.write(notebook, path)


@pytest.fixture
def work(tmp_path):
    folder = tmp_path / "mon cours é"
    assert cli("lab", folder, "--copy-only").exit_code == 0
    return folder


def test_the_copy_has_no_answers_and_shows_progress(work):
    assert sorted(path.name for path in work.iterdir() if path.is_dir()) == [
        "exercises",
        "notebooks",
    ]
    progress.save("shuffle_after_batch", "passed")
    cli("lab", work, "--copy-only")
    start = nbformat.read(work / "notebooks/00_start.ipynb", 4)
    nbformat.validate(start)
    assert "1 of " in json.dumps(start) and "Resume at" in json.dumps(start)


@pytest.mark.parametrize("damage", ["nothing", "manifest", "notebook"])
def test_running_again_keeps_work(work, damage):
    add_cell(work / EXERCISES, "my notes")
    if damage == "manifest":
        (work / ".tfdata-course.json").write_text("{")
    if damage == "notebook":
        (work / EXERCISES).write_text("half a file")
    before = (work / EXERCISES).read_bytes()
    assert cli("lab", work, "--copy-only").exit_code == 0
    assert (work / EXERCISES).read_bytes() == before


def test_an_upgrade_refreshes_only_what_is_unedited(work, tmp_path, monkeypatch):
    newer = tmp_path / "newer"
    for name in ("notebooks", "exercises", "solutions"):
        shutil.copytree(folders.course_root() / name, newer / name)
    for name in (EXERCISES, LESSON):
        add_cell(newer / name, "new in this release")
    add_cell(work / EXERCISES, "my notes")
    monkeypatch.setattr(folders, "course_root", lambda: newer)
    said = cli("lab", work, "--copy-only").output
    assert f"Refreshed {LESSON}" in said and f"Kept your edited {EXERCISES}" in said
    assert b"new in this release" in (work / LESSON).read_bytes()
    assert b"my notes" in (work / EXERCISES).read_bytes()


@pytest.mark.parametrize("name", ["3", "03", "Shuffling", "03_shuffling", EXERCISES])
def test_restore_keeps_every_old_version(work, name):
    for note in ("first try", "second try"):
        add_cell(work / EXERCISES, note)
        assert cli("restore", name, "--folder", work).exit_code == 0
    assert (work / EXERCISES).read_bytes() == (folders.course_root() / EXERCISES).read_bytes()
    kept = b"".join(path.read_bytes() for path in work.glob("exercises/*.before-*"))
    assert b"first try" in kept and b"second try" in kept


@pytest.mark.parametrize("name", [LESSON, "notebooks/03", "03_shuffling.ipynb"])
def test_restore_takes_the_lesson_if_that_is_named(work, name, monkeypatch):
    monkeypatch.chdir(work / "notebooks")
    for notebook in (LESSON, EXERCISES):
        add_cell(work / notebook, "my notes")
    assert "Reload Notebook" in cli("restore", name).output
    assert [b"my notes" in (work / n).read_bytes() for n in (LESSON, EXERCISES)] == [False, True]


def test_restore_finds_the_folder_from_a_notebooks_path(work, monkeypatch):
    monkeypatch.chdir(work.parent)
    add_cell(work / LESSON, "my notes")
    assert cli("restore", f"{work.name}/{LESSON}").exit_code == 0
    assert b"my notes" not in (work / LESSON).read_bytes()


def test_bad_folders_and_chapters_are_refused(work, tmp_path):
    (tmp_path / "file").touch()
    assert cli("lab", tmp_path / "file", "--copy-only").exit_code == 2
    assert "own source" in cli("lab", folders.course_root(), "--copy-only").output
    assert "03_shuffling" in cli("restore", "99", "--folder", work).output


def test_clearing_the_cache_deletes_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDATA_COURSE_CACHE", str(tmp_path))
    (tmp_path / "thesis.txt").touch()
    (folders.cache() / "crops").mkdir(parents=True)
    assert cli("clear-cache").exit_code == 0
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.slow
def test_doctor_ends_in_a_verdict():
    lines = cli("doctor").output.splitlines()
    assert lines[-1].startswith("Timing verdicts can")
    assert any("core" in line for line in lines) and any("Timing noise" in line for line in lines)


def test_doctors_advice():
    assert "cannot" in verdict(noise=1.6, busy=True)
    assert "can be trusted" in verdict(noise=1.05, busy=False)
    assert "WSL2" in why_no_gpu("win32", has_driver=True, built_with_cuda=False)
    assert "[and-cuda]" in why_no_gpu("linux", has_driver=True, built_with_cuda=True)
