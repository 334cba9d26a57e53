"""Makes nbgrader's own commands, and Formgrader's buttons, treat our notebooks as we do."""

from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbgrader import preprocessors
from nbgrader.converters import Autograde, GenerateAssignment, GenerateFeedback
from traitlets.config import Config

from tfdata_course.catalog import METADATA_KEY
from tfdata_course.classroom import coordinator
from tfdata_course.classroom.course import Course
from tfdata_course.classroom.release import InsertStarters


def _stock(converter: Any, trait: str) -> list[Any]:
    return list(converter.class_traits()[trait].default())


def install(config: Config) -> None:
    steps = _stock(GenerateAssignment, "preprocessors")
    steps.insert(steps.index(preprocessors.ClearSolutions) + 1, InsertStarters)
    config.GenerateAssignment.preprocessors = steps
    config.Autograde.sanitize_preprocessors = []
    config.Autograde.autograde_preprocessors = [GradeSubmission]
    config.GenerateFeedback.preprocessors = [HideTests, *_stock(GenerateFeedback, "preprocessors")]


class GradeSubmission(preprocessors.NbGraderPreprocessor):
    """Grades as `class grade` does. Any other notebook in the course gets nbgrader's own steps."""

    def preprocess(self, notebook: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        names = resources["nbgrader"]
        course = Course(Path(self.parent.parent.coursedir.root), self.config)
        if names["notebook"] == names["assignment"]:
            assignment = coordinator.Assignment(course, names["assignment"])
            if METADATA_KEY in assignment.template.metadata:
                return coordinator.grade_one(assignment, names["student"]), resources
        for trait in ("sanitize_preprocessors", "autograde_preprocessors"):
            for step in _stock(Autograde, trait):
                notebook, resources = step(parent=self.parent)(notebook, resources)
        return notebook, resources


class HideTests(preprocessors.NbGraderPreprocessor):
    """Only in the course's own cells: a student's may hold the marker words by accident."""

    def preprocess_cell(
        self, cell: NotebookNode, resources: Any, index: int
    ) -> tuple[NotebookNode, Any]:
        roles = cell.metadata.get("nbgrader", {})
        if roles.get("grade") and not roles.get("solution"):
            preprocessors.ClearHiddenTests(parent=self).preprocess_cell(cell, resources, index)
        return cell, resources
