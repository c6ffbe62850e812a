"""Bad arguments, and ranks that die, disagree, are late or are interrupted."""

import os
import signal
import threading
from collections.abc import Callable
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed import DistBackendError, ReduceOp

from ranks import Rank, job, run

ones = torch.ones


@job()
def test_bad_arguments_are_named_and_leave_the_group_usable(me: Rank) -> None:
    world, peer = dist.group.WORLD, 1 - me.rank
    backend = world._get_backend(torch.device("cpu"))
    freed = ones(4)
    freed.untyped_storage().resize_(0)
    refusals: list[tuple[type[Exception], str, Callable[[], object]]] = [
        (ValueError, "output_tensor has a size of 5", lambda: dist.all_gather_single(ones(5), ones(2))),
        (TypeError, "output_tensor has dtype Int", lambda: dist.all_gather_single(ones(4).int(), ones(2))),
        (ValueError, "tensor_list has 1 tensors", lambda: dist.all_gather([ones(2)], ones(2))),
        (ValueError, rf"tensor_list\[{me.rank}\] has a", lambda: dist.all_gather([ones(3)] * 2, ones(2))),
        (ValueError, "gather_list has 3", lambda: dist.gather(ones(2), [ones(2)] * 3, me.rank)),
        (ValueError, r"scatter_list\[1\] has a", lambda: dist.scatter(ones(2), [ones(2), ones(3)], me.rank)),
        (ValueError, "input has a size of 5", lambda: dist.reduce_scatter_single(ones(2), ones(5))),
        (ValueError, "input_list has 1", lambda: dist.reduce_scatter(ones(2), [ones(2)])),
        (ValueError, "input has size 3", lambda: dist.all_to_all_single(ones(3), ones(3))),
        (
            ValueError,
            "input_split_sizes adds",
            lambda: dist.all_to_all_single(ones(4), ones(4), None, [1, 2]),
        ),
        (ValueError, "output_split_sizes holds", lambda: dist.all_to_all_single(ones(4), ones(4), [-1, 5])),
        (ValueError, "output_tensor_list has 1", lambda: dist.all_to_all([ones(1)], [ones(1)] * 2)),
        (ValueError, "tensor is on device meta", lambda: backend.allreduce([ones(1, device="meta")])),
        (ValueError, "tensor is written to", lambda: dist.all_reduce(ones(1).expand(4))),
        (ValueError, "tensor has 4 elements, but no storage", lambda: dist.all_reduce(freed)),
        (ValueError, "src is 2", lambda: world.broadcast(ones(1), 2)),
        (ValueError, "dst is 7", lambda: world.send([ones(1)], 7, 0)),
        (ValueError, "tag is -1", lambda: dist.isend(ones(1), peer, tag=-1)),
        (ValueError, "factor 0.5", lambda: dist.all_reduce(ones(1).int(), dist._make_nccl_premul_sum(0.5))),
        (TypeError, "BAND .* tensor of dtype Float", lambda: dist.all_reduce(ones(1), ReduceOp.BAND)),
        (TypeError, "MAX .* ComplexFloat", lambda: world.allreduce(ones(1).cfloat(), ReduceOp.MAX)),
        (NotImplementedError, "any source", lambda: dist.recv(ones(1))),
        (NotImplementedError, "one tensor", lambda: world.allreduce([ones(1), ones(1)])),
        (NotImplementedError, "sparse", lambda: dist.all_reduce(ones(1).to_sparse(), ReduceOp.MAX)),
        (NotImplementedError, "tensor has layout", lambda: backend.broadcast([ones(1).to_sparse()])),
    ]
    for kind, text, call in refusals:
        with pytest.raises(kind, match=text):
            call()
    dist.all_reduce(tensor := ones(1))
    assert tensor.item() == 2


@pytest.mark.parametrize(
    ("odd", "text"),
    [
        (lambda: dist.all_gather_single(ones(12), ones(4)), "collective"),
        (lambda: dist.all_reduce(ones(5)), "count"),
        (lambda: dist.all_reduce(ones(4).int()), "datatype"),
        (lambda: dist.all_reduce(ones(4), ReduceOp.MAX), "op"),
    ],
)
def test_a_rank_that_calls_something_else_is_named(odd: Callable[[], None], text: str) -> None:
    def body(me: Rank) -> None:
        with pytest.raises(DistBackendError, match=f"disagree on (the )?{text}.*rank 2"):
            odd() if me.rank == 2 else dist.all_reduce(ones(4))
        me.meet()

    run(body, 3)


@job()
def test_bitwise_operators_are_compared_too(me: Rank) -> None:
    with pytest.raises(DistBackendError, match=f"disagree on the op.*rank {1 - me.rank} has"):
        dist.all_reduce(ones(4).int(), ReduceOp.BOR if me.rank else ReduceOp.BAND)


@job(3, exits={1: -signal.SIGKILL})
def test_a_rank_that_dies_is_named_and_the_others_shrink(me: Rank) -> None:
    me.meet()
    if me.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(RuntimeError, match=r"rank 1 on .* has died"):
        dist.all_reduce(ones(1), async_op=True).get_future().wait()
    with pytest.raises(DistBackendError, match=r"rank 1 on .* has died"):
        dist.barrier()
    dist.shrink_group([1], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
    dist.all_reduce(tensor := torch.tensor([me.rank + 1]))
    assert (tensor.item(), dist.get_rank(), dist.get_world_size()) == (4, me.rank // 2, 2)


@job(3, exits={2: -signal.SIGKILL})
def test_a_subgroups_error_gives_the_global_rank(me: Rank) -> None:
    group = dist.new_group([1, 2])
    me.meet()
    if me.rank == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    if me.rank == 1:
        with pytest.raises(DistBackendError, match=r"rank 1 on .* has died.*rank 1 is global rank 2\)"):
            dist.barrier(group)


@pytest.mark.parametrize("dead", [0, 2])
def test_a_new_group_names_a_dead_member_and_needs_no_other_rank(dead: int) -> None:
    def body(me: Rank) -> None:
        me.meet()
        if me.rank == dead:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(DistBackendError, match=f"init: global rank {dead} died"):
            dist.new_group([0, 1, 2])
        dist.all_reduce(tensor := ones(1), group=dist.new_group([1, 2 - dead]))
        assert tensor.item() == 2

    run(body, 3, exits={dead: -signal.SIGKILL})


@job(3)
def test_shrinking_a_healthy_group_completes_its_calls(me: Rank) -> None:
    dist.all_reduce(before := ones(1), async_op=True)
    if me.rank != 0:
        dist.shrink_group([0])
        dist.all_reduce(after := ones(1))
        assert (before.item(), after.item()) == (3, 2)
    me.meet()


@pytest.mark.parametrize("is_async", [False, True])
def test_a_timeout_names_the_late_rank(is_async: bool) -> None:
    def body(me: Rank) -> None:
        dist.barrier()
        dist.set_timeout(timedelta(milliseconds=100))
        if me.rank == 0:
            with pytest.raises(DistBackendError, match=r"Timed out waiting 100ms.*rank 1"):
                work = dist.all_reduce(ones(1), async_op=is_async)
                assert work.get_future_result().wait() == int(torch._C._distributed_c10d.WorkResult.TIMEOUT)
                work.wait()
        me.meet()

    run(body)


@pytest.mark.parametrize("absent", [0, 1])
def test_init_times_out(absent: int) -> None:
    def body(me: Rank) -> None:
        if me.rank != absent:
            with pytest.raises(DistBackendError, match="init: Timed out"):
                me.init(timeout=timedelta(milliseconds=100))

    run(body, init=False)


@job(3)
def test_a_monitored_barrier_names_those_that_are_missing(me: Rank) -> None:
    dist.monitored_barrier()
    me.meet()
    if me.rank == 0:
        with pytest.raises(DistBackendError, match="Ranks 1, 2 failed to pass"):
            dist.monitored_barrier(timeout=timedelta(milliseconds=50), wait_all_ranks=True)
    me.meet()


@job()
def test_an_abort_ends_a_wait_in_another_thread(me: Rank) -> None:
    if me.rank == 0:
        threading.Timer(0.1, dist.group.WORLD.abort).start()
        with pytest.raises(DistBackendError, match="aborted"):
            dist.all_reduce(ones(1))
    me.meet()
    if me.rank == 1:
        with pytest.raises(DistBackendError, match="rank 0"):
            dist.all_reduce(ones(1))  # Rank 0 may have done its part in this one.
            dist.all_reduce(ones(1))
    dist.distributed_c10d._abort_process_group()


def wait_behind_another() -> None:
    dist.barrier(async_op=True)
    dist.barrier()


@pytest.mark.parametrize(
    "wait", [dist.barrier, wait_behind_another, lambda: dist.recv(ones(1), 1), lambda: dist.new_group()]
)
def test_ctrl_c_ends_a_wait(wait: Callable[[], object]) -> None:
    def body(me: Rank) -> None:
        if me.rank == 0:
            signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                wait()
            dist.destroy_process_group()
        me.meet()

    run(body)


@job()
def test_a_handler_that_returns_leaves_the_call_going(me: Rank) -> None:
    if me.rank == 0:
        signal.signal(signal.SIGALRM, lambda *_: me.meet())
        signal.setitimer(signal.ITIMER_REAL, 0.1)
    else:
        me.meet()
    dist.all_reduce(tensor := ones(1))
    assert tensor.item() == 2
