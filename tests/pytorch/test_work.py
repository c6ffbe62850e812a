"""Asynchronous calls, futures and the life of a group."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from ranks import PATIENCE, Rank, expect_equal, job, values


@job()
def test_a_call_returns_before_a_late_peer_and_advances_unwaited(me: Rank) -> None:
    tensor = torch.ones(1_000_000)
    if me.rank == 0:
        work = dist.all_reduce(tensor, async_op=True)
        with pytest.raises(dist.DistBackendError, match="Timed out waiting 10ms"):
            work.wait(timedelta(milliseconds=10))
        assert not work.is_completed()
        me.meet()
        me.meet()  # The peer has its result.
        work.wait()
        assert work.is_completed()
        assert work.result()[0] is tensor
        assert work.get_future_result().wait() == 0
    else:
        me.meet()
        dist.all_reduce(tensor)
        me.meet()
    assert bool((tensor == 2).all())


@job(3)
def test_calls_keep_their_order_and_their_tensors(me: Rank) -> None:
    futures = []
    for count in range(200):
        if (count + me.rank) % 7 == 0:
            dist.all_reduce(torch.full((count,), 1.0))
        else:
            futures.append(dist.all_reduce(torch.full((count,), 1.0), async_op=True).get_future())
    assert all(bool((future.wait()[0] == 3).all()) for future in futures)


@job()
def test_a_callback_may_wait_for_another_call(me: Rank) -> None:
    def again(done: "torch.futures.Future[list[torch.Tensor]]") -> torch.Tensor:
        return dist.all_reduce(done.value()[0], async_op=True).get_future().wait()[0]

    if me.rank == 1:
        me.meet()
    future = dist.all_reduce(torch.ones(3), async_op=True).get_future().then(again)
    if me.rank == 0:
        me.meet()
    expect_equal(future.wait(), torch.full((3,), 4.0))


@job()
def test_other_threads_run_while_a_call_waits(me: Rank) -> None:
    def release_peer() -> None:
        time.sleep(0.1)
        me.meet()

    if me.rank == 0:
        threading.Thread(target=release_peer).start()
    else:
        me.meet()
    dist.all_reduce(tensor := torch.ones(1))
    assert tensor.item() == 2


@job(4)
def test_subgroups(me: Rank) -> None:
    for members in ([0, 2, 3], [1], [3, 1]):
        group = dist.new_group(members)
        if me.rank in members:
            dist.all_reduce(tensor := torch.tensor([me.rank]), group=group)
            assert tensor.item() == sum(members)
            dist.broadcast(tensor := values(me.rank, 4), members[0], group)
            expect_equal(tensor, values(members[0], 4))


def descriptors() -> int:
    return len(list(Path("/proc/self/fd").iterdir()))


def thread_names() -> Iterator[str]:
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # It has just ended.
            yield (thread / "comm").read_text()


@job(init=False)
def test_a_store_serves_one_group_after_another_and_nothing_leaks(me: Rank) -> None:
    os.environ["NCCL_COMM_ID"] = "127.0.0.1:1"  # As under `weft run`.
    held = []
    for backend in ("weft", "cpu:weft", "WEFT", "weft"):
        me.init(backend)
        dist.all_reduce(tensor := torch.ones(1), async_op=True).wait()
        assert tensor.item() == 2
        dist.destroy_process_group()
        me.meet()
        held.append(descriptors())
    deadline = time.monotonic() + PATIENCE.total_seconds()
    while descriptors() > held[0] or any("weft" in name for name in thread_names()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@job()
def test_destroying_completes_collectives_and_ends_receives(me: Rank) -> None:
    unanswered = dist.irecv(torch.empty(1), 1 - me.rank)
    dist.barrier()
    summing = dist.all_reduce(tensor := torch.ones(3), async_op=True)
    summing.wait()
    me.meet()
    group = dist.group.WORLD
    dist.destroy_process_group()
    assert tensor.sum() == 6
    with pytest.raises(dist.DistBackendError):
        unanswered.wait()
    with pytest.raises(dist.DistBackendError):
        group.allreduce([tensor])


@job()
def test_destroying_waits_for_a_call_that_nobody_waited_for(me: Rank) -> None:
    dist.all_reduce(tensor := torch.ones(1_000_000), async_op=True)
    dist.destroy_process_group()
    assert bool((tensor == 2).all())


@job()
def test_a_forked_child_is_refused_and_disturbs_nothing(me: Rank) -> None:
    dist.barrier(async_op=True).wait()
    if (child := os.fork()) == 0:
        try:
            dist.barrier(async_op=True)
        except dist.DistBackendError as error:
            os._exit(0 if "forked" in str(error) else 1)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    dist.barrier()


def test_a_forked_rank_that_just_returns_has_not_died(tmp_path: Path) -> None:
    context = multiprocessing.get_context("fork")
    root_has_ended = context.Event()

    def live(rank: int) -> None:
        dist.init_process_group("weft", f"file://{tmp_path}/store", PATIENCE, world_size=2, rank=rank)
        group = dist.new_group()
        for each in (None, group):
            dist.broadcast(torch.ones(1), 0, each)  # The first makes the link, for which the root may wait.
        if rank == 1:
            root_has_ended.wait()
        for each in (None, group):
            dist.broadcast(tensor := values(rank, 4), 0, each)
            expect_equal(tensor, values(0, 4))

    ranks = [context.Process(target=live, args=(rank,)) for rank in range(2)]
    for one in ranks:
        one.start()
    ranks[0].join()
    root_has_ended.set()
    ranks[1].join()
    assert [one.exitcode for one in ranks] == [0, 0]


def test_a_program_needs_no_import_and_may_end_with_calls_under_way(tmp_path: Path) -> None:
    program = f"""
import sys, torch, torch.distributed as dist
rank = int(sys.argv[1])
dist.init_process_group("weft", init_method="file://{tmp_path}/store", rank=rank, world_size=2)
dist.irecv(torch.empty(1), 1 - rank).get_future().then(lambda _: None)
dist.all_reduce(tensor := torch.ones(1))
print(tensor.item())
"""
    ranks = [
        subprocess.Popen([sys.executable, "-c", program, str(rank)], stdout=subprocess.PIPE, text=True)
        for rank in range(2)
    ]
    assert [one.communicate(timeout=PATIENCE.total_seconds())[0] for one in ranks] == ["2.0\n"] * 2
    assert [one.returncode for one in ranks] == [0, 0]


@job(1, init=False)
def test_another_pytorch_is_named_with_the_cure(me: Rank) -> None:
    torch.__version__ = "1.2.3"
    with pytest.raises(ImportError, match=r"built for PyTorch \d.*, but 1.2.3 is installed.*pip install"):
        me.init()
