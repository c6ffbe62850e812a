"""Weaves all of a file's mutants into one source, in which each is switched on at run time.

universalmutator makes the mutants. A function gets a copy of its body for each, and the original body gets
probes that tell which tests reach which statement.
"""

import contextlib
import io
import re
import subprocess
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

from universalmutator.mutator import mutants_regexp  # type: ignore[import-untyped,import-not-found,unused-ignore]

HERE = Path(__file__).resolve().parent
STRING = r'"(?:\\.|[^"\\\n])*"'
ONE_STATEMENT_TO_A_LINE = """{BasedOnStyle: Google, ColumnLimit: 10000, SortIncludes: Never,
    DerivePointerAlignment: false, AlwaysBreakBeforeMultilineStrings: false,
    AllowShortFunctionsOnASingleLine: None, AllowShortLambdasOnASingleLine: None,
    AllowShortIfStatementsOnASingleLine: Never, AllowShortLoopsOnASingleLine: false,
    BreakBeforeBraces: Custom, BraceWrapping: {AfterFunction: true}}"""


@dataclass(frozen=True)
class Mutant:
    number: int
    key: str  # Its file and function, and its line before and after. Edits elsewhere leave it alone.
    function: str
    line: int
    text: str
    probe: int


@dataclass(frozen=True)
class Function:
    name: str
    body: range  # Of lines, with the braces.


def normalized(source: str) -> list[str]:
    source = re.sub(rf"({STRING})|//.*|/\*.*?\*/", r"\1", source)
    source = re.sub(r'"\s*\n\s*"', "", source)
    command = ["clang-format", f"--style={ONE_STATEMENT_TO_A_LINE}"]
    formatted = subprocess.run(command, input=source, text=True, capture_output=True, check=True).stdout
    return [line for line in formatted.splitlines() if line.strip()]


def functions_in(lines: list[str]) -> Iterator[Function]:
    end = 0
    for start, line in enumerate(lines):
        if start < end or line.strip() not in ("{", "try {"):
            continue
        end = lines.index(line[: len(line) - len(line.lstrip())] + "}", start) + 1
        name = re.search(r"([\w:~]+(?:\(\))?)\(", lines[start - 1])
        if name and "constexpr" not in lines[start - 1]:
            yield Function(name[1], range(start, end))


class Source:
    """One file. Its mutants and probes are numbered from `base`."""

    def __init__(self, root: Path, path: str, base: int, left_out: Container[str]) -> None:
        self.path = path
        self.base = base
        self.lines = normalized((root / path).read_text())
        self.functions = [one for one in functions_in(self.lines) if one.name not in left_out]
        self.mutants: list[Mutant] = []
        for function in self.functions:
            self.mutate(function)

    def mutate(self, function: Function) -> None:
        repeats: Counter[str] = Counter()
        for line in function.body[1:]:
            original = self.lines[line].strip()
            repeats[original] += 1
            place = f"{self.path}: {function.name}" + (f" ({repeats[original]})" * (repeats[original] > 1))
            probed = line if self.probe_before(line) else function.body.start
            for text in variants_of(self.lines[line]):
                key = f"{place}\n- {original}\n+ {text.strip()}"
                number = self.base + len(self.mutants)
                self.mutants.append(Mutant(number, key, function.name, line, text, self.base + probed))

    def probe_before(self, line: int) -> str:
        before, text = self.lines[line - 1].strip(), self.lines[line].strip()
        reach = f"weft::mutation::reach<{self.base + line}>()"
        if re.match(r"[}.]|else\b|case\b|default\b", text) or not text.endswith((";", "{", ")")):
            return ""
        if before.endswith((";", "{", "}")):
            return f"{reach};"
        return f"if ({reach}) {{}} else" if re.match(r"(if|for|while|else)\b", before) else ""

    def weave(self) -> list[tuple[str, Mutant | None]]:
        """The lines of the woven source, each with the mutant that it belongs to."""
        woven: list[tuple[str, Mutant | None]] = [
            ("#pragma GCC system_header", None),  # Mutants are full of things to warn of.
            (f'#include "{HERE / "switch.h"}"', None),
        ]
        done = 0
        for function in self.functions:
            body = function.body
            woven += [(text, None) for text in [*self.lines[done : body.start], "{"]]
            for mutant in self.mutants:
                if mutant.line in body:
                    copy = [mutant.text if line == mutant.line else self.lines[line] for line in body]
                    guard = f"if (weft::mutation::is_on({mutant.number}))"
                    woven += [(text, mutant) for text in [guard, *copy, "else"]]
            woven.append((f"if (weft::mutation::reach<{self.base + body.start}>()) {{}} else", None))
            woven.append((self.lines[body.start], None))
            woven += [(f"{self.probe_before(line)} {self.lines[line]}", None) for line in body[1:]]
            woven.append(("}", None))
            done = body.stop
        return woven + [(text, None) for text in self.lines[done:]]

    def text(self) -> str:
        return "".join(f"{text}\n" for text, _ in self.weave())

    def drop_what_does_not_compile(self, compiler: list[str]) -> None:
        while True:
            command = [*compiler, "-w", "-fsyntax-only", "-xc++", "-"]
            outcome = subprocess.run(command, input=self.text(), text=True, capture_output=True)
            if outcome.returncode == 0:
                return
            woven = self.weave()
            blamed = {woven[int(line) - 1][1] for line in re.findall(r"(?m)^<stdin>:(\d+):", outcome.stderr)}
            if not blamed - {None}:
                raise SystemExit(f"cannot weave {self.path}:\n{outcome.stderr}")
            self.mutants = [mutant for mutant in self.mutants if mutant not in blamed]


def variants_of(line: str) -> list[str]:
    """
    >>> variants_of('return a == b && c("1 + 1");')
    ['return a != b && c("1 + 1");', 'return a == b || c("1 + 1");']
    """
    strings = re.findall(STRING, line)
    masked = re.sub(STRING, '""', line)
    with contextlib.redirect_stdout(io.StringIO()):
        found = mutants_regexp([masked + "\n"], [str(HERE / "operators.rules")], ignorePatterns=[])

    def unmasked(text: str) -> str:
        left = iter(strings)
        return re.sub('""', lambda _: next(left), text.rstrip("\n"))

    return [unmasked(mutant[1]) for mutant in found]
