"""Compares Weft with an MPI on this machine: six operations on float32, from 8 B to 64 MiB."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from results import Cell, size_text, summary, typical_round

ROOT = Path(__file__).resolve().parent.parent
LIBRARIES = ROOT / "build/release/lib"
OUTPUT = ROOT / "build/bench"
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("--ranks", type=int, default=2, help="from 2 to 512 (default: 2)")
    parser.add_argument("--registered", action="store_true", help="Weft uses registered ncclMemAlloc buffers")
    parser.add_argument("--rounds", type=int, default=5, help="turns of each library in a cell (default: 5)")
    parser.add_argument("--mpi", type=Path, metavar="PREFIX", help="use PREFIX/bin's MPI, not that on PATH")
    arguments = parser.parse_args()
    if not 2 <= arguments.ranks <= 512:  # With more, the sums would not be exact.
        parser.error(f"--ranks must be from 2 to 512, not {arguments.ranks}")
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {arguments.rounds}")
    return arguments


def find_program(name: str, prefix: Path | None) -> str:
    folder = prefix.resolve() / "bin" if prefix else None
    return shutil.which(name, path=folder) or sys.exit(f"there is no {name} in {folder or 'PATH'}")


def one_processor_per_core() -> list[int]:
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        cores.setdefault(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings").read_text(), cpu)
    return list(cores.values())


def processor_name() -> str:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return match[1] if match else os.uname().machine


def environment(crowded: bool) -> dict[str, str]:
    """Settings for every MPI, each of which ignores the others'. The caller's own take precedence."""
    settings = {
        # The compiler that built Weft.
        **dict.fromkeys(("OMPI_CXX", "MPICH_CXX", "I_MPI_CXX"), os.environ.get("CXX", "c++")),
        **dict.fromkeys(("NCCL_SOCKET_IFNAME", "HYDRA_IFACE", "I_MPI_HYDRA_IFACE", "UCX_NET_DEVICES"), "lo"),
        # Inside the namespace every user is root.
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        # Without these, an MPI would spin on a core that a peer needs and fault in its scratch on every call.
        "OMPI_MCA_mpi_yield_when_idle": "1" if crowded else "0",
        "I_MPI_THREAD_YIELD": "2" if crowded else "0",
        "GLIBC_TUNABLES": f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={1 << 32}",
    }
    return settings | dict(os.environ)


def build(prefix: Path | None, env: dict[str, str]) -> str:
    compiler = find_program("mpicxx", prefix)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    program = str(OUTPUT / "side_by_side")
    source = [str(ROOT / "bench/side_by_side.cc"), f"-I{ROOT}/sdk/include"]
    libraries = [f"-L{LIBRARIES}", "-lweft", f"-Wl,-rpath,{LIBRARIES}"]
    if prefix:  # Not every mpicxx records where its library is.
        libraries.append(f"-Wl,-rpath,{prefix.resolve()}/lib")
    if (
        subprocess.run(
            [compiler, "-std=c++20", "-O3", *source, *libraries, "-o", program], env=env
        ).returncode
        != 0
    ):
        sys.exit(f"{compiler} could not build the comparison")
    return program


def isolation() -> list[str]:
    """MPI launchers listen on every interface, so give them only loopback where the system allows."""
    if subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode == 0:
        return LOOPBACK_ONLY
    print("User namespaces are not available, so mpiexec runs on this machine's network.", file=sys.stderr)
    return []


def tabulate(lines: Iterable[str], rounds: int) -> tuple[str, list[Cell]]:
    """Prints each cell once its rounds are in. Returns the MPI's name and the cells."""
    mpi = "MPI"
    cells: list[Cell] = []
    pending: list[Cell] = []
    print(f"{'operation':<15}{'size':>8}{'MPI (us)':>12}{'Weft (us)':>12}{'speed-up':>10}", flush=True)
    for line in lines:
        match line.split():
            case ["version", *words]:
                mpi = " ".join(word for word in words if word != "Version:").split(",")[0]
            case ["timing", operation, size, mpi_time, weft_time]:
                pending.append(Cell(operation, int(size), float(mpi_time), float(weft_time)))
        if len(pending) == rounds:
            cell = typical_round(pending)
            times = f"{cell.mpi:>12.2f}{cell.weft:>12.2f}{cell.speedup:>9.2f}x"
            print(f"{cell.operation:<15}{size_text(cell.size):>8}{times}", flush=True)
            cells.append(cell)
            pending.clear()
    return mpi, cells


def main() -> None:
    arguments = parse_arguments()
    from plot import draw  # Only now, so that --help needs no matplotlib.

    cpus = one_processor_per_core()[: arguments.ranks]
    env = environment(crowded=arguments.ranks > len(cpus))
    buffers = "registered" if arguments.registered else "heap"
    launcher = [find_program("mpiexec", arguments.mpi), "-n", str(arguments.ranks)]
    program = [build(arguments.mpi, env), buffers, str(arguments.rounds)]
    command = [*isolation(), *launcher, *program, *map(str, cpus)]
    with subprocess.Popen(
        command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as job:
        mpi, cells = tabulate(job.stdout or [], arguments.rounds)
    if job.returncode != 0 or not cells:
        sys.exit(f"mpiexec ended with status {job.returncode} after {len(cells)} cells")

    title = f"Weft's speed-up over {mpi}"
    setting = (
        f"float32, {buffers} buffers, {arguments.ranks} ranks on {len(cpus)} cores of {processor_name()}"
    )
    plots = [OUTPUT / f"{arguments.ranks}-ranks-{buffers}.{kind}" for kind in ("svg", "png")]
    draw(cells, title, setting, plots)
    print(f"{setting}\n{title}: {summary(cells)}")
    print("Plots:", *(plot.relative_to(ROOT) for plot in plots))


if __name__ == "__main__":
    main()
