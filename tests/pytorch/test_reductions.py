"""The collectives that reduce, against the same sums in one process."""

import functools
import itertools

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

from ranks import Rank, expect_equal, job, run, scattered, values

INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.uint16, torch.int32, torch.uint32, torch.int64)
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
FP8 = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz)
FOLDS = {
    "SUM": torch.add,
    "AVG": torch.add,
    "PREMUL_SUM": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}
CASES = [
    *itertools.product((*INTEGERS, torch.uint64), FOLDS),
    *itertools.product(FLOATS + FP8, ("SUM", "AVG", "PREMUL_SUM", "PRODUCT", "MIN", "MAX")),
    *itertools.product((torch.complex64, torch.complex128), ("SUM", "AVG")),
    *((torch.bool, name) for name in FOLDS if name != "PREMUL_SUM"),
]


def operator(name: str) -> ReduceOp:
    return dist._make_nccl_premul_sum(2.0) if name == "PREMUL_SUM" else getattr(ReduceOp, name)


def reduced(name: str, inputs: list[torch.Tensor]) -> torch.Tensor:
    dtype = inputs[0].dtype
    if dtype.is_complex:
        return torch.view_as_complex(reduced(name, [torch.view_as_real(each) for each in inputs]))
    wide = torch.float64 if dtype.is_floating_point else torch.int64
    result = functools.reduce(FOLDS[name], [each.to(wide) for each in inputs])
    if name == "AVG":
        result = result // len(inputs) if wide == torch.int64 else result / len(inputs)
    return (2 * result if name == "PREMUL_SUM" else result).to(dtype)


def check_every_form(me: Rank, dtype: torch.dtype, name: str, share: int, dense: bool) -> None:
    def own() -> torch.Tensor:
        return inputs[me.rank].clone() if dense else scattered(inputs[me.rank])

    op = operator(name)
    inputs = [values(rank, share * me.size, dtype) for rank in range(me.size)]
    due = reduced(name, inputs)
    dist.all_reduce(tensor := own(), op)
    expect_equal(tensor, due)
    dist.reduce(tensor := own(), me.size - 1, op)
    expect_equal(tensor, due if me.rank == me.size - 1 else inputs[me.rank])
    whole = own()
    for output, source in ((own()[:share], own()), (whole.tensor_split(me.size)[me.rank], whole)):
        dist.reduce_scatter_single(output, source, op)
        expect_equal(output, due.tensor_split(me.size)[me.rank])
    for cuts in (me.size, list(range(me.size - 1))):
        output = own().tensor_split(cuts)[me.rank]
        dist.reduce_scatter(output, [part.clone() for part in own().tensor_split(cuts)], op)
        expect_equal(output, due.tensor_split(cuts)[me.rank])


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_every_type_and_operator(ranks: int) -> None:
    def body(me: Rank) -> None:
        for (dtype, name), (share, dense) in itertools.product(CASES, ((0, True), (37, True), (5, False))):
            print(dtype, name, share)  # Shown after a failure.
            check_every_form(me, dtype, name, share, dense)

    run(body, ranks)


@job()
def test_integers_keep_their_range(me: Rank) -> None:
    for dtype in (torch.int8, torch.uint8, torch.int16, torch.int32):
        largest = torch.iinfo(dtype).max
        dist.all_reduce(average := torch.tensor([largest - 2 * me.rank], dtype=dtype), ReduceOp.AVG)
        assert average.item() == largest - 1
        dist.all_reduce(total := torch.tensor([largest], dtype=dtype))
        expect_equal(total, torch.tensor([largest], dtype=dtype) * 2)


@job()
def test_each_rank_has_its_own_factor(me: Rank) -> None:
    for factor in (0.5 + me.rank, torch.tensor([0.5 + me.rank])):
        dist.all_reduce(tensor := values(me.rank, 9), dist._make_nccl_premul_sum(factor))
        expect_equal(tensor, 0.5 * values(0, 9) + 1.5 * values(1, 9))


@job()
def test_a_large_tensor(me: Rank) -> None:
    dist.all_reduce(tensor := values(me.rank, 1_000_003))
    assert torch.equal(tensor, values(0, 1_000_003) + values(1, 1_000_003))


@job()
def test_coalesced(me: Rank) -> None:
    kinds = ((4, torch.float32), (0, torch.float32), (6, torch.int16))
    for device, is_async in itertools.product((None, torch.device("cpu")), (False, True)):
        tensors = [values(me.rank, *kind) for kind in kinds]
        halves = [torch.empty(count // 2, dtype=dtype) for count, dtype in kinds]
        with dist._coalescing_manager(device=device, async_ops=is_async) as scattering:
            for half, kind in zip(halves, kinds, strict=True):
                dist.reduce_scatter_single(half, values(me.rank, *kind))
        with dist._coalescing_manager(device=device, async_ops=is_async) as summing:
            for tensor in tensors:
                dist.all_reduce(tensor)
        scattering.wait()
        summing.wait()
        for tensor, half, kind in zip(tensors, halves, kinds, strict=True):
            expect_equal(tensor, values(0, *kind) + values(1, *kind))
            expect_equal(half, tensor.tensor_split(2)[me.rank])


@job(3)
def test_sparse(me: Rank) -> None:
    for sparse_dim in (1, 2):
        dense = [values(rank, (5, 4)) * rank for rank in range(me.size)]  # Rank 0 has no entries.
        dist.all_reduce(tensor := dense[me.rank].to_sparse(sparse_dim))
        expect_equal(tensor.to_dense(), reduced("SUM", dense))
