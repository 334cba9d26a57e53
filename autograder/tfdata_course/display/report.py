"""A diagnosis, as HTML and as text."""

from collections import Counter
from pathlib import Path
from typing import Any

from tfdata_course.diagnosis.report import Report
from tfdata_course.display.markup import render

# Seen from the course's folder, or from a lesson or an exercise: the two share their file names.
_LESSON_FOLDERS = ("notebooks", "../notebooks")


def _lesson_link(chapter: str) -> str:
    """Relative, because Jupyter opens nothing else, and a saved output should name no machine."""
    paths = [Path(folder, f"{chapter}.ipynb") for folder in _LESSON_FOLDERS]
    return next(filter(Path.exists, paths), Path(f"{chapter}.ipynb")).as_posix()


def _lesson_name(chapter: str) -> str:
    number, _, topic = chapter.partition("_")
    return f"chapter {int(number)}, {topic.replace('_', ' ')}"


class DrawnReport(Report):
    """A report that draws itself in a notebook, and prints as text anywhere else."""

    def _render(self, template: str) -> str:
        counts = Counter(finding.severity for finding in self.findings)
        words = {"error": "error", "warning": "warning", "info": "note"}
        tally = [f"{n} {words[severity]}{'s' * (n > 1)}" for severity, n in counts.items()]
        all_clear = "No faults found" + ("" if self.all_checks_ran else ", but not every check ran")
        return render(
            template,
            report=self,
            headline=", ".join(tally) or all_clear,
            worst=next(iter(counts), "none" if self.all_checks_ran else "unsure"),
            marks={finding.stage: finding.severity for finding in reversed(self.findings)},
            link=_lesson_link,
            lesson=_lesson_name,
        )

    def _repr_html_(self) -> str:
        return self._render("report.html")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def __repr__(self) -> str:
        return self._render("report.txt")
