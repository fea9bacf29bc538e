"""Tracing the network into ONNX, and editing the result."""

import copy
import io
import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
import onnx
import onnxsim
import torch
from onnx import ModelProto, NodeProto, helper, numpy_helper

from edgetext.models.ssd import SSD, Candidates
from edgetext.runtimes.manifest import METADATA_KEY, Manifest, Resize
from edgetext.runtimes.model import AXES, INPUT, OUTPUTS, Model

OPSET = 17


def trace(
    module: torch.nn.Module, inputs: dict[str, torch.Tensor], outputs: Iterable[str], free: dict[str, Any]
) -> ModelProto:
    """torch's TorchScript exporter takes one second for this network, and its newer one many times that."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=free,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def to_onnx(model: SSD, resize: Resize) -> ModelProto:
    """FP32 and simplified."""
    width, height = resize.size if resize.fixed else (192, 128)
    outputs = OUTPUTS[: 2 + (len(model.spec.classes) > 1)]
    free = {INPUT: dict(enumerate(AXES))} | {name: {0: AXES[0], 1: "candidates"} for name in outputs}
    images = torch.zeros(1, height, width, 3, dtype=torch.uint8)
    if resize.fixed:
        model = copy.deepcopy(model).eval()
        defaults = model(images).defaults
        model.default_boxes.forward = lambda *_: defaults  # type: ignore[method-assign, assignment]
    simplified: ModelProto = onnxsim.simplify(
        trace(Candidates(model), {INPUT: images}, outputs, {} if resize.fixed else free)
    )[0]
    simplified.graph.output[0].type.tensor_type.shape.dim[2].dim_value = 4
    graph = Graph(simplified)
    for node in graph.nodes:
        # "/ssd/backbone/blocks.1/expand/expand.0/Conv" becomes the layer's name in reports.
        if node.op_type in ("Conv", "ConvTranspose"):
            parts = node.name.split("/")[2:-1]
            node.name = ".".join(a for a, b in zip(parts, [*parts[1:], ""], strict=True) if not b.startswith(a + "."))
    return graph.finish()


def package(proto: ModelProto, manifest: Manifest) -> Model:
    helper.set_model_props(proto, {METADATA_KEY: msgspec.json.encode(manifest).decode()})
    return Model(proto.SerializeToString(), manifest)


class Graph:
    """An editable copy of a model: its nodes in order, and its constants as arrays."""

    def __init__(self, model: ModelProto) -> None:
        self._model = ModelProto()
        self._model.CopyFrom(model)
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.nodes: list[NodeProto] = []
        for node in self._model.graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self.constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
            else:
                self.nodes.append(node)

    def consumers(self) -> dict[str, list[NodeProto]]:
        found = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                found[name].append(node)
        return found

    def constant(self, value: Any) -> str:
        name = f"k{len(self.constants)}"
        while name in self.constants:
            name += "_"
        self.constants[name] = np.asarray(value)
        return name

    def add(self, operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def finish(self) -> ModelProto:
        """Drops whatever the outputs no longer depend on."""
        source = self._model.graph
        needed, nodes = {output.name for output in source.output}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in needed]
        graph = helper.make_graph(nodes[::-1], "edgetext", source.input, source.output, constants)
        return helper.make_model(graph, opset_imports=self._model.opset_import, ir_version=8, producer_name="edgetext")
