"""How long the command itself takes."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path


def _seconds(*words: str, cache: Path | None = None, runs: int = 5) -> float:
    """The median of whole commands. Without `cache`, each starts with empty caches."""
    times = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as empty:
            inherited = {k: v for k, v in os.environ.items() if k not in ("POCL_CACHE_DIR", "CUDA_CACHE_PATH")}
            environment = inherited | {"ACLRUN_CACHE_DIR": str(cache or empty)}
            start = time.perf_counter()
            subprocess.run([sys.executable, "-m", "aclrun", *words], env=environment, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def _long_workload(folder: Path, operators: int) -> str:
    layer = ["{op: matmul, in: [_, w]}", "{op: add, in: [_, b]}", "{op: gelu}", "{op: mul, in: [_, x]}"]
    ops = ["{op: relu, in: x}", *(layer[at % len(layer)] for at in range(operators - 1))]
    tensors = {"x": {"shape": [64, 64]}, "w": {"shape": [64, 64]}, "b": {"shape": [64]}}
    path = folder / f"{operators}.yaml"
    path.write_text(f"tensors: {json.dumps(tensors)}\nops:\n" + "".join(f"  - {op}\n" for op in ops))
    return str(path)


def own_cost() -> Iterator[tuple[str, float, float]]:
    """What was timed, its seconds, and the goal."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        starter = str(folder / "workload.yaml")
        _seconds("init", starter, runs=1)
        yield "aclrun --help", _seconds("--help"), 0.3
        yield "check, one file", _seconds("check", starter), 0.8
        _seconds(starter, cache=folder / "cache", runs=1)
        yield "one kernel, caches warm", _seconds(starter, cache=folder / "cache"), 1.2
        yield "one kernel, caches cold", _seconds(starter, runs=3), 3.5
        thousand = _seconds("check", _long_workload(folder, 1000))
        yield "check, 1,000 operators", thousand, 2.0
        yield "check, 10,000 operators", _seconds("check", _long_workload(folder, 10_000), runs=3), 12 * thousand
