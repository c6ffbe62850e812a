"""check_assembly.py DIRECTORY ARCHITECTURE...: reads what a GPU's compiler left when it built a module.

The kernel must keep everything in registers, and its bulk loops must move 128 bits at a time.
"""

import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

BULK_MARK = "weft: bulk loop"
BULK_LOOPS = 9  # One copies, and one folds each class in kernel/formats.h.
LEAST_LOADS = 4  # That a thread has in flight.


@dataclass(frozen=True)
class Dialect:
    """Patterns for the start of a line."""

    jump: str  # After which the next line does not run.
    barrier: str
    load: str  # From anywhere but the block's own memory.
    store: str
    wide: str


AMD = Dialect(
    jump=r"s_branch|s_setpc|s_endpgm",
    barrier=r"s_barrier",
    load=r"(global|flat|buffer|scratch)_load",
    store=r"(global|flat|buffer|scratch)_store",
    wide=r"global_\w+_(dwordx4|b128)\b",
)
PTX = Dialect(
    jump=r"bra\b|ret\b",
    barrier=r"bar(rier)?\.",
    load=r"(@\S+\s+)?ld\.(?!shared|param)",
    store=r"(@\S+\s+)?st\.(?!shared|param)",
    wide=r"(@\S+\s+)?\w+\.global\S*\.(v4\.[bu]32|v2\.[bu]64)\b",
)


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(complaint)


def reachable(start: int, edges: dict[int, list[int]]) -> set[int]:
    found: set[int] = set()
    pending = [start]
    while pending:
        fresh = set(edges[pending.pop()]) - found
        found |= fresh
        pending.extend(fresh)
    return found


def bulk_loops(text: str, dialect: Dialect) -> list[list[str]]:
    """For each mark, the lines on any way from it back to itself that passes no barrier."""
    lines = [
        line.strip() if BULK_MARK in line else re.split("//|;", line)[0].strip() for line in text.splitlines()
    ]
    labels = {label[1]: at for at, line in enumerate(lines) if (label := re.match(r"([.$]L\w+):", line))}
    forward: dict[int, list[int]] = defaultdict(list)
    backward: dict[int, list[int]] = defaultdict(list)
    for at, line in enumerate(lines):
        if re.match(dialect.barrier, line):
            continue
        targets = [labels[name] for name in re.findall(r"[.$]L\w+", line) if name in labels]
        for target in targets if re.match(dialect.jump, line) else [*targets, at + 1]:
            forward[at].append(target)
            backward[target].append(at)
    marks = [at for at, line in enumerate(lines) if BULK_MARK in line]
    return [[lines[at] for at in reachable(mark, forward) & reachable(mark, backward)] for mark in marks]


def check_bulk_loops(path: Path, dialect: Dialect) -> None:
    loops = bulk_loops(path.read_text(), dialect)
    require(len(loops) >= BULK_LOOPS, f"{path} has only {len(loops)} bulk loops")
    for loop in loops:
        loads = [line for line in loop if re.match(dialect.load, line)]
        stores = [line for line in loop if re.match(dialect.store, line)]
        narrow = [line for line in loads + stores if not re.match(dialect.wide, line)]
        require(not narrow, f"{path}: a bulk loop has accesses of less than 128 bits: {narrow}")
        require(len(loads) >= LEAST_LOADS and stores, f"{path}: a bulk loop has only {loads + stores}")
    print(f"{path.name}: {len(loops)} bulk loops, with 128-bit accesses only")


def check_amd(directory: Path, architecture: str) -> None:
    (path,) = directory.glob(f"*-{architecture}.s")
    facts = dict(re.findall(r"^\s+\.(\w+):\s+(\d+)$", path.read_text(), re.MULTILINE))
    for name in ("sgpr_spill_count", "vgpr_spill_count", "private_segment_fixed_size"):
        require(facts[name] == "0", f"{architecture}: {name} is {facts[name]}")
    width = facts["wavefront_size"]
    require(
        width == ("64" if architecture.startswith("gfx9") else "32"), f"{architecture}: wavefronts of {width}"
    )
    print(f"{architecture}: wavefronts of {width}, {facts['vgpr_count']} vector registers, no spills")
    check_bulk_loops(path, AMD)


def check_nvidia(directory: Path, architecture: str) -> None:
    pattern = (
        rf"for '{architecture}'.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers"
    )
    ((stack, spills, registers),) = re.findall(pattern, (directory / "log").read_text(), re.DOTALL)
    require(stack == spills == "0", f"{architecture}: {stack} bytes of stack, {spills} bytes spilled")
    print(f"{architecture}: {registers} registers, no spills")
    (path,) = directory.glob("*.ptx")
    check_bulk_loops(path, PTX)


def main(directory: str, *architectures: str) -> None:
    require(architectures, "no architecture was named")
    for architecture in architectures:
        (check_amd if architecture.startswith("gfx") else check_nvidia)(Path(directory), architecture)


if __name__ == "__main__":
    main(*sys.argv[1:])
