"""Send and receive."""

import pytest
import torch
import torch.distributed as dist

from ranks import Rank, expect_equal, job, scattered, values

LARGE = 2_000_000  # More than a link holds.


@job(3)
def test_two_ranks_need_no_third(me: Rank) -> None:
    for dtype in (torch.float32, torch.bool, torch.int16, torch.complex64):
        for count in (0, 7):
            if me.rank == 1:
                dist.send(scattered(values(1, count, dtype)), 2)
            if me.rank == 2:
                dist.recv(tensor := scattered(values(2, count, dtype)), 1)
                expect_equal(tensor, values(1, count, dtype))
    me.meet()


@job(3)
def test_transfers_wait_neither_for_each_other_nor_for_collectives(me: Rank) -> None:
    before, after = (me.rank - 1) % me.size, (me.rank + 1) % me.size
    receiving = dist.irecv(first := torch.empty(LARGE), before)
    dist.barrier()
    dist.send(values(me.rank, LARGE), after)
    receiving.wait()
    sending = dist.isend(first, after)
    dist.barrier()
    dist.recv(second := torch.empty(LARGE), before)
    sending.wait()
    assert torch.equal(second, values(after, LARGE))


@job()
def test_tags_pair_messages_in_any_order(me: Rank) -> None:
    messages = ((1, LARGE), (2, 5), (1, 3), (0, 4))
    if me.rank == 0:
        for tag, count in messages:
            dist.send(values(tag, count), 1, tag=tag)
        return
    for tag, count in (messages[index] for index in (3, 1, 0, 2)):
        dist.recv(tensor := torch.empty(count), 0, tag=tag)
        assert torch.equal(tensor, values(tag, count))


@job()
def test_a_receive_ends_before_an_earlier_one_with_another_tag(me: Rank) -> None:
    if me.rank == 0:
        dist.send(values(2, 5), 1, tag=2)
        me.meet()
        dist.send(values(1, 5), 1, tag=1)
        return
    earlier = dist.irecv(first := torch.empty(5), 0, tag=1)
    dist.recv(second := torch.empty(5), 0, tag=2)
    assert not earlier.is_completed()
    me.meet()
    earlier.wait()
    expect_equal(torch.cat([first, second]), torch.cat([values(1, 5), values(2, 5)]))


@job(3)
def test_a_batch_with_every_rank_and_oneself(me: Rank) -> None:
    tensors = [torch.empty(9) for _ in range(me.size)]
    receives = [dist.P2POp(dist.irecv, tensors[peer], peer) for peer in range(me.size)]
    sends = [dist.P2POp(dist.isend, values(10 * me.rank + peer, 9), peer) for peer in range(me.size)]
    for work in dist.batch_isend_irecv(receives + sends if me.rank else sends + receives):
        work.wait()
    for peer, tensor in enumerate(tensors):
        expect_equal(tensor, values(10 * peer + me.rank, 9))


@job()
def test_coalesced_transfers_have_one_future(me: Rank) -> None:
    with dist._coalescing_manager(device=torch.device("cpu"), async_ops=True) as batch:
        dist.isend(values(me.rank, 4), 1 - me.rank)
        dist.irecv(torch.empty(4), 1 - me.rank)
    (work,) = batch.works
    (received,) = work.get_future().wait()
    expect_equal(received, values(1 - me.rank, 4))


@pytest.mark.parametrize("due", [torch.empty(5), torch.empty(4, dtype=torch.int32)])
def test_a_tensor_unlike_the_one_sent_is_refused(due: torch.Tensor) -> None:
    @job()
    def check(me: Rank) -> None:
        if me.rank == 0:
            dist.isend(torch.empty(4), 1)
            me.meet()
            return
        with pytest.raises(dist.DistBackendError, match=r"tensor has .* but rank 0 sent 4 of Float"):
            dist.recv(due, 0)
        me.meet()

    check()
