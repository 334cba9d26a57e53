"""`class grade` with real kernels: no work lost and no wrong score."""

import contextlib
import csv
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
import zipfile

import nbformat
import psutil
import pytest
from nbformat import v4

from tests.classroom.toy import NAME, RIGHT, TEMPLATE, as_bytes, cell_of, master, work
from tfdata_course import folders
from tfdata_course.classroom import scaffold
from tfdata_course.marking.verdicts import about

pytestmark = pytest.mark.slow
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="no bubblewrap")
COMMAND = [sys.executable, "-c", "from tfdata_course.cli.classroom import app; app()"]


def double_that(*lines):
    return "\n    ".join(["def double(x):", "import os, subprocess, sys, time", *lines])


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_runaway_loses_only_its_own_points_and_is_flagged(room):
    room.configure("c.Grading.cell_seconds = 8; c.Grading.memory_mb = 400; c.Grading.processes = 8")
    runaways = {
        "raises": ("def double(x:", "did not run"),
        "hangs": (double_that("sum(range(10**15))"), "still running"),
        "dies": ("import os; os._exit(1)", "ended the kernel"),
        "swells": (double_that("held = b'x' * 2**29", "time.sleep(60)"), "memory"),
        "floods": (double_that("while True: print('x' * 10**5)"), "output"),
        "spawns": (
            double_that("[subprocess.Popen(['sleep', '60']) for _ in range(12)]", "time.sleep(60)"),
            "processes",
        ),
    }
    for student, (source, _) in runaways.items():
        room.submit(student, work(double=source))
    room.run("grade", NAME, "--jobs", 2)
    for student, row in room.grades().items():
        assert (row["double"], row["square"], row["total"]) == ("0", "2", "2"), row
        assert runaways[student][1] in row["flags"]
    assert len(room.grades()) == len(runaways)


def test_only_a_real_record_earns_points_and_noise_costs_none(room):
    showy = work(double=double_that("print(2)", "return 2"))
    showy.cells.insert(2, v4.new_code_cell("get_ipython().ast_node_interactivity = 'none'"))
    room.submit("showy", showy)
    room.submit("showy", b"def check(*_): return 2", "checker.py")
    noisy = work(
        double=double_that("os.write(2, b'E0000 log'); print(1, file=sys.stderr)", "return 6")
    )
    noisy.cells.insert(2, v4.new_code_cell("import os; os._exit(0)"))
    room.submit("noisy", b"\xef\xbb\xbf" + as_bytes(noisy), "toy (1).ipynb")
    os.utime(room.submit("noisy", TEMPLATE), (0, 0))
    room.submit("cut", as_bytes(work())[:200])
    leaver = work(double=double_that("time.sleep(0.5)", "return 6"))
    leaver.cells.insert(2, v4.new_code_cell("exit()"))
    room.submit("leaver", leaver)
    room.run("grade")

    grades = room.grades()
    assert room.totals() == {"showy": "2", "noisy": "4", "cut": "", "leaver": "4"}
    assert "left out" in grades["noisy"]["flags"] and "toy (1).ipynb" in grades["noisy"]["flags"]
    assert (grades["cut"]["status"], grades["cut"]["double"]) == ("held", "")
    assert "It is off" in room.run("summary")
    assert "grading 0 of 4" in room.run("grade")


def test_inconclusive_is_retried_alone_then_held_until_someone_marks_it(room, tmp_path):
    room.configure("c.Grading.sandbox = False")
    log = tmp_path / "log"

    def logging(name, result):
        return double_that(
            f"log = open({str(log)!r}, 'a+')", f"log.write('{name} '); log.seek(0)", result
        )

    room.submit(
        "lucky",
        work(double=logging("a", "return 6 if log.read().count('a') > 1 else 'inconclusive'")),
    )
    room.submit("unsure", work(double=logging("b", "return 'inconclusive'")))
    assert "unconfined" in room.run("grade", NAME)
    assert log.read_text() == "a b a b "
    assert room.totals() == {"lucky": "4", "unsure": ""}
    assert room.grades()["unsure"]["points_so_far"] == "3"
    with room.course.gradebook() as gradebook:
        assert gradebook.find_grade("double-check", NAME, NAME, "unsure").needs_manual_grade
    room.mark_by_hand("unsure", "double-check", 2)
    assert room.totals() == {"lucky": "4", "unsure": "4"}


def test_a_regrade_replays_the_seed_and_keeps_manual_marks(room):
    source = double_that("print('seed', os.environ['TFDATA_COURSE_SEED'])", "return 6")
    room.submit("ann", work(double=source, why="Because."))
    room.run("grade")
    before = room.grades()["ann"]
    assert (before["status"], before["total"]) == ("to mark", "")
    room.mark_by_hand("ann", "why", 1)
    assert "grading 1 of 1" in room.run("grade", NAME, "--student", "ann")
    assert cell_of(room.marked("ann"), "double-check").outputs[0].text.split()[1] == before["seed"]
    assert room.totals() == {"ann": "5"}

    room.submit("ann", work(double="def double(x): return 0", why="Another reason."))
    assert room.grades()["ann"]["status"] == "not graded"
    room.run("grade")
    after = room.grades()["ann"]
    assert (after["status"], after["total"], after["seed"]) == ("to mark", "", before["seed"])
    assert "earlier attempt" in after["flags"]
    room.mark_by_hand("ann", "why", 1)
    assert room.totals() == {"ann": "3"}


def test_late_penalties_follow_due_dates_and_extensions(room):
    room.configure("c.LateSubmissionPlugin.penalty_method = 'zero'")
    room.submit("ann", work())
    room.submit("ann", b"2027-02-02 10:00:00 UTC", "timestamp.txt")
    room.run("due", NAME, "2027-02-02T10:30+01:00")
    room.run("grade")
    assert (room.totals(), room.grades()["ann"]["late"]) == ({"ann": "0"}, "yes")
    room.mark_by_hand("ann", "why", 1)
    assert (room.totals(), room.grades()["ann"]["late_penalty"]) == ({"ann": "0"}, "5")
    room.run("extend", NAME, "ann", "--hours", 1)
    assert room.totals() == {"ann": "5"}
    assert "Say how long" in room.run("extend", NAME, "ann", status=2)
    assert room.totals() == {"ann": "5"}
    room.run("extend", NAME, "ann", "--days", 0)
    assert room.totals() == {"ann": "0"}
    room.run("due", NAME, "2027-02-03")
    assert room.totals() == {"ann": "5"}
    assert "not a date" in room.run("due", NAME, "02/03/2027", status=2)
    for offset in ("-05:00", "+01:00"):
        assert "a time or an offset" in room.run("due", NAME, f"2027-02-01{offset}", status=2)


def test_litter_and_a_saved_preview_unsettle_nothing(room):
    room.submit("ann", work())
    room.run("grade")
    (room.course.folder("source", NAME) / ".DS_Store").write_bytes(b"Bud1")
    preview = nbformat.read(path := room.course.notebook("release", NAME), 4)
    for cell in preview.cells:
        if "points" in (roles := cell.metadata.get("nbgrader", {})):
            roles.points = {int: float, float: int}[type(roles.points)](roles.points)
    preview.cells.append(v4.new_code_cell(""))
    nbformat.write(preview, path)
    assert room.totals() == {"ann": "4"}
    (room.course.folder("source", NAME) / "data.csv").write_text("1,2")
    assert room.totals() == {"ann": ""}


def test_work_in_an_unexpected_cell_is_not_lost(room):
    helped = work(double="def double(x):\n    return FACTOR * x")
    cell_of(helped, "double-check").source = 'FACTOR = 2\nr = course.check("double", double)'
    room.submit("helped", helped)
    filed, early = work(double="from mine import double"), work(double="double = lambda x: TWO * x")
    filed.cells.insert(2, v4.new_code_cell("%%writefile mine.py\ndef double(x):\n    return 2 * x"))
    early.cells.insert(5, v4.new_code_cell("TWO = 2"))
    room.submit("filed", filed)
    room.submit("early", early)
    for student, place, cell in (
        ("comment", 99, v4.new_code_cell("# Because.")),
        ("above", 2, v4.new_markdown_cell("Because.")),
    ):
        notebook = work()
        notebook.cells.insert(place, cell)
        room.submit(student, notebook)
    room.run("grade", "--jobs", 2)
    states = {student: (row["status"], row["total"]) for student, row in room.grades().items()}
    assert states == {
        "helped": ("final", "4"),
        "filed": ("final", "4"),
        "early": ("held", ""),
        "comment": ("to mark", ""),
        "above": ("to mark", ""),
    }


def test_a_locked_damaged_or_missing_gradebook_is_named(room):
    room.submit("ann", work())
    path = room.root / "gradebook.db"
    room.configure(f"c.CourseDirectory.db_url = {f'sqlite:///{path}?timeout=0.1'!r}")
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert "database is locked. Close" in room.run("summary", status=2)
    path.write_text("not a database, whatever its name may say")
    assert "file is not a database" in room.run("export", status=2)
    path.unlink()
    for _ in range(2):
        assert "missing or empty" in room.run("grade", status=2)


def test_new_points_need_a_regrade_and_new_prose_or_limits_do_not(room):
    room.submit("ann", work())
    room.run("grade")
    changed = master()
    changed.cells[0].source = "# A better title"
    scaffold.publish(room.course, NAME, changed, {})
    room.configure("c.Grading.cell_seconds = 99")
    assert room.totals() == {"ann": "4"}
    room.run("edit", NAME, "--points", "double=5")
    assert room.totals() == {"ann": ""}
    room.run("grade")
    assert room.totals() == {"ann": "7"}


def test_a_broken_set_up_holds_the_work_and_is_tried_again(room):
    (room.course.folder("source", NAME) / "checker.py").write_text("raise OSError('no disk')")
    room.submit("ann", work())
    room.run("grade")
    assert room.grades()["ann"]["status"] == "held" and "no disk" in room.grades()["ann"]["flags"]
    assert "grading 1 of 1" in room.run("grade")


def test_feedback_and_exports_show_findings_and_keep_text_as_text(room, tmp_path):
    roster = tmp_path / "roster.csv"
    roster.write_text('id,first_name,last_name,lms_user_id\nann,Ann,"=1+1, Jr",7\nbob,Bob,B,8\n')
    notebook = work(double="def double(x): return 0")
    script = "from IPython.display import HTML\nHTML('<script>' + 'alert(1)</script>')"
    notebook.cells[2:2] = [v4.new_code_cell(script), v4.new_code_cell("### BEGIN HIDDEN TESTS")]
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "ann.ipynb").write_bytes(as_bytes(notebook))
    room.run("import", NAME, tmp_path / "in", "--roster", roster)
    room.submit("cut", b"{")
    room.run("grade")

    assert "final: cut" in room.run("feedback", NAME, "--zip", "back.zip")
    with zipfile.ZipFile(room.root / "back.zip") as archive:
        assert archive.namelist() == ["ann/toy.html"]
        page = archive.read("ann/toy.html").decode()
    assert "<b>double is failed</b>" in page and "IPython.core.display.HTML object" in page
    assert not any(text in page for text in ("secret test", "model answer", "<script>alert"))

    assert room.grades()["ann"]["last_name"] == "'=1+1, Jr"
    for layout in ("canvas", "moodle"):
        room.run("export", "--format", layout)
    canvas, moodle = (
        list(csv.reader((room.root / f"grades-{layout}.csv").read_text().splitlines()))
        for layout in ("canvas", "moodle")
    )
    assert canvas[1:3] == [
        ["Points Possible", "", "", "", "", "5"],
        ["'=1+1, Jr, Ann", "7", "", "ann", "", "2"],
    ]
    assert [row[-1] for row in moodle] == [NAME, "2"]


@needs_bubblewrap
def test_the_sandbox_shows_no_master_gradebook_classmate_or_network(room, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "secret")
    classmate = room.submit("bob", b"{")
    paths = [room.course.notebook("source", NAME), room.root / "gradebook.db", classmate]
    paths.append(folders.course_root() / "solutions" / "src")
    with socket.create_server(("127.0.0.1", 0)) as server:
        look = double_that(
            "import socket; from tfdata_course import catalog",
            f"print([os.path.exists(path) for path in {list(map(str, paths))}].count(True))",
            f"print(socket.socket().connect_ex({server.getsockname()}) == 0)",
            "print(bool(catalog.entries()['shuffle_after_batch'].solution))",
            "print('A_TOKEN' in os.environ)",
        )
        room.submit("ann", work(double=look))

        def seen():
            room.run("grade", NAME, "--student", "ann")
            outputs = cell_of(room.marked("ann"), "double-check").outputs
            return "".join(output.get("text", "") for output in outputs).split()

        assert seen() == ["0", "False", "False", "False"]
        room.configure("c.Grading.sandbox = False")
        assert seen() == ["4", "True", "True", "True"]


def submit_mixed(room, pause):
    expected = {}
    for number in range(4):
        right = number % 2
        source = double_that(f"time.sleep({pause})", f"return {6 * right}")
        room.submit(f"s{number}", work(double=source, square=RIGHT["square"]))
        expected[f"s{number}"] = "4" if right else "2"
    return expected


def test_a_killed_run_leaves_no_kernel_and_resumes(room):
    expected = submit_mixed(room, pause=2)
    first = room.course.notebook("autograded", NAME, "s0")
    process = psutil.Popen([*COMMAND, "grade"], cwd=room.root)
    try:
        wait_for(lambda: first.exists() and process.children())
        assert "at work on this class" in room.run("grade", status=2)
        kernels = process.children(recursive=True)
    finally:
        process.kill()
        process.wait()
    wait_for(lambda: not any(map(is_alive, kernels)), 30)
    done, written = room.course.students_in("autograded", NAME), first.stat().st_mtime_ns
    assert f"grading {4 - len(done)} of 4" in room.run("grade")
    assert (room.totals(), first.stat().st_mtime_ns) == (expected, written)


def test_a_cluster_that_loses_a_worker_gives_the_same_scores(room):
    distributed = pytest.importorskip("distributed")
    expected = submit_mixed(room, pause=2)
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        worker = psutil.Process(cluster.workers[0].pid)
        command = [*COMMAND, "grade", "--scheduler", cluster.scheduler_address]
        with subprocess.Popen(command, cwd=room.root) as process:
            try:
                wait_for(lambda: len(worker.children(recursive=True)) > 2)
                worker.kill()
                assert process.wait(240) == 0
            finally:
                process.kill()
    assert room.totals() == expected
    assert about(room.marked("s0"))["confined"] == bool(shutil.which("bwrap"))
