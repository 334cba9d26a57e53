"""A class folder: its nbgrader configuration, its paths and its gradebook."""

import contextlib
import functools
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import nbformat
from nbformat import NotebookNode
from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory
from sqlalchemy.exc import DatabaseError
from traitlets import Bool, Float, Integer
from traitlets.config import Config, Configurable, PyFileConfigLoader

from tfdata_course.errors import UserError
from tfdata_course.marking.kernel import KernelLimits

CONFIG_FILE = "nbgrader_config.py"

# nbgrader's converters log every step; what matters of it is raised or reported here.
QUIET = logging.getLogger(__name__)
QUIET.setLevel(logging.ERROR)
# SQLAlchemy says this of nbgrader's own code whenever a submission is added.
warnings.filterwarnings("ignore", "Object of type .* not in session", module="nbgrader")


class KernelSettings(Configurable):
    """The `c.Grading` settings of nbgrader_config.py."""

    cell_seconds = Float(KernelLimits.cell_seconds, min=1).tag(config=True)
    notebook_seconds = Float(KernelLimits.notebook_seconds, min=1).tag(config=True)
    memory_mb = Integer(KernelLimits.memory_mb, min=1).tag(config=True)
    processes = Integer(KernelLimits.processes, min=4).tag(config=True)
    output_mb = Float(KernelLimits.output_mb, min=0.1).tag(config=True)
    sandbox = Bool(True).tag(config=True)

    @classmethod
    def section_names(cls) -> list[str]:
        return ["Grading"]

    def limits(self) -> KernelLimits:
        return KernelLimits(
            self.cell_seconds, self.notebook_seconds, self.memory_mb, self.processes, self.output_mb
        )


@contextlib.contextmanager
def gradebook_errors() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        cure = " Close whatever has it open, then try again." * ("locked" in str(error.orig))
        raise UserError(f"The gradebook cannot be used: {error.orig}.{cure}") from error


class Course:
    def __init__(self, root: Path, config: Config | None = None) -> None:
        self.root = root.resolve()
        if config is None and not (self.root / CONFIG_FILE).is_file():
            raise UserError(
                f"There is no {CONFIG_FILE} here. Run this inside a folder made by "
                "`tfdata-course class init`."
            )
        try:
            self.config = config or PyFileConfigLoader(CONFIG_FILE, str(self.root)).load_config()
            self.settings = KernelSettings(config=self.config)
        except Exception as error:  # the file is the instructor's own Python
            raise UserError(f"{CONFIG_FILE} cannot be used: {error}") from error
        self.directory = self.coursedir()

    def coursedir(self, **selection: str) -> CourseDirectory:
        return CourseDirectory(config=self.config, root=str(self.root), **selection)

    def folder(self, step: str, assignment: str, student: str = ".") -> Path:
        """`step` is "source", "release", "submitted", "autograded" or "feedback"."""
        name = getattr(self.directory, f"{step}_directory")
        return Path(self.directory.format_path(name, student, assignment))

    def notebook(self, step: str, assignment: str, student: str = ".") -> Path:
        return self.folder(step, assignment, student) / f"{assignment}.ipynb"

    def students_in(self, step: str, assignment: str) -> list[str]:
        top = self.root / getattr(self.directory, f"{step}_directory")
        names = sorted(path.name for path in top.glob("[!.]*"))
        return [name for name in names if self.folder(step, assignment, name).is_dir()]

    def gradebook(self) -> Gradebook:
        return Gradebook(self.directory.db_url, self.directory.course_id or "default_course")

    @functools.cached_property
    def assignments(self) -> list[str]:
        """Those with a master named after them."""
        with self.gradebook() as gradebook:
            names = sorted(assignment.name for assignment in gradebook.assignments)
        if not names and any((self.root / self.directory.release_directory).glob("*/*.ipynb")):
            raise UserError(
                "The gradebook is missing or empty, though assignments have been released. "
                "Put gradebook.db back from a backup: it alone holds the marks given by hand."
            )
        return [name for name in names if self.notebook("source", name).is_file()]

    def require(self, assignment: str) -> str:
        name = Path(assignment).name  # a shell completes it to source/NAME/
        if name not in self.assignments:
            known = ", ".join(self.assignments) or "none"
            raise UserError(f"There is no assignment {assignment!r}. This class has: {known}.")
        return name

    def template(self, assignment: str) -> NotebookNode:
        """The notebook as it was handed out, with any hidden tests put back."""
        path = self.notebook("release", assignment)
        if not path.is_file():
            raise UserError(f"Run `nbgrader generate_assignment {assignment}` first.")
        notebook = nbformat.read(path, 4)
        with self.gradebook() as gradebook:
            stored = gradebook.find_notebook(assignment, assignment).source_cells
            locked = {cell.name: cell.source for cell in stored if cell.locked}
        for cell in notebook.cells:
            cell.source = locked.get(cell.metadata.get("nbgrader", {}).get("grade_id"), cell.source)
        return notebook

    def convert(self, converter: Any, *, force: bool = False, **selection: str) -> None:
        """Run one of nbgrader's converters, as its command would."""
        from nbgrader.converters import NbGraderException

        try:
            converter(
                self.coursedir(**selection), config=self.config, log=QUIET, force=force
            ).start()
        except NbGraderException as error:
            raise UserError(f"nbgrader failed: {error}") from error

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[None]:
        """One process at a time writes submissions and grades. A killed one leaves no lock."""
        lock = filelock.FileLock(self.root / ".lock")
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout as error:
            raise UserError("Another `tfdata-course class` command is at work here.") from error
        try:
            yield
        finally:
            lock.release()
