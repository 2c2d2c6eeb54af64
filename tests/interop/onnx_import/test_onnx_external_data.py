"""Weights in other files than the model's, also behind links."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from aclrun.core.errors import UsageError
from aclrun.interop.onnx_import.reading import load
from tests.support.onnx_models import model

WEIGHTS = np.arange(6, dtype="f4").reshape(2, 3)


def write(path, **entries):
    made = model("(float[1,2] x) => (float[1,3] y)", "y = MatMul(x, w)", w=WEIGHTS)
    (weights,) = made.graph.initializer
    weights.ClearField("raw_data")
    weights.data_location = weights.EXTERNAL
    weights.external_data.extend(onnx.StringStringEntryProto(key=key, value=value) for key, value in entries.items())
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(made.SerializeToString())
    return path


def test_a_model_in_hugging_faces_cache(tmp_path):
    write(tmp_path / "blobs/1a", location="model.onnx_data", offset="4", length="24")
    (tmp_path / "blobs/2b").write_bytes(b"head" + WEIGHTS.tobytes() + b"tail")
    (snapshot := tmp_path / "snapshots/main/onnx").mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/1a")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/2b")
    np.testing.assert_array_equal(numpy_helper.to_array(load(snapshot / "model.onnx").graph.initializer[0]), WEIGHTS)


@pytest.mark.parametrize(
    ("entries", "reason"),
    [
        ({"location": "../private"}, "out of the model's folder"),
        ({"location": "link"}, "out of the model's folder"),
        ({"location": "/private"}, "no path from"),
        ({}, "no path from"),
        ({"location": "missing"}, "No such file"),
        ({"location": "loop"}, "loop|links"),
        ({"location": "."}, "no file"),
        ({"location": "data", "length": "25"}, "only 24 bytes"),
        ({"location": "data", "offset": "99"}, "only 24 bytes"),
        ({"location": "data", "offset": "-4"}, "no whole number"),
    ],
)
def test_weights_that_cannot_be_read(tmp_path, entries, reason):
    path = write(tmp_path / "model/m.onnx", **entries)
    for file in (tmp_path / "private", tmp_path / "model/data"):
        file.write_bytes(WEIGHTS.tobytes())
    (tmp_path / "model/link").symlink_to("../private")
    (tmp_path / "model/loop").symlink_to("loop")
    with pytest.raises(UsageError, match=f"cannot read .*: its weights in .*({reason})"):
        load(path)
