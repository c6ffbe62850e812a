"""Runs the distributed tests that ship with PyTorch on Gloo and on Weft, and compares the outcomes.

Some run only for a backend named gloo, so Weft takes them a second time under that name.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

RANKS = 3
ANY_SOURCE = "Weft cannot receive from any source"
LEFT = {
    "test_send_recv_any_source": ANY_SOURCE,
    "test_send_recv_any_source_autograd_profiler": ANY_SOURCE,
    "test_send_recv_any_source_torch_profiler": ANY_SOURCE,
    "test_ddp_logging_data_cpu": "It expects the name of a built-in backend in DDP's log",
}


def run_suite(backend: str, name: str, wanted: list[str]) -> dict[str, str]:
    os.environ.update(BACKEND=name, WORLD_SIZE=str(RANKS), INIT_METHOD="file://", CUDA_VISIBLE_DEVICES="")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    import torch._dynamo  # noqa: F401  Once, and not in every rank.
    from torch.testing._internal.common_distributed import DistTestCases

    if backend == "weft":
        from weft._torch import register

        register(name)
        for feature in ("ddp", "subgroup", "plugin"):
            DistTestCases.backend_feature[feature].add(name)
    from torch.testing._internal.distributed import distributed_test as shipped

    for profiled in (shipped.PROFILING_SUPPORTED_BACKENDS, shipped.SEND_RECV_PROFILING_SUPPORTED_BACKENDS):
        profiled[:] = [backend]  # The tests look for events that begin with the name in use.

    class Suite(shipped.TestDistBackend, shipped.DistributedTest._DistTestBase):
        def setUp(self) -> None:
            super().setUp()
            self._start_processes(multiprocessing.get_context("fork").Process)

    outcomes = {}
    for test in wanted or unittest.defaultTestLoader.getTestCaseNames(Suite):
        Suite(test).run(result := unittest.TestResult())
        faults = "".join(text for _, text in result.errors + result.failures)
        outcomes[test] = faults or ("skipped" if result.skipped else "passed")
    return outcomes


def outcomes_of(backend: str, name: str, wanted: list[str]) -> dict[str, str]:
    """In a process of its own, since the suite reads the backend's name when it is imported."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "outcomes.json")
        command = [sys.executable, __file__, backend, name, str(results), *wanted]
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if ran.returncode != 0:
            sys.exit(ran.stderr)
        outcomes: dict[str, str] = json.loads(results.read_text())
    print(f"{backend}, named {name}: {list(outcomes.values()).count('passed')} passed", flush=True)
    return outcomes


def compare() -> int:
    due = [test for test, outcome in outcomes_of("gloo", "gloo", []).items() if outcome == "passed"]
    got = outcomes_of("weft", "weft", due)
    if skipped := [test for test in due if got[test] == "skipped"]:
        got |= outcomes_of("weft", "gloo", skipped)
    missed = [test for test in due if got[test] != "passed"]
    for test in missed:
        print(f"{test}: {LEFT.get(test) or got[test]}")
    print(f"Weft passes {len(due) - len(missed)} of the {len(due)} tests that Gloo passes")
    return 0 if due and set(missed) <= set(LEFT) else 1


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(compare())
    Path(sys.argv[3]).write_text(json.dumps(run_suite(sys.argv[1], sys.argv[2], sys.argv[4:])))
