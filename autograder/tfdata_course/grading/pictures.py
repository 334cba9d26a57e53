"""What a picture shows, as plain data. `display.figures` draws these.

`caption` says how to read the picture, and is its alt text too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ClassGrid:
    """A panel for each key; in it a column for each batch, and a cell for each label."""

    caption: str
    panels: Mapping[str, Sequence[Sequence[int]]]
    column_name: str = "batch"


@dataclass(frozen=True)
class Images:
    """A row of images for each key. Floats run from 0 to 1."""

    caption: str
    rows: Mapping[str, Sequence[np.ndarray]]
    column_titles: Sequence[str] = ()


@dataclass(frozen=True)
class Timeline:
    """`(start, end)` spans in seconds for each key; overlapping ones get lanes of their own."""

    caption: str
    tracks: Mapping[str, Sequence[tuple[float, float]]]
    steps: Sequence[str] = ()  # the keys that are training and not loading


@dataclass(frozen=True)
class Bars:
    caption: str
    values: Mapping[str, float]
    unit: str
    target: float | None = None


@dataclass(frozen=True)
class Points:
    """`(x values, y values)` for each key, as dots or joined up."""

    caption: str
    series: Mapping[str, tuple[Sequence[float] | np.ndarray, Sequence[float] | np.ndarray]]
    x_name: str
    y_name: str
    joined: bool = False


Picture = ClassGrid | Images | Timeline | Bars | Points
