"""An inconclusive timing gets one more try."""

import copy

from nbformat import NotebookNode

from tfdata_course.marking import running, verdicts
from tfdata_course.marking.verdicts import about


def is_due(notebook: NotebookNode) -> bool:
    statuses = {verdict.status for verdict in verdicts.of_notebook(notebook)}
    return "inconclusive" in statuses and not about(notebook).get("retried")


def reopened(notebook: NotebookNode) -> NotebookNode:
    notebook = copy.deepcopy(notebook)
    running.reopen_inconclusive(notebook)
    about(notebook)["retried"] = True
    return notebook


def outcome(first: NotebookNode, second: NotebookNode) -> NotebookNode:
    """The first run showed the data to be right, so a retry cannot lower a score."""
    about(first)["retried"] = True
    pairs = zip(verdicts.of_notebook(first), verdicts.of_notebook(second), strict=True)
    return first if any(after.score < before.score for before, after in pairs) else second
