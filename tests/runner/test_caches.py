"""Caches of built kernels that are shared, damaged or read-only."""

import shutil

import pytest

from aclrun.runner import binaries
from aclrun.runner.context import Context
from aclrun.runner.discovery import select
from tests.support.devices import other_than_pocl_5
from tests.support.front_end import in_empty_folder, write  # noqa: F401
from tests.support.suites import PASSING, command, finish, script, start

pytestmark = pytest.mark.device
COMPILE = "import aclrun; assert aclrun.compile('w.yaml')(x=[-1, 2, 3, 4])['out'].tolist() == [0, 2, 3, 4]"
USES = {
    "run": lambda **variables: command("w.yaml", **variables),
    "devices": lambda **variables: command("devices", **variables),
    "export": lambda **variables: command("export", "w.yaml", "-o", "c", **variables),
    "replay": lambda **variables: command("fuzz", "--replay", "w.yaml", **variables),
    "compile": lambda **variables: script(COMPILE, **variables),
}


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """By two runs at once."""
    folder = tmp_path_factory.mktemp("filled")
    write(PASSING, folder / "w.yaml")
    runs = [start("w.yaml", cwd=folder, ACLRUN_CACHE_DIR=folder / "cache") for _ in range(2)]
    assert [finish(run)[0] for run in runs] == [0, 0]
    return folder / "cache"


def damaged(filled, cache, pattern):
    shutil.copytree(filled, cache)
    cut = [path for path in cache.rglob(pattern) if path.is_file() and path.stat().st_size > 100]
    assert cut
    for path in cut:
        path.write_bytes(path.read_bytes()[:100])
    return cut


@pytest.mark.parametrize(
    ("use", "pattern"),
    [
        ("run", "*"),
        ("run", "run_relu.so"),
        ("devices", "*"),
        ("export", "*.bc"),
        ("replay", "*.so"),
        ("compile", "run_relu.so"),
    ],
)
def test_a_damaged_cache_is_repaired(filled, tmp_path, use, pattern):
    write(PASSING)
    cut = damaged(filled, tmp_path / "cache", pattern)
    records = write('{"version": 1, "records": []}', "cache/tuning.json")
    status, output = USES[use](ACLRUN_CACHE_DIR=tmp_path / "cache")
    assert status == 0, output
    assert use != "run" or "the cache of built kernels is damaged" in output
    assert not any(path.exists() and path.stat().st_size == 100 for path in cut)
    assert records.exists()


def test_a_damaged_cache_of_the_users_own_is_left_alone(filled, tmp_path):
    write(PASSING)
    cut = damaged(filled / "pocl", tmp_path / "theirs", "run_relu.so")
    for use, expected in (("run", 0), ("export", 1)):
        status, output = USES[use](POCL_CACHE_DIR=tmp_path / "theirs")
        assert (status, "delete the folder that POCL_CACHE_DIR" in output) == (expected, True), output
    assert all(path.exists() for path in cut)


def test_a_cache_that_cannot_be_written_is_survived():
    # Permissions would not stop root.
    assert command(write(PASSING), ACLRUN_CACHE_DIR="w.yaml/cache")[0] == 0


@pytest.mark.parametrize("damage", [lambda whole: whole[:100], lambda whole: b"", lambda whole: whole[:-1] + b"\xa5"])
def test_a_driver_without_a_cache_gets_ours(tmp_path, monkeypatch, damage):
    handle = other_than_pocl_5(select("cpu")).handle
    monkeypatch.setattr(binaries, "is_wanted", lambda _: True)
    monkeypatch.setattr(binaries, "build_folder", lambda: tmp_path)
    compiled, real = [], Context.from_source
    monkeypatch.setattr(Context, "from_source", lambda *given: compiled.append(1) or real(*given))

    def builds_so_far():
        program = Context(handle).build("__kernel void one(__global int *x) { *x = 1; }")
        assert [kernel.function_name for kernel in program.all_kernels()] == ["one"]
        return len(compiled)

    assert [builds_so_far(), builds_so_far()] == [1, 1]
    entry = max((tmp_path / "binaries").iterdir(), key=lambda path: path.stat().st_mtime_ns)
    entry.write_bytes(damage(entry.read_bytes()))
    assert [builds_so_far(), builds_so_far()] == [2, 2]
