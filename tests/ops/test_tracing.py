"""The operations under torch.library's checks, torch.compile and the ONNX exporter."""

import pytest
import torch

from hrgr_benco.ops.adjacency import region_adjacency
from hrgr_benco.ops.backend import backend_for, use_backend
from hrgr_benco.ops.dcnv3 import dcnv3
from hrgr_benco.ops.partition import dense_assignment, home_cells, partition, spread, weighted_means
from tests.ops.paths import TORCH, all_routes, differentiate, fast_routes, integers, normal


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def every_operation(maps):
    """maps: (B, H, W, 31)."""
    values, offsets, logits = maps.split([4, 18, 9], 3)
    features = dcnv3(values, offsets, logits, 1).permute(0, 3, 1, 2)
    nodes, labels = partition(values.permute(0, 3, 1, 2), features, (1, 2), 2)
    home = home_cells(labels.shape[1:], (1, 2), maps.device).expand_as(labels)
    adjacency = region_adjacency(torch.stack([labels, home], 1), 2)
    return spread(features, nodes + adjacency.to(nodes.dtype) @ nodes, labels)


@fast_routes
@pytest.mark.parametrize("name", ["region_adjacency", "dcnv3", "partition", "spread"])
def test_opcheck(route, name):
    def floats(*shape):
        return normal(*shape, seed=0).to(route.device).requires_grad_()

    labels = integers(0, 2, 1, 2, 3).to(route.device)
    arguments = {
        "region_adjacency": (labels[None], 2),
        "dcnv3": (floats(1, 2, 3, 4), floats(1, 2, 3, 18), floats(1, 2, 3, 9), 1),
        "partition": (floats(1, 2, 3, 4), floats(1, 2, 3, 5), floats(1, 2, 4), 1, 2, 2),
        "spread": (floats(1, 2, 3, 4), floats(1, 2, 4), labels),
    }[name]
    torch.library.opcheck(getattr(torch.ops.hrgr, name).default, (*arguments, route.backend))


@all_routes
def test_compiles_as_one_graph(route):
    inputs = {"maps": normal(1, 3, 4, 31, seed=0)}
    compiled = torch.compile(every_operation, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(differentiate(compiled, inputs, route), differentiate(every_operation, inputs, route))


def test_one_graph_serves_every_size():
    compiled = torch.compile(every_operation, fullgraph=True, dynamic=True, backend="aot_eager")
    for stance, shape in (("default", (2, 5, 6)), ("fail_on_recompile", (3, 7, 11))):
        inputs = {"maps": normal(*shape, 31, seed=0)}
        with torch.compiler.set_stance(stance):
            actual = differentiate(compiled, inputs, TORCH)
        torch.testing.assert_close(actual, differentiate(every_operation, inputs, TORCH))


def test_compiled_code_follows_the_backend(monkeypatch):
    monkeypatch.setenv("HRGR_BACKEND", "reference")
    compiled = torch.compile(lambda x: x + (backend_for(x) == "torch"), fullgraph=True, backend="aot_eager")
    assert compiled(torch.zeros(1)) == 0
    with use_backend("torch"):
        assert compiled(torch.zeros(1)) == 1


def paper_partition(embedding, features):
    return (weighted_means(dense_assignment(embedding, (3, 4), 2), features),)


MAPS = normal(1, 4, 7, 10, seed=0), normal(1, 3, 7, 10, seed=1)
EXPORTS = {
    "adjacency": (lambda x: (region_adjacency(x, 150),), [integers(-1, 151, 1, 3, 4, 6)]),
    "dcnv3": (lambda *x: (dcnv3(*x, 2),), [2 * normal(1, 4, 5, n, seed=n) for n in (8, 36, 18)]),
    "partition": (lambda *x: tuple(partition(*x, (3, 4), 3)), MAPS),
    "partition-small-map": (lambda *x: partition(*x, (9, 11), 2)[:1], MAPS),
    "paper-partition": (paper_partition, MAPS),
    "home-cells": (lambda x: (x + home_cells((7, 10), (3, 4), x.device),), MAPS[:1]),
    "spread": (lambda *x: (spread(*x),), [MAPS[0], normal(1, 5, 4, seed=2), integers(0, 5, 1, 7, 10)]),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_to_standard_onnx(name):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    function, inputs = EXPORTS[name]

    class Operation(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs)

    model = torch.onnx.export(Operation().eval(), tuple(inputs), dynamo=True, verbose=False).model_proto
    assert {node.domain for node in model.graph.node} == {""}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    # Other numbers than were traced, so that nothing can have been baked in.
    inputs = [x.flip(-1) for x in inputs]
    outputs = session.run(None, {slot.name: x.numpy() for slot, x in zip(session.get_inputs(), inputs, strict=True)})
    torch.testing.assert_close(tuple(map(torch.from_numpy, outputs)), function(*inputs), atol=1e-4, rtol=0)
