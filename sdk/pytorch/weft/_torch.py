"""The entry point through which PyTorch finds the backend."""

import atexit
import importlib
import multiprocessing.util
import os
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from pathlib import Path
from types import ModuleType

import torch
import torch.distributed as dist

MEND = (
    "Build it again, in this environment: pip install --force-reinstall --no-deps --no-cache-dir SOURCE, "
    "where SOURCE is Weft's folder or git URL, not a wheel."
)


@cache
def _backend() -> ModuleType:
    # PyTorch's C++ interface changes with every release, so another one might load and then crash.
    built_for = Path(__file__).with_name("built_for.txt").read_text().strip()
    if built_for != str(torch.__version__):
        raise ImportError(
            f"Weft's backend was built for PyTorch {built_for}, but {torch.__version__} is installed. {MEND}"
        )
    try:
        module = importlib.import_module("weft._backend")
    except ImportError as error:
        raise ImportError(f"Weft's backend does not load with this PyTorch: {error}. {MEND}") from error
    atexit.register(module.settle)
    return module


def _find_backend(group: dist.ProcessGroup) -> "torch._C._distributed_c10d.Backend | None":
    backends = map(group._get_backend, group._device_types)
    return next((backend for backend in backends if backend.name() == "weft"), None)


def _leave_groups() -> None:
    if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread()):
        return  # Older Pythons join them later, and they may still make calls.
    _backend().settle()
    for group in dist.distributed_c10d._world.pg_map:
        if backend := _find_backend(group):
            backend.shutdown()


@cache
def _prepare_to_leave(_pid: int) -> None:
    """A process that multiprocessing forked ends with os._exit, which its peers would take for a death."""
    if multiprocessing.parent_process() is not None and multiprocessing.get_start_method() != "spawn":
        multiprocessing.util.Finalize(None, _leave_groups, exitpriority=-1)


def _share_id(
    store: dist.Store, rank: int, size: int, timeout: timedelta, obstacle: Callable[[], str | None]
) -> bytes:
    """Each rank has a key of its own and deletes it, since a later group may get the same name and store."""
    if rank == 0:
        unique_id: bytes = _backend().fresh_id()
        for other in range(1, size):
            store.set(f"weft/id/{other}", unique_id)
        return unique_id
    key = f"weft/id/{rank}"
    began = time.monotonic()
    while not store.check([key]):  # The store's own wait does not hear Ctrl-C.
        if cause := obstacle():
            raise dist.DistBackendError(f"weft:init: {cause}")
        waited = time.monotonic() - began
        if 0 < timeout.total_seconds() < waited:
            raise dist.DistBackendError(f"weft:init: Timed out waiting {timeout} for rank 0 of the group")
        time.sleep(min(0.001 + waited / 10, 0.5))
    unique_id = store.get(key)
    store.delete_key(key)
    return unique_id


def _create(group: "dist.distributed_c10d._DistributedBackendOptions", _options: object) -> object:
    """The options are another backend's, as in "cpu:weft,cuda:nccl"."""
    if group.enable_reconfigure:
        raise NotImplementedError("Weft's backend cannot reconfigure a group; use shrink_group")
    _prepare_to_leave(os.getpid())
    rank, size, timeout = group.group_rank, group.group_size, group.timeout
    members = group.global_ranks_in_group
    world = _find_backend(dist.group.WORLD) if dist.is_initialized() else None
    return _backend().join(
        _share_id(group.store, rank, size, timeout, lambda: _backend().lost_members(world, members)),
        rank,
        size,
        group.group_id,
        members,
        timeout // timedelta(milliseconds=1),
        world,
    )


def _leave_flight_recorder_to_request(name: str) -> None:
    """Later releases of PyTorch attach it to every backend, and it doubles the time of a small call."""
    if not any(map(os.environ.get, ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"))):
        getattr(dist.distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", set[str]()).add(name)


def register(name: str = "weft") -> None:
    _backend()
    _leave_flight_recorder_to_request(name)
    devices = ["cpu", "cuda"] if torch.backends.cuda.is_built() else ["cpu"]
    dist.Backend.register_backend(name, _create, extended_api=True, devices=devices)
