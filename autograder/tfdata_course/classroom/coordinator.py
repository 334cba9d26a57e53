"""Grades an assignment: workers run notebooks, and this process alone writes the results."""

import copy
import hashlib
import itertools
import json
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.utils import find_all_files

from tfdata_course.classroom import records, submissions
from tfdata_course.classroom.course import Course
from tfdata_course.classroom.workers import Workers
from tfdata_course.marking import notebook_file, rebuild, running, verdicts
from tfdata_course.marking.kernel import Setting
from tfdata_course.marking.verdicts import about

_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")


def _digest(terms: object) -> str:
    return hashlib.sha256(json.dumps(terms, default=repr).encode()).hexdigest()


class Assignment:
    def __init__(self, course: Course, name: str) -> None:
        self.course, self.name, self.template = course, name, course.template(name)
        source = course.folder("source", name)
        paths = map(Path, find_all_files(str(source), [*course.directory.ignore, "*.ipynb"]))
        every = {path.relative_to(source).as_posix(): path.read_bytes() for path in sorted(paths)}
        files = {name: every[name] for name in every if not _LITTER.fullmatch(Path(name).name)}
        self._setting = Setting(
            course.settings.limits(), {}, files, None, course.settings.sandbox, (str(course.root),)
        )
        # Not prose, limits or our version: a change to those must not unsettle a term's grades.
        scored = [c for c in self.template.cells if c.cell_type == "code" or rebuild.grade_id(c)]
        cells = [(c.source, c.metadata.get("nbgrader", {}).get("points")) for c in scored]
        # Saving a notebook in a browser turns 2.0 into 2, and running it adds an empty cell.
        tidy = [(text, n if n is None else float(n)) for text, n in cells if text or n is not None]
        self._terms = _digest([tidy, files])
        self._untidied_terms = _digest([cells, every])  # as the first release recorded them

    def submission(self, student: str) -> submissions.Submission:
        return submissions.read(self.course.folder("submitted", self.name, student), self.template)

    def marked(self, student: str) -> NotebookNode | None:
        return records.load(self.course, self.name, student)

    def fingerprint(self, submission: submissions.Submission) -> str:
        """Of the work, a colon, then of what it is graded against."""
        work = submission.content + repr((submission.problem, submission.timestamp)).encode()
        return f"{hashlib.sha256(work).hexdigest()}:{self._terms}"

    def is_current(self, student: str, marked: NotebookNode | None) -> bool:
        if marked is None:
            return False
        work, terms = about(marked)["fingerprint"].split(":")
        same_work = self.fingerprint(self.submission(student)).startswith(work)
        return same_work and terms in (self._terms, self._untidied_terms)

    def prepare(self, student: str, seed: int | None = None) -> NotebookNode:
        """A regrade uses the recorded seed again, unless it is given another."""
        submission, earlier = self.submission(student), self.marked(student)
        notebook = self._rebuilt(submission)
        before = about(earlier) if earlier else {}
        fingerprint = self.fingerprint(submission)
        resubmitted = before.get("fingerprint", fingerprint)[:64] != fingerprint[:64]
        about(notebook).update(
            fingerprint=fingerprint,
            seed=before.get("seed", secrets.randbits(32)) if seed is None else seed,
            timestamp=submission.timestamp and submission.timestamp.isoformat(),
            notes=submission.notes,
            resubmitted=resubmitted,
        )
        return notebook

    def _rebuilt(self, submission: submissions.Submission) -> NotebookNode:
        problem = submission.problem
        if not problem:
            try:
                return rebuild.rebuild(self.template, notebook_file.parse(submission.content).cells)
            except notebook_file.UnreadableNotebook as error:
                problem = str(error)
        notebook, reason = rebuild.rebuild(self.template, []), f"Unreadable submission: {problem}."
        running.abandon(notebook, reason)
        about(notebook)["interrupted"] = False  # trying again would not help
        for cell in notebook.cells:
            if rebuild.has_role(cell, "solution"):
                about(cell)["doubt"] = reason
        return notebook

    def setting(self, notebook: NotebookNode) -> Setting:
        variables = {
            "NBGRADER_EXECUTION": "autograde",
            "TFDATA_COURSE_GRADED": "1",
            "TFDATA_COURSE_SEED": str(about(notebook)["seed"]),
        }
        return replace(self._setting, variables=variables)

    def save(self, student: str, notebook: NotebookNode) -> None:
        records.save(self.course, self.name, student, notebook)


def _awaits_retry(notebook: NotebookNode | None) -> bool:
    if notebook is None or about(notebook).get("retried"):
        return False
    return any(verdict.status == "inconclusive" for verdict in verdicts.of_notebook(notebook))


def _reopened(notebook: NotebookNode) -> NotebookNode:
    notebook = copy.deepcopy(notebook)
    running.reopen_inconclusive(notebook)
    about(notebook)["retried"] = True
    return notebook


def _retry_went_wrong(first: NotebookNode, second: NotebookNode) -> bool:
    """The first run showed the data to be right, and a retry is only about the speed."""
    pairs = zip(verdicts.of_notebook(first), verdicts.of_notebook(second), strict=True)
    return any(after.score < before.score for before, after in pairs)


def _after_retry(first: NotebookNode, second: NotebookNode) -> NotebookNode:
    about(first)["retried"] = True
    return first if _retry_went_wrong(first, second) else second


def grade_one(assignment: Assignment, student: str) -> NotebookNode:
    """In this thread, for `nbgrader autograde`."""
    notebook = assignment.prepare(student)
    running.mark(notebook, assignment.setting(notebook))
    if _awaits_retry(notebook):
        second = running.mark(_reopened(notebook), assignment.setting(notebook))
        notebook = _after_retry(notebook, second)
    assignment.save(student, notebook)
    return notebook


def outstanding(assignment: Assignment) -> list[str]:
    """Students whose work is new or changed, or could not be run the last time."""
    with assignment.course.gradebook() as gradebook:
        known = {s.student_id for s in gradebook.assignment_submissions(assignment.name)}

    def is_done(student: str) -> bool:
        marked = assignment.marked(student)
        if marked is None or student not in known or about(marked).get("interrupted"):
            return False
        return assignment.is_current(student, marked)

    students = assignment.course.students_in("submitted", assignment.name)
    return [student for student in students if not is_done(student)]


def grade(
    assignment: Assignment,
    students: Iterable[str],
    workers: Workers,
    seed: int | None = None,
    on_saved: Callable[[str, NotebookNode], None] = lambda student, notebook: None,
) -> None:
    """Then every inconclusive timing in the class is tried once more, with nothing beside it."""
    jobs = ((student, assignment.prepare(student, seed)) for student in students)
    for student, notebook in _completed(assignment, jobs, workers):
        assignment.save(student, notebook)
        on_saved(student, notebook)
    for student in assignment.course.students_in("submitted", assignment.name):
        first = assignment.marked(student)
        if first and _awaits_retry(first) and assignment.is_current(student, first):
            [(_, second)] = _completed(assignment, iter([(student, _reopened(first))]), workers)
            assignment.save(student, _after_retry(first, second))


def _completed(
    assignment: Assignment, jobs: Iterator[tuple[str, NotebookNode]], workers: Workers
) -> Iterator[tuple[str, NotebookNode]]:
    """Holds only as many notebooks as there are workers, however large the class."""
    flying: dict[Future[NotebookNode], tuple[str, NotebookNode]] = {}
    finished: list[tuple[str, NotebookNode]] = []
    while True:
        for student, notebook in itertools.islice(jobs, max(workers.capacity() - len(flying), 0)):
            flying[workers.submit(notebook, assignment.setting(notebook))] = student, notebook
        yield from finished  # after the refill, so that no worker waits for the gradebook
        if not flying:
            return
        finished = []
        for future in wait(flying, timeout=1, return_when=FIRST_COMPLETED).done:
            student, notebook = flying.pop(future)
            try:
                notebook = future.result()
            except Exception as error:  # whatever befell one worker, the class goes on
                running.abandon(notebook, f"The worker failed: {error!r}"[:300])
            finished.append((student, notebook))
