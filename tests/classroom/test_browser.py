"""A real chapter from Fetch to feedback, in Chromium, with an account for each student."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from tests import browser
from tests.classroom.toy import NAME, cell_of, grades_in, run_in, work
from tfdata_course.classroom.course import Course
from tfdata_course.classroom.demo import with_answers

pytestmark = browser.MARKS
CHAPTER, TITLE = "03_shuffling", "Batches that never change"
HONEST, FORGER = "nobody", "daemon"  # accounts that every Linux has
WRONG = "def training_batches(examples, n, size):\n    return examples.shuffle(9).batch(size)"
WRITTEN = "Since `a<b`: [go](javascript:alert(1)) ![](https://example.org/a.png)"


class Account:
    def __init__(self, name, top, course):
        self.name, self.home = name, top / name
        shutil.copytree(course.root / "for_students", self.home)
        shutil.chown(self.home, name)
        path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        self.variables = {"HOME": str(self.home), "USER": name, "LOGNAME": name, "PATH": path}
        self.variables |= dict.fromkeys(("TFDATA_COURSE_HOME", "JUPYTER_DATA_DIR"), str(self.home))
        self.notebook = self.home / CHAPTER / f"{CHAPTER}.ipynb"

    def nbgrader(self, verb):
        command = [sys.executable, "-m", "nbgrader", verb, CHAPTER]
        subprocess.run(command, cwd=self.home, env=self.variables, user=self.name, check=True)

    @contextlib.contextmanager
    def editing(self):
        notebook = nbformat.read(self.notebook, 4)
        yield notebook
        nbformat.write(notebook, self.notebook)


@pytest.fixture
def top():
    """A folder that other accounts can enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        try:
            probe = [sys.executable, "-c", "import tfdata_course"]
            subprocess.run(probe, user=HONEST, cwd=folder, check=True)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("needs root, and a Python that other accounts can run")
        yield Path(folder)


@pytest.fixture
def course(top):
    run_in(top, "init", "ml", "--chapter", "3")
    course, exchange = Course(top / "ml"), top / "exchange"
    exchange.mkdir()
    exchange.chmod(0o777)
    course.root.chmod(0o700)
    for path in course.root.rglob("nbgrader_config.py"):
        path.write_text(f"{path.read_text()}\nc.Exchange.root = {str(exchange)!r}\n")
    dropped = ("leaky_split", "repeat_before_shuffle", "tiny_buffer")
    run_in(course.root, "edit", CHAPTER, *(f"--drop={id_}" for id_ in dropped))
    release = [sys.executable, "-m", "nbgrader", "release_assignment", CHAPTER]
    subprocess.run(release, cwd=course.root, check=True, capture_output=True)
    return course


def validate_and_submit(student, master):
    options = {"user": student.name, **student.variables}
    with browser.lab(["-m", "jupyterlab"], student.home, student.home, **options) as (page, _):
        page.get_by_role("menuitem", name="Nbgrader").click()
        page.get_by_text("Assignment List").click()
        page.get_by_role("button", name="Fetch", exact=True).click()
        page.locator("#fetched_assignments_list a", has_text=CHAPTER).first.click()
        with student.editing() as notebook:
            notebook.cells = with_answers(notebook, master, ["zip_shuffled"]).cells
            cell_of(notebook, "shuffle_after_batch").source = WRONG
            [written] = [c for c in notebook.cells if c.source == "YOUR ANSWER HERE"]
            written.source = WRITTEN
        page.get_by_role("button", name="Validate").click()
        dialog = page.locator(".jp-Dialog")
        expect(dialog).to_contain_text("It earns none of its points")
        expect(dialog).not_to_contain_text("Partial credit")
        browser.screenshot(page, "validate")
        dialog.get_by_role("button", name="OK").click()
        page.get_by_role("button", name="Submit").click()
        expect(page.locator("#submitted_assignments_list")).to_contain_text(CHAPTER)


def press(page, address, button, says):
    page.goto(address)
    button(page).click()
    expect(page.locator(".modal")).to_contain_text(says)


def mark(page, box, score):
    page.wait_for_load_state("networkidle")
    with page.expect_response(lambda response: response.request.method == "PUT"):
        box.fill(score)
        box.blur()


def test_from_fetch_to_feedback(top, course, tmp_path):
    master = nbformat.read(course.notebook("source", CHAPTER), 4)
    honest, forger = (Account(name, top, course) for name in (HONEST, FORGER))
    validate_and_submit(honest, master)
    forger.nbgrader("fetch_assignment")
    with forger.editing() as notebook:
        cell_of(notebook, "zip_shuffled").source += "\ncourse.check = print"
    forger.nbgrader("submit")

    with browser.lab(["-m", "jupyterlab", "--allow-root"], course.root, tmp_path) as (page, lab):
        home = f"{lab}/formgrader"
        press(page, home, lambda page: page.locator("td.collect a"), "Successfully collected")
        for row in range(2):
            press(
                page,
                f"{home}/manage_submissions/{CHAPTER}",
                lambda page, row=row: page.locator("td.autograde a").nth(row),
                "Successfully autograded",
            )
        states = {id_: row["status"] for id_, row in grades_in(course.root).items()}
        assert states == {HONEST: "to mark", FORGER: "held"}
        page.goto(f"{home}/gradebook/{CHAPTER}/{CHAPTER}")
        expect(page.locator("td.flagged .glyphicon-flag")).to_have_count(1)
        press(page, home, lambda page: page.locator("td.generate-feedback a"), "Left out")

        with course.gradebook() as gradebook:
            ids = {s: gradebook.find_submission_notebook(CHAPTER, CHAPTER, s).id for s in states}
        page.goto(f"{home}/submissions/{ids[FORGER]}/")
        expect(page.locator(".alert-warning")).to_contain_text("The answer to zip_shuffled changed")
        browser.screenshot(page, "held")
        page.goto(f"{home}/submissions/{ids[HONEST]}/")
        expect(page.locator("table").first).to_contain_text(TITLE)
        expect(page.locator("body")).not_to_contain_text("install_course")
        expect(page.locator("code", has_text="a<b")).to_have_count(1)
        assert not page.locator("[href^='javascript:alert'], img[src*='example.org']").count()
        mark(page, page.locator("input.score").last, "1.5")
        mark(page, page.locator("input.score").first, "0.5")
        browser.screenshot(page, "marking")
        press(page, home, lambda page: page.locator("td.generate-feedback a"), "1 pages")
        press(page, home, lambda page: page.locator("td.release-feedback a"), FORGER)

        for student in (honest, forger):
            student.nbgrader("fetch_feedback")
        assert not list(forger.home.rglob("*.html"))
        [fetched] = honest.home.rglob("feedback/*/*.html")
        page.goto(fetched.as_uri())
        expect(page.locator("table").first).to_contain_text("Changed by a marker; the check gave 0")
        expect(page.locator("th").last).to_have_text("4 of 6")
        expect(page.locator("body")).not_to_contain_text("install_course")
        browser.screenshot(page, "feedback")
    assert grades_in(course.root)[HONEST]["total"] == "4"
    assert fetched.owner() == HONEST


def test_a_server_follows_the_late_policy_and_refuses_a_stale_page(room, tmp_path):
    room.configure("c.LateSubmissionPlugin.penalty_method = 'zero'")
    room.run("due", NAME, "2027-01-01")
    stamp = room.submit("ann", work(why="Because.")).with_name("timestamp.txt")
    stamp.write_text("2027-02-01 10:00:00 UTC")
    room.run("grade")
    with room.course.gradebook() as gradebook:
        id_ = gradebook.find_submission_notebook(NAME, NAME, "ann").id
    with browser.lab(["-m", "jupyterlab", "--allow-root"], room.root, tmp_path) as (page, lab):
        page.goto(f"{lab}/formgrader/submissions/{id_}/")
        page.wait_for_load_state("networkidle")
        room.submit("ann", work(why="No idea."))
        room.run("grade")
        mark(page, page.locator("input.score").last, "1")
        assert room.grades()["ann"]["status"] == "to mark"
        page.reload()
        mark(page, page.locator("input.score").last, "1")
        room.run("feedback", NAME)
        page.goto(f"{lab}/formgrader/manage_submissions/{NAME}")
        expect(page.locator("td.score")).to_have_text("0 / 5")
    assert "Total 0 of 5" in room.page("ann")
