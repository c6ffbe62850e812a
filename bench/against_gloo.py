"""PyTorch on Weft beside Gloo, in one job whose ranks take turns between the two.

It times all_reduce, a step of DDP, and tensor-parallel decoding. The model has the shape of GPT-2 (124M).
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from gpt2 import Gpt2

BACKENDS = ("gloo", "weft")
Groups = dict[str, dist.ProcessGroup]


def medians(
    groups: Groups,
    trial: Callable[[str], object],
    rounds: int,
    repeats: int,
    prepare: Callable[[], object] = int,
) -> list[float]:
    """Seconds for each backend. The first round only warms up."""
    times: dict[str, list[float]] = {name: [] for name in groups}
    for _ in range(rounds + 1):
        for name, group in groups.items():
            for _ in range(repeats):
                prepare()
                dist.barrier(group)
                start = time.perf_counter()
                trial(name)
                times[name].append(time.perf_counter() - start)
    return [statistics.median(each[repeats:]) for each in times.values()]


def show(what: str, gloo: float, weft: float, speed_up: float) -> None:
    if dist.get_rank() == 0:
        print(f"{what:<44}{gloo:>10.1f}{weft:>10.1f}{speed_up:>9.2f}x", flush=True)


def all_reduce(groups: Groups, rounds: int) -> None:
    def measure(dtype: torch.dtype, size: int) -> None:
        tensor = torch.empty(size // dtype.itemsize, dtype=dtype)
        repeats = max(3, min(50, (16 << 20) // size))
        gloo, weft = medians(
            groups,
            lambda name: dist.all_reduce(tensor, group=groups[name]),
            rounds,
            repeats,
            lambda: tensor.fill_(1),
        )
        assert bool((tensor == dist.get_world_size()).all())
        show(f"all_reduce of {size} B of {dtype}, us", gloo * 1e6, weft * 1e6, gloo / weft)

    for dtype in (torch.float32, torch.bfloat16):
        for size in (256, 32 << 10, 2 << 20, 32 << 20):
            measure(dtype, size)


def ddp(groups: Groups, rounds: int) -> None:
    models = {name: DistributedDataParallel(Gpt2(), process_group=group) for name, group in groups.items()}
    optimizers = {name: torch.optim.SGD(model.parameters(), lr=1e-3) for name, model in models.items()}
    tokens = torch.randint(Gpt2.WORDS, (129,), generator=torch.Generator().manual_seed(dist.get_rank()))
    losses = {}

    def step(name: str) -> None:
        optimizers[name].zero_grad()
        losses[name] = cross_entropy(models[name](tokens[:-1]), tokens[1:])
        losses[name].backward()
        optimizers[name].step()

    gloo, weft = medians(groups, step, rounds, 1)
    torch.testing.assert_close(losses["weft"], losses["gloo"], rtol=1e-4, atol=0)
    show("DDP step of 128 tokens a rank, ms", gloo * 1e3, weft * 1e3, gloo / weft)


def decoding(groups: Groups, rounds: int) -> None:
    length = 16
    model = Gpt2(dist.get_rank(), dist.get_world_size())
    texts = {}

    def decode(name: str) -> None:
        texts[name] = model.decode(length, groups[name])

    gloo, weft = medians(groups, decode, rounds, 1)
    assert texts["weft"] == texts["gloo"]
    show("tensor-parallel decoding, tokens/s", length / gloo, length / weft, gloo / weft)


PARTS = {"all_reduce": all_reduce, "ddp": ddp, "decoding": decoding}


def run_rank(rank: int, options: argparse.Namespace, folder: str) -> None:
    torch.set_num_threads(options.threads)
    dist.init_process_group("weft", init_method=f"file://{folder}/store", rank=rank, world_size=options.ranks)
    groups = {name: dist.new_group(backend=name) for name in BACKENDS}
    for part in options.only or PARTS:
        PARTS[part](groups, options.rounds)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev pytorch bench", description=__doc__)
    parser.add_argument("--ranks", type=int, default=2, choices=(2, 3, 4, 6, 12), help="they share 12 heads")
    parser.add_argument("--threads", type=int, default=1, help="compute threads of each rank")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", action="append", choices=PARTS)
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    print(f"PyTorch {torch.__version__}, ranks: {options.ranks}, threads of each: {options.threads}")
    print(f"{'Gloo':>54}{'Weft':>10}{'speed-up':>10}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run_rank, (options, folder), options.ranks)


if __name__ == "__main__":
    main()
