"""A learner's working copy of the course. Nothing here overwrites their edits."""

import hashlib
import json
import time
from dataclasses import dataclass, field
from pathlib import Path

from tfdata_course import folders
from tfdata_course.errors import UserError
from tfdata_course.folders import write_whole

DEFAULT_FOLDER = Path.home() / "tfdata-course-work"
START_PAGE = "notebooks/00_start.ipynb"
FORMAT_VERSION = 1
_MANIFEST = ".tfdata-course.json"  # the fingerprint that each notebook had when it was copied


@dataclass
class Changes:
    added: list[str] = field(default_factory=list)
    refreshed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # edited, though the course has a newer version


def is_working_folder(folder: Path) -> bool:
    return (folder / _MANIFEST).exists()


def _shipped_notebooks() -> dict[str, Path]:
    root = folders.course_root()
    paths = [path for name in ("notebooks", "exercises") for path in (root / name).glob("*.ipynb")]
    return {path.relative_to(root).as_posix(): path for path in sorted(paths)}


def _fingerprint(notebook: Path) -> str | None:
    """Of the cells' text, so that running a notebook does not count as editing it."""
    try:
        sources = ["".join(cell["source"]) for cell in json.loads(notebook.read_bytes())["cells"]]
    except (ValueError, KeyError, TypeError):
        return None
    return hashlib.sha256(json.dumps(sources).encode()).hexdigest()


def _read_manifest(folder: Path) -> dict[str, str | None]:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if manifest["version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was made by a newer tfdata-course. Upgrade to use it.")
        return dict(manifest["notebooks"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}  # every notebook that differs then counts as edited, and is kept


def _write_manifest(folder: Path, notebooks: dict[str, str | None]) -> None:
    manifest = {"version": FORMAT_VERSION, "notebooks": notebooks}
    write_whole(folder / _MANIFEST, json.dumps(manifest, indent=1).encode())


def update(folder: Path) -> Changes:
    """Copy what is missing, and refresh what is out of date and unedited."""
    if folder.resolve() == folders.course_root():
        raise UserError(f"{folder} is the course's own source. Name another folder to work in.")
    copied, changes = _read_manifest(folder), Changes()
    for name, source in _shipped_notebooks().items():
        target, newest = folder / name, _fingerprint(source)
        if not target.exists():
            changes.added.append(name)
        elif newest in (copied.get(name), current := _fingerprint(target)):
            copied[name] = newest
            continue
        elif current is not None and current == copied.get(name):
            changes.refreshed.append(name)
        else:
            changes.kept.append(name)
            continue
        write_whole(target, source.read_bytes())
        copied[name] = newest
    _write_manifest(folder, copied)
    return changes


def restore(folder: Path, name: str) -> tuple[Path, Path | None]:
    """Put back one of the course's notebooks. Returns it, and where the old one went."""
    if not is_working_folder(folder):
        raise UserError(f"{folder} is not a working folder. Name yours with --folder.")
    source = _shipped_notebooks()[name]
    copied, target, backup = _read_manifest(folder), folder / name, None
    if target.exists():
        stem = f"{target.stem}.before-{time.strftime('%Y%m%d-%H%M%S')}"
        while target.with_stem(stem).exists():
            stem += "_"
        backup = target.rename(target.with_stem(stem))
    write_whole(target, source.read_bytes())
    _write_manifest(folder, {**copied, name: _fingerprint(source)})
    return target, backup
