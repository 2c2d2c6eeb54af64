"""Seeded random graphs on the device, fused and not."""

import pytest

from tests.support.devices import posing_as
from tests.support.graphs import check_random_graph, random_graph, random_network
from tests.support.running import verified


@pytest.mark.parametrize("seed", range(12))
def test_elementwise_graph_fused(device, seed):
    check_random_graph(device, seed, 14)


@pytest.mark.parametrize("seed", range(4))
def test_elementwise_graph_not_fused(device, seed):
    check_random_graph(device, seed, 6, fuse=False)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(["gpu", "small_gpu", "avx512", "gpu", "neon"], 12)))
def test_elementwise_graph_for_another_device(device, seed, name):
    check_random_graph(posing_as(device, name), seed, 10)


@pytest.mark.parametrize("seed", range(3))
def test_graph_with_products(device, seed):
    given = random_graph(seed, 10, (2, 19, 19), matmuls=0.3)
    assert any("matmul" in kernel.ops for kernel in verified(given, device).result.kernels)


@pytest.mark.parametrize("seed", [1, 2])
def test_network_with_views_around_its_roots(device, seed):
    kernels = verified(random_network(seed, 8), device).result.kernels
    assert any(len(kernel.ops) > 2 for kernel in kernels)
