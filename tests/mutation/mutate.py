"""Mutates the life cycle, config copying, unique id and call checking, and sees whether tests notice.

It succeeds if at least 97% of the mutants die and tests/mutation/equivalent.txt argues for each survivor.
Verdicts are kept until a source changes, so a run that was cut short goes on where it was.
"""

import argparse
import array
import contextlib
import doctest
import hashlib
import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weave import HERE, Mutant, Source

ROOT = HERE.parent.parent
WORK = ROOT / "build/mutate"
TREE = WORK / "tree"
BUILD = TREE / "build/mutants"
FILES = [
    "core/api/life_cycle.cc",
    "core/comm/communicator.cc",
    "core/comm/config.cc",
    "core/bootstrap/job_id.cc",
    "core/host/call_check.cc",
    "core/comm/audit.cc",
]
# These pass calls and messages on to other parts, which have their own tests.
NOT_LIFE_CYCLE = {
    f"Communicator::{name}"
    for name in ("on_message", "on_tick", "gpu_engine", "planner", "forgo", "add_region", "remove_region")
}
LEAST_SHARE = 0.97
LONGEST_SECONDS = 120  # Of a test.
CORES = len(os.sched_getaffinity(0))
# A mutant may dial or signal anything. The shell stays, as process 1, to reap orphans.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
ISOLATED += ["bash", "-c", 'ip link set lo up && "$@"; exit', "-"]


@dataclass
class Test:
    name: str  # DEVICE PROGRAM TEST
    seconds: float = 0
    probes: frozenset[int] = frozenset()

    def passes(self, limit: float, settings: dict[str, str], descriptors: tuple[int, ...] = ()) -> bool:
        device, program, test = self.name.split()
        with subprocess.Popen(
            [path_of(program), f"--gtest_filter={test}", "--gtest_break_on_failure"],
            env={**os.environ, "TEST_DEVICE": device, "TMPDIR": str(WORK), **settings},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,
        ) as process:
            try:
                return process.wait(limit) == 0
            except subprocess.TimeoutExpired:
                return False
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def trace(self) -> None:
        with tempfile.TemporaryFile("a+b") as trace:
            began = time.monotonic()
            if not self.passes(LONGEST_SECONDS, {"MUTANT_TRACE": str(trace.fileno())}, (trace.fileno(),)):
                raise SystemExit(f"{self.name} fails without any mutant")
            self.seconds = time.monotonic() - began
            trace.seek(0)
            self.probes = frozenset(array.array("i", trace.read()))

    def kills(self, mutant: Mutant) -> bool:
        """It must fail twice and pass without the mutant in between, so a busy machine kills nothing."""
        limit, mutated = 2 * self.seconds + 1, {"MUTANT": str(mutant.number)}
        while not self.passes(limit, mutated):
            if self.passes(limit, {}):
                return not self.passes(2 * limit, mutated)
            limit *= 2
            if limit > LONGEST_SECONDS:
                raise SystemExit(f"{self.name} fails without any mutant")
        return False


class Memory:
    """What earlier runs found out, each with a digest of what it depends on."""

    def __init__(self) -> None:
        self.path = WORK / "memory.json"
        self.facts: dict[str, list[Any]] = json.loads(self.path.read_text()) if self.path.exists() else {}

    def recall(self, topic: str, digest: str | None) -> Any:
        known, fact = self.facts.get(topic, (None, None))
        return fact if digest in (None, known) else None

    def keep(self, topic: str, digest: str, fact: Any) -> None:
        self.facts[topic] = [digest, fact]

    def save(self) -> None:
        self.path.write_text(json.dumps(dict(self.facts)))


def say(text: str) -> None:
    print(f"==> {text}", file=sys.stderr, flush=True)


def path_of(program: str) -> Path:
    return BUILD / "tests" / program / f"{program}_test"


def digest_of(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()


def write_if_changed(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def copy_tree() -> None:
    for top in ROOT.iterdir():
        if top.name == "build" or top.name.startswith("."):
            continue
        for path in filter(Path.is_file, [top, *top.rglob("*")]):
            name = path.relative_to(ROOT)
            if str(name) not in FILES or not (TREE / name).exists():
                write_if_changed(TREE / name, path.read_bytes())


def compiler_of_the_library() -> list[str]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    words = shlex.split(next(entry["command"] for entry in entries if "/weft.dir/" in entry["command"]))
    return words[: words.index("-o")]


def weave(path: str, memory: Memory) -> list[Mutant]:
    source = Source(ROOT, path, base=100_000 * FILES.index(path), left_out=NOT_LIFE_CYCLE)
    digest = digest_of(source.text().encode())
    if (compilable := memory.recall(path, digest)) is None:
        source.drop_what_does_not_compile(compiler_of_the_library())
    else:
        source.mutants = [mutant for mutant in source.mutants if mutant.number in compilable]
    memory.keep(path, digest, [mutant.number for mutant in source.mutants])
    write_if_changed(TREE / path, source.text().encode())
    return source.mutants


def entries_of(file: str) -> list[str]:
    """Its paragraphs, without comments."""
    lines = [line for line in (HERE / file).read_text().splitlines() if not line.startswith("#")]
    return [entry.strip() for entry in "\n".join(lines).split("\n\n") if entry.strip()]


def build(memory: Memory) -> tuple[list[Mutant], list[Test]]:
    say("Building the library with all its mutants")
    copy_tree()
    if not (BUILD / "compile_commands.json").exists():
        options = ["-DCMAKE_BUILD_TYPE=None", "-DWEFT_GPU_MODULES=OFF", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        subprocess.run(["cmake", "-S", TREE, "-B", BUILD, "--log-level=WARNING", *options], check=True)
    mutants = [mutant for path in FILES for mutant in weave(path, memory)]
    memory.save()
    wishes = [entry.split() for entry in entries_of("tests.txt")]
    targets = sorted({f"{program}_test" for _, program, *_ in wishes})
    subprocess.run(["cmake", "--build", BUILD, "--parallel", str(CORES), "--target", *targets], check=True)
    return mutants, [test for device, program, *filters in wishes for test in find(device, program, filters)]


def find(device: str, program: str, filters: list[str]) -> list[Test]:
    command = [str(path_of(program)), "--gtest_list_tests", f"--gtest_filter={':'.join(filters)}"]
    listing = subprocess.check_output(command, text=True, env={**os.environ, "TEST_DEVICE": device})
    tests, suite = [], ""
    for line in listing.splitlines():
        if line.startswith(" "):
            tests.append(Test(f"{device} {program} {suite}{line.split()[0]}"))
        else:
            suite = line.split()[0]
    return tests


class Trial:
    def __init__(self, memory: Memory, mutants: list[Mutant], tests: list[Test]) -> None:
        self.memory = memory
        self.tests = tests
        programs = sorted({path_of(test.name.split()[1]) for test in tests})
        inputs = [BUILD / "lib/libweft.so", HERE / "tests.txt", *programs]
        self.digest = digest_of(*map(Path.read_bytes, inputs))
        self.kills = Counter((mutant.function, memory.recall(mutant.key, None)) for mutant in mutants)

    def trace(self, test: Test) -> None:
        if known := self.memory.recall(test.name, self.digest):
            test.seconds, test.probes = known[0], frozenset(known[1])
        else:
            test.trace()
            self.memory.keep(test.name, self.digest, [test.seconds, sorted(test.probes)])

    def judge(self, mutant: Mutant) -> None:
        """Remembers the killer's name, or an empty one."""
        earlier = self.memory.recall(mutant.key, None)

        def price(test: Test) -> tuple[bool, float]:
            return test.name != earlier, test.seconds / (1 + 4 * self.kills[mutant.function, test.name])

        reaching = sorted((test for test in self.tests if mutant.probe in test.probes), key=price)
        killer = next((test.name for test in reaching if test.kills(mutant)), "")
        self.kills[mutant.function, killer] += 1
        self.memory.keep(mutant.key, self.digest, killer)


def report(mutants: list[Mutant], killers: dict[str, str | None], files: list[str]) -> bool:
    arguments = {
        "\n".join(lines[:3]): lines[3:] for lines in map(str.splitlines, entries_of("equivalent.txt"))
    }
    survivors = [mutant.key for mutant in mutants if killers[mutant.key] == ""]
    unargued = [key for key in survivors if not arguments.get(key)]
    stale = [key for key in arguments if key.split(":")[0] in files and killers.get(key, "gone")]
    for heading, keys in (("Survivors with no argument", unargued), ("Arguments for no survivor", stale)):
        if keys:
            print(f"# {heading}", *keys, sep="\n\n", end="\n\n")
    for path in [*files, ""]:
        verdicts = [killers[mutant.key] for mutant in mutants if mutant.key.startswith(path)]
        dead = sum(map(bool, verdicts))
        print(f"{dead:4} of {len(verdicts):4} die, {dead / len(verdicts):6.1%}  {path or 'in all'}")
    if untried := verdicts.count(None):
        print(f"{untried} are still to be tried")
    return not (unargued or stale or untried) and (files != FILES or dead >= LEAST_SHARE * len(mutants))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev mutate", description=__doc__, allow_abbrev=False)
    parser.add_argument("files", nargs="*", metavar="FILE", help=f"some of {', '.join(FILES)}")
    parser.add_argument("--survivors", action="store_true", help="trust the kills of earlier builds")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="begin no mutant after that")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for file in set(arguments.files) - set(FILES):
        parser.error(f"{file} is not among {', '.join(FILES)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if not arguments.isolated:
        os.execvp(ISOLATED[0], [*ISOLATED, sys.executable, *sys.argv, "--isolated"])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    deadline = time.monotonic() + 60 * arguments.minutes
    files = [path for path in FILES if path in (arguments.files or FILES)]
    if doctest.testmod(sys.modules[Source.__module__]).failed:
        raise SystemExit("the rules do not make the mutants that they should")
    memory = Memory()
    mutants, tests = build(memory)
    trial = Trial(memory, mutants, tests)
    mutants = [mutant for mutant in mutants if mutant.key.startswith(tuple(files))]

    def killer_of(mutant: Mutant) -> str | None:
        earlier: str | None = memory.recall(mutant.key, None)
        return earlier if earlier and arguments.survivors else memory.recall(mutant.key, trial.digest)

    def judge_in_time(mutant: Mutant) -> None:
        if time.monotonic() < deadline and killer_of(mutant) is None:
            trial.judge(mutant)

    pool = ThreadPoolExecutor(3 * CORES)  # Tests mostly wait.
    try:
        say(f"Finding out what each of {len(tests)} tests reaches")
        list(pool.map(trial.trace, tests))
        say(f"Trying {len(mutants)} mutants")
        list(pool.map(judge_in_time, mutants))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        memory.save()
    say(f"That took {sum(os.times()[:4]):.0f} s of processor time, not counting ranks that were killed")
    return 0 if report(mutants, {mutant.key: killer_of(mutant) for mutant in mutants}, files) else 1


if __name__ == "__main__":
    sys.exit(main())
