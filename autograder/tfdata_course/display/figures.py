"""Draws the pictures of `grading.pictures`, in feedback and in lessons."""

import functools
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfdata_course.display import style
from tfdata_course.grading.pictures import Bars, ClassGrid, Images, Picture, Points, Timeline

_MARKERS = "osD^vP"
_DASHES = ("-", "--", "-.", ":")


def picture_html(picture: Picture) -> Markup:
    with style.styled_figure(style.WIDTH, 2.4) as figure:
        _draw(picture, figure)
        return style.img_tag(figure, picture.caption)


def show(picture: Picture) -> None:
    with style.shown(picture.caption, height=2.8) as figure:
        _draw(picture, figure)


@functools.singledispatch
def _draw(picture: object, figure: Figure) -> None:
    raise TypeError(f"not a picture: {picture!r}")


@_draw.register
def _(picture: ClassGrid, figure: Figure) -> None:
    figure.set_figheight(0.5 + 1.05 * len(picture.panels))
    panels = figure.subplots(len(picture.panels), squeeze=False, sharex=True)[:, 0]
    colours = ListedColormap(style.PALETTE)
    for axes, (title, batches) in zip(panels, picture.panels.items(), strict=True):
        cells = np.full((max(map(len, batches), default=1), max(len(batches), 1)), np.nan)
        for column, labels in enumerate(batches):
            cells[: len(labels), column] = np.mod(labels, len(style.PALETTE))
        extent = (0.5, cells.shape[1] + 0.5, len(cells), 0)
        axes.imshow(
            cells, colours, vmin=-0.5, vmax=9.5, aspect="auto", interpolation="none", extent=extent
        )
        if len(batches) <= 70:
            axes.vlines(np.arange(1.5, len(batches)), 0, len(cells), "white", linewidth=0.8)
        axes.set(title=title, yticks=[])
        axes.spines[:].set_visible(False)
    panels[-1].set_xlabel(picture.column_name)
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))


@_draw.register
def _(picture: Images, figure: Figure) -> None:
    columns = max([1, *map(len, picture.rows.values())])
    side = min(1.05, (style.WIDTH - 0.6) / columns)
    figure.set_size_inches(side * columns + 1.2, side * len(picture.rows) + 0.3)
    grid = figure.subplots(len(picture.rows), columns, squeeze=False)
    for row, (name, images) in zip(grid, picture.rows.items(), strict=True):
        for axes in row:
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set_visible(False)
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")
        for axes, image in zip(row, images, strict=False):
            top = 255 if image.dtype == np.uint8 else 1
            # Squeezing a colour image that is one pixel high would take away its rows.
            pixels = image if image.shape[2:] == (3,) else np.squeeze(image)
            axes.imshow(np.clip(pixels, 0, top), "gray", vmin=0, vmax=top)
    for axes, title in zip(grid[0], picture.column_titles, strict=False):
        axes.set_title(title, loc="center", fontweight="normal", fontsize=10)


def _lanes(spans: Sequence[tuple[float, float]]) -> list[list[tuple[float, float]]]:
    lanes: list[list[tuple[float, float]]] = []
    for span in sorted(spans):
        free = next((lane for lane in lanes if lane[-1][1] <= span[0]), None)
        if free is None:
            lanes.append([span])
        else:
            free.append(span)
    return lanes


@_draw.register
def _(picture: Timeline, figure: Figure) -> None:
    axes = figure.subplots()
    zero = min((start for spans in picture.tracks.values() for start, _ in spans), default=0.0)
    last = max((end for spans in picture.tracks.values() for _, end in spans), default=zero)
    thinnest = (last - zero) * 1000 / 500  # milliseconds: about a pixel
    top, middles = 0.0, []
    for name, spans in picture.tracks.items():
        lanes = _lanes(spans) or [[]]
        for offset, lane in enumerate(lanes):
            bars = [((a - zero) * 1000, max((b - a) * 1000, thinnest)) for a, b in lane]
            colour = style.TRAINING if name in picture.steps else style.LOADING
            edges = [0.6 * (width > 4 * thinnest) for _, width in bars]
            axes.broken_barh(bars, (top + offset, 0.85), fc=colour, ec="white", lw=edges or 0)
        middles.append(top + (len(lanes) - 0.15) / 2)
        top += len(lanes) + 0.5
    figure.set_figheight(min(0.9 + 0.25 * top, 1.8 + 0.6 * len(picture.tracks)))
    axes.set_yticks(middles, list(picture.tracks))
    axes.set(xlabel="milliseconds", ylim=(top - 0.3, -0.3))
    axes.set_xlim(left=0)


@_draw.register
def _(picture: Bars, figure: Figure) -> None:
    figure.set_figheight(0.9 + 0.34 * len(picture.values))
    axes = figure.subplots()
    values = list(picture.values.values())
    bars = axes.barh(list(picture.values), values, height=0.65)
    labels = [f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}" for value in values]
    axes.bar_label(bars, labels, padding=3)
    if picture.target is not None:
        axes.axvline(picture.target, color=style.RED, linestyle="--", label="target")
        figure.legend(loc="outside upper right")
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xlabel(picture.unit)


@_draw.register
def _(picture: Points, figure: Figure) -> None:
    axes = figure.subplots()
    for index, (name, (x, y)) in enumerate(picture.series.items()):
        if picture.joined:
            axes.plot(x, y, _DASHES[index % len(_DASHES)], label=name)
        else:
            # Hollow after the first, so that a series does not hide its twin.
            look: Any = {"markersize": 5, "fillstyle": "none"} if index else {"markersize": 3}
            axes.plot(x, y, _MARKERS[index % len(_MARKERS)], label=name, **look)
    axes.set(xlabel=picture.x_name, ylabel=textwrap.fill(picture.y_name, 22))
    for index, axis in enumerate((axes.xaxis, axes.yaxis)):
        if all(np.asarray(pair[index]).dtype.kind == "i" for pair in picture.series.values()):
            axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if not picture.y_name:
        axes.set_yticks([])
    if len(picture.series) > 1:
        figure.legend(loc="outside right upper")
