"""Files made from the bundled data on first use, and kept in the user's cache folder."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from tfdata_course import folders
from tfdata_course.data.bundled import FILES, PHOTO_CLASSES


def derived_folder(name: str, write: Callable[[Path], None]) -> Path:
    """The cached folder `name`, filled by `write` if it is missing or a file in it has been lost
    or cut short. It appears whole or not at all.

    Change the name whenever `write` changes what it writes.
    """
    target = folders.cache() / name
    manifest = Path(f"{target}.sizes.json")
    if _is_intact(target, manifest):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if not _is_intact(target, manifest):
            draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=target.parent))
            try:
                write(draft)
                files = filter(Path.is_file, draft.rglob("*"))
                sizes = {file.relative_to(draft).as_posix(): file.stat().st_size for file in files}
                shutil.rmtree(target, ignore_errors=True)
                draft.rename(target)
                folders.write_whole(manifest, json.dumps(sizes).encode())
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return target


def _is_intact(folder: Path, manifest: Path) -> bool:
    try:
        sizes = json.loads(manifest.read_bytes()).items()
        return folder.is_dir() and all((folder / name).stat().st_size == n for name, n in sizes)
    except (OSError, ValueError):
        return False


def photo_crops(count: int = 800, size: int = 256) -> Path:
    """A folder of square JPEG crops, `<photo>/<number>.jpg`; the photo is the label."""

    def write(folder: Path) -> None:
        rng = np.random.default_rng(0)
        for label, name in enumerate(PHOTO_CLASSES):
            (folder / name).mkdir()
            with Image.open(FILES / "photos" / f"{name}.jpg") as file:
                photo = file.convert("RGB")
            for number in range(label, count, len(PHOTO_CLASSES)):
                side = min(photo.size) * rng.uniform(0.4, 0.9)
                left, top = (rng.uniform(0, length - side) for length in photo.size)
                crop = photo.resize((size, size), box=(left, top, left + side, top + side))
                crop.save(folder / name / f"{number:05}.jpg", quality=90)

    return derived_folder(f"crops-v1-{count}x{size}", write)
