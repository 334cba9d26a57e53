"""Where the course's notebooks, progress and derived data live, and how files are saved there."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent
_NAME = "tfdata-course"
_ON_DRIVE = Path("/content/drive/MyDrive", _NAME)  # the set-up cell makes it on Colab, if asked


def course_root() -> Path:
    """The folder that holds notebooks/, solutions/ and exercises/, in a wheel or a checkout."""
    packaged = _PACKAGE / "course"
    return packaged if packaged.is_dir() else _PACKAGE.parents[1]


def home(on_drive: bool = True) -> Path:
    """The folder of the progress file."""
    default = _ON_DRIVE if on_drive and _ON_DRIVE.is_dir() else platformdirs.user_data_dir(_NAME)
    return Path(os.environ.get("TFDATA_COURSE_HOME") or default)


def cache() -> Path:
    """The folder of derived data, all of which can be built again."""
    # A folder of our own inside it, so that clearing the cache can delete nothing else.
    base = os.environ.get("TFDATA_COURSE_CACHE") or platformdirs.user_cache_dir(_NAME)
    return Path(base, "derived-data")


def write_whole(path: Path, content: bytes) -> None:
    """A kill leaves the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    draft.replace(path)
