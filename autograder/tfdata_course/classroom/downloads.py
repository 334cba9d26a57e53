"""The files of a zip or a folder. Nothing is unpacked, so no name in it becomes a path."""

import contextlib
import functools
import io
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from pathlib import Path, PurePosixPath, PureWindowsPath

from tfdata_course.errors import UserError
from tfdata_course.marking.notebook_file import MAX_NOTEBOOK_BYTES, UnreadableNotebook, read_bytes

MAX_DOWNLOAD_BYTES = 2 * 2**30
MAX_FILES = 20_000
MAX_NOTEBOOKS_IN_ZIP = 50
_LONGEST_PATH = 1024
_LITTER = {"__MACOSX", ".ipynb_checkpoints", ".DS_Store", "Thumbs.db", "desktop.ini"}
_LIBRARIES = {"site-packages", "node_modules"}


@dataclass(frozen=True)
class File:
    path: PurePosixPath
    size: int
    saved: float  # seconds since 1970
    read: Callable[[], bytes]  # raises UnreadableNotebook
    refusal: str = ""
    inner: str = ""  # where it lies inside `path`, if that is a student's own zip

    @property
    def full_path(self) -> PurePosixPath:
        return self.path / self.inner


@contextlib.contextmanager
def opened(source: Path, zone: tzinfo | None) -> Iterator[list[File]]:
    """A zip's times name no zone: `zone` says which, and None means this machine's."""
    with contextlib.ExitStack() as stack:
        if source.is_dir():
            paths = [
                path for path in sorted(source.rglob("*")) if path.is_symlink() or path.is_file()
            ]
            files = [_in_folder(source, path) for path in paths]
        else:
            try:
                archive = stack.enter_context(zipfile.ZipFile(source))
            except zipfile.BadZipFile as error:
                raise UserError(
                    f"{source.name} is not a zip file, or is cut short. "
                    "To import a single notebook, put it in a folder and give that."
                ) from error
            files = [
                _in_zip(archive, info, zone) for info in archive.infolist() if not info.is_dir()
            ]
        size = max(sum(file.size for file in files), source.stat().st_size)
        if size > MAX_DOWNLOAD_BYTES or len(files) > MAX_FILES:
            raise UserError(
                f"{source.name} holds over {MAX_DOWNLOAD_BYTES // 2**30} GB or {MAX_FILES} files. "
                "Nothing was imported; import it in parts."
            )
        yield files


def is_litter(file: File) -> bool:
    return bool(_LITTER & set(file.path.parts)) or file.path.name.startswith("._")


def unpacked(file: File, zone: tzinfo | None) -> list[File]:
    """The notebooks in a student's own zip. Any other file is returned as it is."""
    if file.refusal or file.path.suffix.lower() != ".zip":
        return [file]
    try:
        archive = zipfile.ZipFile(io.BytesIO(file.read()))
    except (zipfile.BadZipFile, UnreadableNotebook, NotImplementedError, ValueError):
        return [replace(file, refusal="it is a damaged zip")]
    infos = [i for i in archive.infolist() if ".ipynb" in i.filename.lower() and not i.is_dir()]
    inside = [_in_zip(archive, info, zone) for info in infos]
    inside = [f for f in inside if not is_litter(f) and not _LIBRARIES & set(f.path.parts)]
    if not 0 < len(inside) <= MAX_NOTEBOOKS_IN_ZIP:
        return [replace(file, refusal=f"it is a zip with {len(inside) or 'no'} notebooks")]
    return [replace(each, path=file.path, inner=str(each.path).lstrip("/")) for each in inside]


def _refusal(is_link: bool, size: int) -> str:
    if is_link:
        return "it is a link"
    return (
        f"it is larger than {MAX_NOTEBOOK_BYTES // 2**20} MB" if size > MAX_NOTEBOOK_BYTES else ""
    )


def _in_folder(folder: Path, path: Path) -> File:
    info, name = path.lstat(), PurePosixPath(path.relative_to(folder).as_posix())
    refusal = _refusal(path.is_symlink(), info.st_size)
    return File(name, info.st_size, info.st_mtime, functools.partial(read_bytes, path), refusal)


def _in_zip(archive: zipfile.ZipFile, info: zipfile.ZipInfo, zone: tzinfo | None) -> File:
    def read() -> bytes:
        try:
            with archive.open(info) as file:
                return file.read(MAX_NOTEBOOK_BYTES + 1)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
            raise UnreadableNotebook(f"it cannot be unpacked ({error})") from error

    name = PurePosixPath(info.filename[:_LONGEST_PATH].replace("\\", "/"))
    refusal = _refusal(stat.S_ISLNK(info.external_attr >> 16), info.file_size)
    if ".." in name.parts or PureWindowsPath(info.filename).anchor:
        refusal = "its path leaves the archive"
    try:
        saved = datetime(*info.date_time, tzinfo=zone).timestamp()
    except ValueError:
        saved = 0.0
    return File(name, info.file_size, saved, read, refusal)
