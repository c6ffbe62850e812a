"""The outcome of a comparison."""

import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Cell:
    """One operation at one size, with each library's time in microseconds."""

    operation: str
    size: int
    mpi: float
    weft: float

    @property
    def speedup(self) -> float:
        return self.mpi / self.weft


def typical_round(rounds: list[Cell]) -> Cell:
    """The round with the median speed-up. Its two times are neighbours, so a machine's drift cancels out."""
    return sorted(rounds, key=lambda cell: cell.speedup)[(len(rounds) - 1) // 2]


def size_text(size: int) -> str:
    for shift, unit in ((20, "MiB"), (10, "KiB")):
        if size >> shift:
            return f"{size >> shift} {unit}"
    return f"{size} B"


def summary(cells: list[Cell]) -> str:
    mean = statistics.geometric_mean(cell.speedup for cell in cells)
    worst = min(cells, key=lambda cell: cell.speedup)
    return (
        f"geometric mean {mean:.2f}x, worst {worst.speedup:.2f}x ({worst.operation}, {size_text(worst.size)})"
    )
