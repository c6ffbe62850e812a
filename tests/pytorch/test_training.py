"""Each kind of parallelism must train a model to the losses that one process reaches."""

from collections.abc import Callable

import pytest
import torch
import torch._dynamo  # Optimizers import it, and each rank would take seconds to.
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel

from ranks import Rank, job, run

STEPS = 6
Step = Callable[[torch.Tensor, torch.Tensor], float]  # Fills in the gradients, and gives the loss.


def new_model() -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Linear(8, 24), nn.Tanh(), nn.Linear(24, 8)), *(nn.Linear(8, 12), nn.Tanh(), nn.Linear(12, 5))
    )


def losses(model: nn.Module, step: Step) -> list[float]:
    generator = torch.Generator().manual_seed(1)
    inputs, targets = torch.randn(12, 8, generator=generator), torch.randn(12, 5, generator=generator)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.5)
    found = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        found.append(step(inputs, targets))
        optimizer.step()
    return found


def whole_batch(model: nn.Module) -> Step:
    def step(inputs: torch.Tensor, targets: torch.Tensor) -> float:
        (loss := mse_loss(model(inputs), targets)).backward()
        return float(loss.detach())

    return step


def own_share(model: nn.Module, me: Rank) -> Step:
    def step(inputs: torch.Tensor, targets: torch.Tensor) -> float:
        loss = torch.tensor(
            whole_batch(model)(inputs.chunk(me.size)[me.rank], targets.chunk(me.size)[me.rank])
        )
        dist.all_reduce(loss, dist.ReduceOp.AVG)
        return float(loss)

    return step


def expect_as_in_one_process(found: list[float]) -> None:
    model = new_model()
    due = losses(model, whole_batch(model))
    assert due[-1] < 0.9 * due[0]
    assert found == pytest.approx(due, rel=1e-5)


@job(3)
def test_ddp(me: Rank) -> None:
    model = new_model()
    if me.rank != 0:
        nn.init.zeros_(model[0].weight)  # Rank 0's replace them.
    model = DistributedDataParallel(model, bucket_cap_mb=0.0005)
    expect_as_in_one_process(losses(model, own_share(model, me)))


@job()
def test_ddp_with_a_hook_that_waits_in_its_callbacks(me: Rank) -> None:
    model = DistributedDataParallel(new_model())
    state = powerSGD_hook.PowerSGDState(None, matrix_approximation_rank=2, start_powerSGD_iter=2)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    found = losses(model, own_share(model, me))
    assert found[-1] < 0.9 * found[0]


@pytest.mark.parametrize("shape", [(3,), (2, 2)])
def test_fsdp2(shape: tuple[int, ...]) -> None:
    def body(me: Rank) -> None:
        mesh = init_device_mesh("cpu", shape, mesh_dim_names=("replicate", "shard")[-len(shape) :])
        model = new_model()
        for part in (model[0], model[3], model):
            fully_shard(part, mesh=mesh)
        expect_as_in_one_process(losses(model, own_share(model, me)))

    run(body, 3 if shape == (3,) else 4)


@job(3)
def test_tensor_parallelism(me: Rank) -> None:
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel(), "3": ColwiseParallel(), "5": RowwiseParallel()}
    model = parallelize_module(new_model(), init_device_mesh("cpu", (me.size,)), plan)
    expect_as_in_one_process(losses(model, whole_batch(model)))


@pytest.mark.parametrize("kind", [ScheduleGPipe, Schedule1F1B])
def test_pipeline(kind: type[ScheduleGPipe] | type[Schedule1F1B]) -> None:
    def body(me: Rank) -> None:
        model = new_model()[2 * me.rank : 2 * me.rank + 2]
        schedule = kind(PipelineStage(model, me.rank, me.size, torch.device("cpu")), 4, loss_fn=mse_loss)

        def step(inputs: torch.Tensor, targets: torch.Tensor) -> float:
            parts: list[torch.Tensor] = []
            schedule.step(*([inputs] if me.rank == 0 else []), target=targets, losses=parts)
            loss = torch.stack(parts).mean().detach() if parts else torch.zeros(())
            dist.broadcast(loss, me.size - 1)
            return float(loss)

        expect_as_in_one_process(losses(model, step))

    run(body, 3)
