"""aclrun as a regression suite: the time and memory of many cases, and how far a baseline can be trusted."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

Finding = tuple[str, str, str, bool]
"""What was measured, the figure, the target, and whether it was met."""

_ROUNDS = 10
_DENSE = """\
tensors: {x: {shape: [$M, $K]}, w: {shape: [$K, $N], const: true}, b: {shape: [$N], const: true}}
ops: [{op: matmul, in: [x, w]}, {op: add, in: [_, b]}, {op: gelu}]
"""
_CHAIN = """\
tensors: {a: {shape: [$M, $N]}, b: {shape: [$N]}}
ops: [{op: mul, in: [a, b]}, {op: sigmoid}, {op: sub, in: [_, a]}]
"""


def _start(folder: Path, *words: str) -> psutil.Popen:
    return psutil.Popen([sys.executable, "-m", "aclrun", *words], cwd=folder, stdout=subprocess.DEVNULL)


def _require_pass(process: psutil.Popen) -> None:
    if status := process.wait():
        raise SystemExit(f"aclrun ended with status {status}")


def _write_small_cases(folder: Path, copies: int) -> None:
    """200 files, each with a kernel of its own. Further copies have other data."""
    folder.mkdir()
    for copy in range(copies):
        for number in range(200):
            sizes = f"seed: {copy}\nparams: {{M: {9 + number // 2}, K: 48, N: 64}}\n"
            (folder / f"{copy}_{number}.yaml").write_text(sizes + (_DENSE if number % 2 else _CHAIN))


def _peak_megabytes(folder: Path) -> float:
    """Of the command and its workers together, with shared pages counted once."""
    process, peak = _start(folder, "."), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(recursive=True))))
        time.sleep(0.2)
    _require_pass(process)
    return peak / 1e6


def many_cases() -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as name:
        few = Path(name, "few")
        _write_small_cases(few, 1)
        _require_pass(_start(few, "."))
        start = time.perf_counter()
        _require_pass(_start(few, "."))
        seconds = time.perf_counter() - start
        yield "200 small cases, caches warm", f"{seconds:.1f} s", "15 s", seconds < 15


def memory() -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as name:
        few, many = Path(name, "few"), Path(name, "many")
        _write_small_cases(few, 1)
        _write_small_cases(many, 10)
        _require_pass(_start(few, "."))
        less, more = _peak_megabytes(few), _peak_megabytes(many)
        figure = f"{more:.0f} MB, {less:.0f} MB: {more / less:.2f}"
        yield "peak host memory of 2,000 cases, and of 200", figure, "1.5", more <= 1.5 * less


def _failed(folder: Path, *words: str) -> set[str]:
    _start(folder, ".", "--baseline", "baseline.json", "--json", "report.json", *words).wait()
    cases = json.loads((folder / "report.json").read_text())["cases"]
    return {case["id"] for case in cases if case["status"] != "passed"}


def baselines() -> Iterator[Finding]:
    """Each round records a baseline of its own. Twice the rows make one kernel twice as slow, under the same id."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "target.yaml").write_text("params: {ROWS: 128, K: 384, N: 1536}\n" + _DENSE.replace("$M", "$ROWS"))
        (folder / "dense.yaml").write_text("params: {K: 256, N: 256}\nsweep: {M: [1, 17, 64, 512]}\n" + _DENSE)
        (folder / "chain.yaml").write_text("params: {N: 1024}\nsweep: {M: [1, 16, 256, 2048]}\n" + _CHAIN)
        twice = ("--set", "ROWS=256")
        _require_pass(_start(folder, ".", *twice))
        passed = caught = 0
        for _ in range(_ROUNDS):
            _require_pass(_start(folder, ".", "--json", "baseline.json"))
            passed += not _failed(folder)
            caught += "target.yaml" in _failed(folder, *twice)
        goal = f"{_ROUNDS} of {_ROUNDS}"
        yield "an unchanged suite of 9 cases passes", f"{passed} of {_ROUNDS}", goal, passed == _ROUNDS
        yield "a kernel twice as slow fails", f"{caught} of {_ROUNDS}", goal, caught == _ROUNDS


REGRESSION_TARGETS = {"suite": many_cases, "memory": memory, "baseline": baselines}
