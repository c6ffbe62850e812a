"""The collectives that only move data."""

import itertools
from collections.abc import Callable, Iterator

import pytest
import torch
import torch.distributed as dist

from ranks import Rank, expect_equal, job, run, scattered, values

TYPES = (torch.float32, torch.bool, torch.int16, torch.complex64, torch.float8_e4m3fnuz)
Make = Callable[[int, int], torch.Tensor]  # From a seed and a number of rows.


def makers() -> Iterator[Make]:
    for dtype, columns, layout in itertools.product(TYPES, (0, 1, 300), (torch.clone, scattered)):

        def make(
            seed: int,
            rows: int,
            dtype: torch.dtype = dtype,
            columns: int = columns,
            layout: Callable[[torch.Tensor], torch.Tensor] = layout,
        ) -> torch.Tensor:
            return layout(values(seed, (rows, columns), dtype))

        yield make


def broadcast(me: Rank, make: Make) -> None:
    tensor = make(me.rank, 2)
    dist.broadcast(tensor, me.size - 1)
    expect_equal(tensor, make(me.size - 1, 2))


def all_gather(me: Rank, make: Make) -> None:
    for rows in ([2] * me.size, range(me.size)):
        outputs = [make(99, each) for each in rows]
        dist.all_gather(outputs, make(me.rank, rows[me.rank]))
        for rank, output in enumerate(outputs):
            expect_equal(output, make(rank, rows[rank]))


def all_gather_single(me: Rank, make: Make) -> None:
    due = torch.cat([make(rank, 2) for rank in range(me.size)])
    for place in (None, me.rank, 0):  # Apart, in place, and overlapping another rank's part.
        output = make(99, 2 * me.size)
        own = make(me.rank, 2)
        dist.all_gather_single(output, own if place is None else output.split(2)[place].copy_(own))
        expect_equal(output, due)


def all_gather_coalesced(me: Rank, make: Make) -> None:
    lists = [[make(99, 1), make(99, 3)] for _ in range(me.size)]
    with pytest.warns(FutureWarning):
        dist.all_gather_coalesced(lists, [make(me.rank, 1), make(me.rank, 3)])
    wholes = [make(99, me.size), make(99, 3 * me.size)]
    with dist._coalescing_manager():
        dist.all_gather_single(wholes[0], make(me.rank, 1))
        dist.all_gather_single(wholes[1], make(me.rank, 3))
    for rank, (index, rows) in itertools.product(range(me.size), enumerate((1, 3))):
        expect_equal(lists[rank][index], make(rank, rows))
        expect_equal(wholes[index].split(rows)[rank], make(rank, rows))


def gather_and_scatter(me: Rank, make: Make) -> None:
    root = me.size - 1
    parts = [make(99, 2) for _ in range(me.size)] if me.rank == root else None
    whole = make(99, 2 * me.size) if me.rank == root else None
    dist.gather(make(me.rank, 2), parts, root)
    dist.gather_single(make(me.rank, 2), whole, root)
    if parts and whole is not None:
        expect_equal(whole, torch.cat([make(rank, 2) for rank in range(me.size)]))
        expect_equal(torch.cat(parts), whole)
    back = make(98, 2)
    dist.scatter(back, parts, root)
    expect_equal(back, make(me.rank, 2))


def all_to_all(me: Rank, make: Make) -> None:
    def block(sender: int, receiver: int) -> torch.Tensor:
        return make(10 * sender + receiver, (1 + sender * receiver) % 3)  # Rank 0's alone are equal.

    sent = [block(me.rank, peer) for peer in range(me.size)]
    due = [block(peer, me.rank) for peer in range(me.size)]
    outputs = [make(99, len(each)) for each in due]
    dist.all_to_all(outputs, sent)
    expect_equal(torch.cat(outputs), torch.cat(due))
    whole = make(99, sum(map(len, due)))
    splits = [[len(each) for each in side] for side in (due, sent) if me.rank != 0]
    dist.all_to_all_single(whole, torch.cat(sent), *splits)
    expect_equal(whole, torch.cat(due))
    in_place = make(me.rank, me.size)
    dist.all_to_all_single(in_place, in_place)
    expect_equal(in_place, torch.stack([make(rank, me.size)[me.rank] for rank in range(me.size)]))


@pytest.mark.parametrize("ranks", [1, 3])
def test_every_type_size_and_layout(ranks: int) -> None:
    def body(me: Rank) -> None:
        for make in makers():
            for case in (broadcast, all_gather, all_gather_single, all_gather_coalesced, gather_and_scatter):
                case(me, make)
            all_to_all(me, make)

    run(body, ranks)


@job(3)
def test_objects(me: Rank) -> None:
    objects = [None] * me.size
    dist.all_gather_object(objects, {"rank": "x" * me.rank})
    assert objects == [{"rank": "x" * rank} for rank in range(me.size)]


@job()
def test_parameters_and_inference_tensors_are_written(me: Rank) -> None:
    parameter = torch.nn.Parameter(scattered(values(me.rank, 5)))
    with torch.inference_mode():
        inferred = scattered(values(me.rank, 5))
    for tensor in (parameter, inferred):
        dist.broadcast(tensor, 0, async_op=True).get_future().wait()
        expect_equal(tensor, values(0, 5))


@job()
def test_ranks_may_differ_in_layout(me: Rank) -> None:
    tensor = values(me.rank, (4, 4))
    tensor = tensor.t().contiguous().t() if me.rank == 1 else tensor
    dist.broadcast(tensor, 1)
    expect_equal(tensor, values(1, (4, 4)))
