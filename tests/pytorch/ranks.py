"""Runs a test as the ranks of a job. They are forked, since importing PyTorch takes seconds."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from multiprocessing.connection import wait
from multiprocessing.synchronize import Barrier
from pathlib import Path

import torch
import torch.distributed as dist

PATIENCE = timedelta(seconds=120)  # Only a test that has failed uses it up.

for name in [name for name in os.environ if name.startswith(("NCCL_", "RCCL_", "WEFT_"))]:
    del os.environ[name]
os.environ.update(NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo", CUDA_VISIBLE_DEVICES="")
torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.


@dataclass
class Rank:
    rank: int
    size: int
    folder: Path
    _barrier: Barrier

    def meet(self) -> None:
        """A barrier that Weft knows nothing of."""
        self._barrier.wait(PATIENCE.total_seconds())

    def init(self, backend: str = "weft", timeout: timedelta = PATIENCE) -> None:
        store = dist.FileStore(str(self.folder / "store"))
        dist.init_process_group(backend, store=store, rank=self.rank, world_size=self.size, timeout=timeout)


Body = Callable[[Rank], None]


def _live(body: Body, me: Rank, init: bool) -> None:
    if init:
        me.init()
    body(me)
    if dist.is_initialized():
        dist.destroy_process_group()


def run(body: Body, ranks: int = 2, *, init: bool = True, exits: Mapping[int, int] | None = None) -> None:
    """Each rank must end with status 0, unless `exits` has another for it."""
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(ranks)
    expected = [(exits or {}).get(rank, 0) for rank in range(ranks)]
    with tempfile.TemporaryDirectory() as folder:
        processes = [
            context.Process(target=_live, args=(body, Rank(rank, ranks, Path(folder), barrier), init))
            for rank in range(ranks)
        ]
        for process in processes:
            process.start()
        deadline = time.monotonic() + 2 * PATIENCE.total_seconds()
        while running := [process.sentinel for process in processes if process.is_alive()]:
            failed = any(
                one.exitcode not in (None, due) for one, due in zip(processes, expected, strict=True)
            )
            if failed or time.monotonic() > deadline:
                break
            wait(running, 1)
        statuses = [process.exitcode for process in processes]
        for process in processes:
            process.kill()
            process.join()
    assert statuses == expected, f"the ranks ended with {statuses}"


def job(
    ranks: int = 2, *, init: bool = True, exits: Mapping[int, int] | None = None
) -> Callable[[Body], Callable[[], None]]:
    return lambda body: lambda: run(body, ranks, init=init, exits=exits)


def values(rank: int, shape: int | tuple[int, ...], dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Small whole numbers, which differ from rank to rank, and which every type holds exactly."""
    generator = torch.Generator().manual_seed(rank)
    real, imaginary = torch.randint(0, 3, (2, *torch.empty(shape).shape), generator=generator)
    return (real + 1j * imaginary if dtype.is_complex else real).to(dtype)


def scattered(tensor: torch.Tensor) -> torch.Tensor:
    """The same elements, with gaps between them."""
    return torch.zeros((*tensor.shape, 2), dtype=tensor.dtype)[..., 1].copy_(tensor)


def expect_equal(got: torch.Tensor, due: torch.Tensor) -> None:
    assert (got.dtype, got.shape) == (due.dtype, due.shape)
    assert torch.equal(got.to(torch.complex128), due.to(torch.complex128)), f"{got} is not {due}"
