"""Draws a comparison as a grid of speed-ups."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from results import Cell, size_text, summary

FULL_COLOUR = 2.5  # Doublings of speed, either way.


def draw(cells: list[Cell], title: str, setting: str, paths: list[Path]) -> None:
    operations = list(dict.fromkeys(cell.operation for cell in cells))
    sizes = sorted({cell.size for cell in cells})
    speedups = {(cell.operation, cell.size): cell.speedup for cell in cells}
    doublings = [[math.log2(speedups[operation, size]) for size in sizes] for operation in operations]

    figure = Figure(figsize=(8.5, 4), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, fontweight="bold", pad=24)
    axes.text(0.5, 1.03, summary(cells), ha="center", transform=axes.transAxes)
    axes.pcolormesh(doublings, cmap="RdBu", vmin=-FULL_COLOUR, vmax=FULL_COLOUR, edgecolors="white", lw=2)
    for y, row in enumerate(doublings):
        for x, value in enumerate(row):
            colour = "white" if abs(value) > 0.6 * FULL_COLOUR else "black"
            axes.text(x + 0.5, y + 0.5, f"{2**value:.2f}x", ha="center", va="center", color=colour)
    axes.set_xticks([x + 0.5 for x in range(len(sizes))], [size_text(size) for size in sizes])
    axes.set_yticks([y + 0.5 for y in range(len(operations))], operations)
    axes.set_xlabel(f"MPI's time over Weft's: blue where Weft is faster, red where it is slower\n{setting}")
    axes.xaxis.label.set(color="dimgrey", fontsize=9)
    axes.xaxis.labelpad = 8
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.set_frame_on(False)
    for path in paths:
        figure.savefig(path, dpi=150)
