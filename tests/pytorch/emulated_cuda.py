"""The backend's GPU path, on Weft's emulator. It compiles for a while, so it runs only when named."""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from ranks import PATIENCE, Body, Rank, expect_equal, run, values

ROOT = Path(__file__).resolve().parents[2]
EMULATOR = ROOT / "build/release/tests/gpu/emulator/libweft-gpu-hip.so"
OnGpus = Callable[[Body], None]
gpu = torch.ops.emulated


@pytest.fixture(scope="module")
def on_gpus(tmp_path_factory: pytest.TempPathFactory) -> OnGpus:
    folder = tmp_path_factory.mktemp("emulated")
    facts = json.loads(subprocess.check_output([sys.executable, ROOT / "sdk/pytorch/find_torch.py"]))
    (folder / f"libweft-gpu-{facts['gpu']}.so").symlink_to(EMULATOR)
    includes = [f"-I{ROOT / place}" for place in ("core", "tests", "sdk/include")]
    source, runtime = Path(__file__).with_suffix(".cc"), folder / "runtime.so"
    options = ["-std=c++20", "-shared", "-fPIC", "-isystem", facts["include"], *includes]
    subprocess.run(["c++", *options, source, "-o", runtime], check=True)

    def launch(body: Body) -> None:
        def on_gpu(me: Rank) -> None:
            os.environ["WEFT_PLUGIN_PATH"] = str(folder)
            ctypes.CDLL(str(Path(facts["folder"], "lib/libtorch_cpu.so")), ctypes.RTLD_GLOBAL)
            torch.ops.load_library(runtime)
            gpu.start(str(EMULATOR))
            me.init("cpu:weft,cuda:weft")
            body(me)

        run(on_gpu, init=False)

    return launch


def download(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor)


def test_one_group_serves_both_kinds_of_tensor(on_gpus: OnGpus) -> None:
    def body(me: Rank) -> None:
        for dtype in (torch.float32, torch.int16, torch.bfloat16):
            total = values(0, 6, dtype) + values(1, 6, dtype)
            dist.all_reduce(on_host := values(me.rank, 6, dtype))
            dist.all_reduce(on_gpu := gpu.upload(values(me.rank, 6, dtype)), dist._make_nccl_premul_sum(2.0))
            expect_equal(on_host, total)
            expect_equal(download(on_gpu), 2 * total)
            dist.reduce_scatter_single(on_gpu[:3], gpu.upload(values(me.rank, 6, dtype)))
            expect_equal(download(on_gpu[:3]), total.chunk(2)[me.rank])
            parts = [gpu.upload(values(9, rank + 1, dtype)) for rank in range(me.size)]
            dist.all_gather(parts, gpu.upload(values(me.rank, me.rank + 1, dtype)), async_op=True).wait()
            expect_equal(download(parts[1 - me.rank]), values(1 - me.rank, 2 - me.rank, dtype))
        dist.barrier()
        with pytest.raises(ValueError, match="output_tensor is on device cpu"):
            dist.all_gather_single(torch.empty(12, dtype=dtype), on_gpu)
        with pytest.raises(NotImplementedError, match="tag is 1"):
            dist.isend(on_gpu, 1 - me.rank, tag=1)

    on_gpus(body)


def test_a_call_keeps_the_current_streams_order_and_its_tensors(on_gpus: OnGpus) -> None:
    def body(me: Rank) -> None:
        dist.all_reduce(tensor := gpu.upload(torch.ones(100)))
        dist.barrier()
        gpu.use_stream(1)
        gpu.hold(1)
        work = dist.all_reduce(tensor, async_op=True)
        assert gpu.is_kept_for_pooled_stream(tensor)
        with pytest.raises(dist.DistBackendError, match="Timed out"):
            work.wait(timedelta(milliseconds=100))
        gpu.use_stream(0)
        work.wait()  # It holds stream 0, and not the host.
        assert not work.is_completed()
        gpu.let_go(1)
        expect_equal(download(tensor), torch.full((100,), 4.0))
        (result,) = dist.all_reduce(tensor, async_op=True).get_future().wait()
        expect_equal(download(result), torch.full((100,), 8.0))

    on_gpus(body)


def test_transfers_alone_and_in_a_batch(on_gpus: OnGpus) -> None:
    def body(me: Rank) -> None:
        peer = 1 - me.rank
        tensor = gpu.upload(values(me.rank, 5))
        (dist.send if me.rank == 0 else dist.recv)(tensor, peer)
        expect_equal(download(tensor), values(0, 5))
        with_gaps = gpu.upload(torch.zeros(50_000, 2))[:, 1]
        with dist._coalescing_manager(device=tensor.device):
            dist.irecv(with_gaps, peer)
            dist.isend(gpu.upload(values(me.rank, 50_000)), peer)
        expect_equal(download(with_gaps), values(peer, 50_000))

    on_gpus(body)


def test_ranks_that_disagree_get_the_error(on_gpus: OnGpus) -> None:
    def body(me: Rank) -> None:
        tensor = gpu.upload(torch.ones(4 + me.rank))
        with pytest.raises(dist.DistBackendError, match="disagree on count"):
            work = dist.all_reduce(tensor, async_op=True)
            work.wait(PATIENCE)

    on_gpus(body)
