"""Tensor files that are sharded, on the hub, left as pointers, or shared by many tensors."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors
from safetensors.numpy import save_file

import aclrun
from aclrun.case import check_case
from aclrun.core.results import Status
from aclrun.suite.collection import collect
from aclrun.suite.job import Job
from aclrun.suite.shipping import pack
from aclrun.workload.cases import Overrides
from tests.support.front_end import cases, in_empty_folder, problems, write  # noqa: F401

INDEX = "model.safetensors.index.json"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 90868376\n"


def save_shards(folder, start=0):
    shards = {key: f"model-{number}.safetensors" for number, key in enumerate(("a", "b.weight", "unused"))}
    write(json.dumps({"metadata": {}, "weight_map": shards}), f"{folder}/{INDEX}")
    for value, (key, shard) in enumerate(shards.items(), start):
        save_file({key: np.full(2, value, "f4")}, f"{folder}/{shard}")


def adding(file, more=""):
    tensors = f"{{a: {{file: '{file}'{more}}}, b: {{file: '{file}', key: b.weight{more}}}}}"
    return f"tensors: {tensors}\nops: [{{op: add, in: [a, b]}}]\n"


def loaded(case):
    assert case.problems == ()
    return [given.data().tolist() for given in case.inputs.values()]


def test_an_index_leads_to_each_tensors_shard_and_to_no_other():
    save_shards("weights")
    (case,) = cases(adding(f"weights/{INDEX}"))
    assert loaded(case) == [[0, 0], [1, 1]]
    assert {path.name for path in case.place.source.files.values()} == {
        INDEX,
        "model-0.safetensors",
        "model-1.safetensors",
    }


def test_shards_travel_to_a_worker_also_from_the_command_line(tmp_path_factory):
    # The two indexes have one name, from the workload's folder and from the working directory.
    save_shards("suite/weights")
    save_shards("weights", start=10)
    write(adding(f"weights/{INDEX}"), "suite/w.yaml")
    (entry,) = collect(["suite"], Overrides(inputs={"b": f"weights/{INDEX}"}))
    parcel, paths = pack(Job(entry, True, 1, None, False, None, 1.2), entry)
    contents = {label: path.read_bytes() for label, path in paths.items()}
    shutil.rmtree("suite")
    shutil.rmtree("weights")
    assert loaded(parcel.unpacked(tmp_path_factory.mktemp("worker"), contents).entry.case()) == [[0, 0], [11, 11]]


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("{", f"cannot read {INDEX}: Expecting"),
        ("[]", "it has no weight_map"),
        ('{"weight_map": {"a": 1}}', "the shard of 'a' is 1, which is no .safetensors file"),
        (f'{{"weight_map": {{"a": "{INDEX}"}}}}', "which is no .safetensors file"),
        ('{"weight_map": {"a": "lost.safetensors"}}', "cannot read lost.safetensors: No such file"),
        ('{"weight_map": {"a": "model-2.safetensors"}}', "model-2.safetensors has no array 'a'"),
        ('{"weight_map": {"c": "c.safetensors", "d": "c.safetensors"}}', f"{INDEX} needs a key"),
    ],
)
def test_a_bad_index(index, message):
    save_shards(".")
    write(index, INDEX)
    problem = problems(adding(INDEX))[0]
    assert (problem.code, message in problem.message) == ("data", True), problem.message


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.safetensors", "model-0.safetensors"])
def test_a_git_lfs_pointer_is_named_as_one(name):
    save_shards(".")
    write(POINTER, name)
    message = problems(adding(INDEX if name.startswith("model") else name))[0].message
    assert message.startswith(f"cannot read {name}: it is a Git LFS pointer")


@pytest.fixture
def opens(monkeypatch):
    """Files of 50 arrays, and the paths that are opened from then on."""
    arrays = {f"t{number}": np.full(1, number, "i4") for number in range(50)}
    np.savez("a.npz", **arrays)
    save_file(arrays, "a.safetensors")
    opened = []
    for module, name in ((zipfile, "ZipFile"), (safetensors, "safe_open")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda path, real=real, **more: opened.append(path) or real(path, **more))
    return opened


@pytest.mark.parametrize("file", ["a.npz", "a.safetensors"])
def test_many_tensors_open_their_file_once(opens, file):
    tensors = {f"t{number}": {"file": file} for number in range(50)}
    expect = {"values": {"out": {"file": file, "key": "t3"}}}
    (case,) = cases(json.dumps({"tensors": tensors, "ops": [{"op": "add", "in": ["t1", "t2"]}], "expect": expect}))
    assert check_case(case).result.status is Status.PASSED
    assert loaded(case) == [[number] for number in range(50)]
    assert opens == [Path(file)]


def test_a_sketch_opens_a_file_once_until_it_changes(opens):
    sketch = aclrun.Sketch()
    assert {sketch.tensor(f"t{number}", file="a.safetensors").shape for number in range(50)} == {(1,)}
    save_file({"new": np.ones(3, "f4")}, "a.safetensors")
    assert (sketch.tensor("new", file="a.safetensors").shape, len(opens)) == ((3,), 2)


@pytest.fixture
def hub(monkeypatch):
    """The requests made, each of which is answered from the folder `hub`."""
    client, asked = pytest.importorskip("huggingface_hub", "1.14"), []

    def download(repo_id, filename, *, repo_type, revision):
        asked.append((repo_type, repo_id, revision, filename))
        return f"hub/{filename}"

    monkeypatch.setattr(client, "hf_hub_download", download)
    save_shards("hub/folder")
    return asked


@pytest.mark.parametrize(
    ("repository", "meaning"),
    [
        ("owner/repo", ("model", "owner/repo", None)),
        ("owner/repo@v1.0", ("model", "owner/repo", "v1.0")),
        ("owner/repo@refs/pr/3", ("model", "owner/repo", "refs/pr/3")),
        ("datasets/owner/repo", ("dataset", "owner/repo", None)),
        ("datasets/owner/repo@feature%2Fx", ("dataset", "owner/repo", "feature/x")),
    ],
)
def test_hub_files_are_fetched_once_each_when_their_data_is_needed(hub, repository, meaning):
    (case,) = cases(adding(f"hf://{repository}/folder/{INDEX}", ", shape: [2], dtype: f32"))
    assert hub == []
    assert loaded(case) == [[0, 0], [1, 1]]
    assert hub == [(*meaning, f"folder/{name}") for name in (INDEX, "model-0.safetensors", "model-1.safetensors")]


@pytest.mark.parametrize("address", ["hf://a.npy", "hf://owner/a.npy", "hf://buckets/owner/bucket/a.npy"])
def test_an_address_that_names_no_file_of_a_repository(hub, address):
    assert problems(adding(address))[0].message.startswith(f"cannot read {address}: ")
    assert hub == []
