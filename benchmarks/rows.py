"""Softmax and layer norm, which can at best match a copy."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from aclrun.runner.device import Device

from .peers import TORCH_COPY, Inputs, Peer, Variant, torch_variant
from .problems import Problem


def softmax_and_layer_norm(rows: int, columns: int) -> list[Problem]:
    tensors = {"a": {"shape": [rows, columns], "dtype": "f16"}}
    weights = {name: {"shape": [columns], "dtype": "f16", "const": True} for name in ("gamma", "beta")}
    return [
        Problem(
            f"{op} {rows}x{columns}",
            {"tensors": given, "ops": [{"op": op, "in": list(given)}]},
            2 * rows * columns * 2,
            "GB/s",
        )
        for op, given in (("softmax", tensors), ("layer_norm", tensors | weights))
    ]


def _torch_rows(inputs: Inputs, device: Callable[[], Device]) -> list[Variant]:
    import torch

    a, *weights = (torch.from_numpy(inputs[name]).cuda() for name in ("a", "gamma", "beta") if name in inputs)
    run = partial(torch.layer_norm, a, a.shape[1:], *weights) if weights else partial(torch.softmax, a, -1)
    return [torch_variant(run)]


WHOLE_COPY = replace(TORCH_COPY, work_share=1.0)
TORCH_ROWS = Peer("PyTorch", _torch_rows, module="torch")
