"""Readers for the files shipped in the package. Each call returns arrays of its own."""

import csv
import functools
import gzip
from pathlib import Path

import numpy as np

FILES = Path(__file__).parent / "files"
FASHION_CLASSES = (
    "T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot",
)  # fmt: skip
PHOTO_CLASSES = ("brick", "cat", "coffee", "galaxies", "grass", "gravel", "rocket", "tissue")
_PENGUIN_MEASURES = ("bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g")


@functools.cache
def _idx(name: str, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((FILES / name).read_bytes()), np.uint8, -1, header_bytes)


def _rows(name: str) -> list[dict[str, str]]:
    with (FILES / name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def fashion_mnist() -> tuple[np.ndarray, np.ndarray]:
    """10,000 images (28×28 uint8) in mixed order, and their int64 labels."""
    images = _idx("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    return images.copy(), _idx("t10k-labels-idx1-ubyte.gz", 8).astype(np.int64)


def banking77() -> tuple[list[str], np.ndarray, list[str]]:
    """10,003 customer questions grouped by intent, their int64 labels, and the intents' names."""
    rows = _rows("banking77-train.csv")
    intents, labels = np.unique([row["category"] for row in rows], return_inverse=True)
    return [row["text"] for row in rows], labels.astype(np.int64), intents.tolist()


def seattle_temperatures() -> np.ndarray:
    """Hourly temperatures through a typical year, in °F, as float32."""
    return np.array([row["temp"] for row in _rows("seattle-temps.csv")], np.float32)


def penguins() -> tuple[np.ndarray, np.ndarray]:
    """Bill length, bill depth, flipper length and mass of 342 penguins, and species labels."""
    rows = [row for row in _rows("penguins.csv") if row["body_mass_g"] != "NA"]
    measures = np.array([[row[name] for name in _PENGUIN_MEASURES] for row in rows], np.float32)
    _, labels = np.unique([row["species"] for row in rows], return_inverse=True)
    return measures, labels.astype(np.int64)
