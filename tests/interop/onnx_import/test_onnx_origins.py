"""A result that is called after a model's node holds that node's values, whatever was rewritten around it."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from aclrun.interop.onnx_import.conversion import convert
from aclrun.interop.onnx_import.naming import Names
from tests.interop.onnx_import.onnx_graphs.trials import REWRITES, difference, drafted, trial
from tests.support.onnx_models import by_onnx_runtime, by_rounded_reference


@pytest.mark.parametrize("family", [family.__name__ for family in REWRITES])
@pytest.mark.slow
def test_named_results_equal_the_tensors_of_the_model(family):
    compared = 0
    for seed in range(12):
        _, draft, model = drafted(seed, family)
        if draft.dtype is not np.float32 or trial(seed, family).status != "agreed":
            continue
        imported, plan = convert(model, {})
        tensors = Names(model.graph).tensors
        named = {node.result.name: node.result for node in plan.graph.nodes if node.result.name in tensors}
        inner = {tensors[name] for name in named} - {output.name for output in model.graph.output}
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        wanted = by_onnx_runtime(model, draft.feeds)
        results = by_rounded_reference(imported, replace(plan, graph=replace(plan.graph, outputs=named)), draft.feeds)
        for name, result in results.items():
            assert not difference(result, wanted[tensors[name]], 1e-4, draft.slack), (seed, name)
        compared += len(results)
    assert compared
