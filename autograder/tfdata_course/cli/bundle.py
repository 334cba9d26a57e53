"""`tfdata-course bundle`: one zip to hand to learners who work on Colab."""

import io
import re
import tempfile
import zipfile
from pathlib import Path
from typing import Annotated

import typer

from tfdata_course import folders
from tfdata_course.cli.errors import plain_errors
from tfdata_course.errors import UserError

_NOTEBOOK = re.compile(r"tfdata_course/course/((?:notebooks|exercises)/[^/]+\.ipynb)")
_INSTRUCTIONS = """\
1. Unzip this file.
2. In Colab, choose File > Upload notebook, and pick one from notebooks/ or exercises/.
3. Run its first cell. When it asks for a file, give it {wheel}.
   Tick KEEP_ON_DRIVE first, and it will keep that file and your progress in your Drive.
"""


def bundle(
    target: Annotated[Path, typer.Argument(help="The zip to write.")] = Path("colab-bundle.zip"),
    wheel: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="The course's wheel. Default: build one."),
    ] = None,
) -> None:
    """Pack the lessons, the exercises and the course's wheel into one zip."""
    with plain_errors(), tempfile.TemporaryDirectory() as scratch:
        if target.exists():
            raise UserError(f"{target} exists already. Name another file.")
        wheel = wheel or build_wheel(scratch)
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("README.txt", _INSTRUCTIONS.format(wheel=wheel.name))
            archive.writestr(wheel.name, wheel.read_bytes())
            for name, notebook in notebooks_in(wheel).items():
                archive.writestr(name, notebook)
        folders.write_whole(target, content.getvalue())
    typer.echo(f"Wrote {target}")


def notebooks_in(wheel: Path) -> dict[str, bytes]:
    """The wheel's own, so that the two are of one version."""
    notebooks = {}
    if zipfile.is_zipfile(wheel):
        with zipfile.ZipFile(wheel) as archive:
            found = filter(None, map(_NOTEBOOK.fullmatch, archive.namelist()))
            notebooks = {match[1]: archive.read(match[0]) for match in found}
    if not notebooks:
        raise UserError(f"{wheel} is not a wheel of this course.")
    return notebooks


def build_wheel(folder: str) -> Path:
    from hatchling.builders.wheel import WheelBuilder

    for root in (Path.cwd(), folders.course_root()):
        if (root / "autograder" / "tfdata_course").is_dir():
            (built,) = WheelBuilder(str(root)).build(directory=folder, versions=["standard"])
            return Path(built)
    raise UserError("Run this in a clone of the course, or name its wheel with --wheel.")
