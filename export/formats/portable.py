"""The portable target: resizing and NMS inside the graph, in standard operators."""

import torch
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, compose, helper
from torch import Tensor, nn

from edgetext.calib.graph import Graph
from edgetext.export.trace import trace
from edgetext.runtimes import nms as reference
from edgetext.runtimes.errors import ModelError
from edgetext.runtimes.geometry import corners, iou, turn
from edgetext.runtimes.manifest import MAX_SIDE, Manifest, Nms, Resize
from edgetext.runtimes.outputs import INPUT, MAP_STRIDES, PORTABLE_INPUT
from edgetext.runtimes.resize import PAD

_RESULTS = {
    "boxes": (TensorProto.FLOAT, [4]),
    "scores": (TensorProto.FLOAT, []),
    "labels": (TensorProto.INT32, []),
    "quads": (TensorProto.FLOAT, [4, 2]),
    "flips": (TensorProto.FLOAT, []),
}
"""The type of each output, and the shape of one detection's row. Only a network with `flips` gives those."""
_BLOCK = 64
"""The candidates that seek their neighbours at once. Memory grows with this times their whole number."""
_REMOVED, _KEPT, _UNDECIDED = 0.0, 1.0, 2.0
"""The fates of a box. The largest is undecided, so that argmax finds the next box to keep."""


class _Prepare(nn.Module):
    """resize.py's rule, on sizes that are tensors. Also gives the new size, the scale back and the old size."""

    def __init__(self, resize: Resize) -> None:
        super().__init__()
        self.resize = resize

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        resize = self.resize
        source = torch.stack([image.shape[1], image.shape[0]])  # type: ignore[list-item]
        fixed, exact = torch.tensor(resize.size), source.double()
        limit = {"height": (MAX_SIDE, resize.side), "long-side": (resize.side,) * 2}.get(resize.rule, resize.size)
        size = (
            fixed
            if resize.rule == "stretch"
            else (exact * (torch.tensor(limit) / exact).min() + 0.5).long().clamp(min=1)
        )
        padded = fixed if resize.fixed else (size + resize.stride - 1) // resize.stride * resize.stride
        powers = 2 ** torch.arange(24)[:, None]
        factor = powers[:, 0][(source // powers > 2 * size).long().sum(0)]
        blocks = source // factor
        pixels = image[: blocks[1] * factor[1], : blocks[0] * factor[0]].float()
        pixels = pixels.reshape(blocks[1], factor[1], -1).mean(1).reshape(blocks[1], blocks[0], factor[0], 3).mean(2)  # type: ignore[call-overload]
        planes = pixels.permute(2, 0, 1)[None, [2, 1, 0]]
        planes = nn.functional.interpolate(planes, (size[1], size[0]), mode="bilinear")  # type: ignore[arg-type]
        planes = nn.functional.pad(planes + 0.5, (0, padded[0] - size[0], 0, padded[1] - size[1]), value=PAD)  # type: ignore[arg-type]
        geometry = torch.stack([size.float(), (blocks * factor).float() / size.float(), source.float()])
        return planes.to(torch.uint8).permute(0, 2, 3, 1), geometry


class _Select(nn.Module):
    """The candidates that take part: their indices, boxes and scores, and each one's place as its first partner."""

    def __init__(self, nms: Nms) -> None:
        super().__init__()
        self.nms = nms

    def forward(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, ...]:
        # The best candidate always takes part, so that no operator meets an empty tensor. Under the floor it scores 0.
        boxes, scores = boxes[0], scores[0]
        passes = scores >= self.nms.floor
        index = (passes | (torch.arange(scores.shape[0]) == scores.argmax())).nonzero()[:, 0]
        return index, boxes[index], (scores * passes)[index], torch.arange(index.shape[0])


class _FindPartners(nn.Module):
    """A loop's body: the best neighbour of each candidate in one block."""

    def __init__(self, nms: Nms) -> None:
        super().__init__()
        self.nms = nms

    def forward(self, turn: Tensor, partners: Tensor, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        count = scores.shape[0]
        block = (turn * _BLOCK + torch.arange(_BLOCK)).clamp(max=count - 1)
        best = reference.support(boxes[block][:, None], boxes, scores, self.nms, torch).argmax(1)
        return (turn + 1) * _BLOCK < count, partners.scatter(0, block, best)


class _Rank(nn.Module):
    """The candidates that reach the threshold, best first: their boxes, who may be output, and then each result."""

    def __init__(self, nms: Nms, inputs: list[str], results: list[str]) -> None:
        super().__init__()
        self.nms, self.inputs, self.results = nms, inputs, results

    def forward(
        self, geometry: Tensor, index: Tensor, boxes: Tensor, scores: Tensor, partners: Tensor, *outputs: Tensor
    ) -> tuple[Tensor, ...]:
        nms, (_, scale, source) = self.nms, geometry
        if nms.method == "contextual":
            scores = reference.rescore(boxes, scores, partners, nms, torch)
        threshold = max(nms.min_score, 1e-6)
        scores, order = scores.sort(descending=True)
        count = (scores >= threshold).long().sum().clamp(min=1)
        scores, index = scores[:count], index[order[:count]]
        rows = {name: output[0][index] for name, output in zip(self.inputs, outputs, strict=True)} | {"scores": scores}
        results = {"labels": torch.zeros_like(scores, dtype=torch.int32)} | rows | _placed(rows, scale, source)
        boxes = results["boxes"]
        visible = (boxes[:, 2] - boxes[:, 0] > 1) & (boxes[:, 3] - boxes[:, 1] > 1)
        undecided = torch.zeros_like(scores) + _UNDECIDED
        return rows["boxes"], undecided, (scores >= threshold) & visible, *(results[name] for name in self.results)


class _Suppress(nn.Module):
    """A loop's body: the best undecided box is kept, and removes its rivals."""

    def __init__(self, nms: Nms) -> None:
        super().__init__()
        self.nms = nms

    def forward(self, turn: Tensor, fates: Tensor, boxes: Tensor, geometry: Tensor) -> tuple[Tensor, Tensor]:
        nms, size, best = self.nms, geometry[0], fates.argmax()[None]  # The first of equals.
        rivals = iou(boxes[best], boxes, torch) >= max(nms.iou, 1e-9)
        if nms.method == "contextual":
            rivals = rivals & reference.within(boxes[best], boxes, (nms.distance * size[0], nms.distance * size[1]))
        fates = torch.where(rivals & (fates == _UNDECIDED), _REMOVED, fates)
        fates = fates.scatter(0, best, torch.tensor([_KEPT]))
        return fates.max() == _UNDECIDED, fates


def _placed(rows: dict[str, Tensor], scale: Tensor, source: Tensor) -> dict[str, Tensor]:
    """Boxes and quads in the image's pixels, as `Pipeline.place` gives them."""
    quads = (turn(rows["boxes"], rows["angles"], torch) if "angles" in rows else corners(rows["boxes"])) * scale
    boxes = torch.minimum(torch.cat([quads.amin(1), quads.amax(1)], 1).clamp(min=0), source.repeat(2))
    return {"boxes": boxes, "quads": quads if "angles" in rows else corners(boxes)}


def make_portable(network: ModelProto, manifest: Manifest) -> ModelProto:
    """In: `image`, uint8 RGB (H, W, 3). Out: the final detections of one pass."""
    if manifest.nms.method not in ("plain", "contextual"):
        raise ModelError(f"A portable model cannot hold {manifest.nms.method}. Use --nms contextual or plain.")
    network = Graph(network).finish(without=MAP_STRIDES)
    names = [output.name for output in network.graph.output]
    results = [name for name in _RESULTS if name != "flips" or name in names]

    image = {PORTABLE_INPUT: torch.zeros(48, 80, 3, dtype=torch.uint8)}
    free = {PORTABLE_INPUT: {0: "height", 1: "width"}}
    prepare = _part("prepare", _Prepare(manifest.resize), image, [INPUT, "geometry"], free)
    body = compose.add_prefix(network, "net/", rename_inputs=False).graph
    nodes, outputs = [*prepare.node, *body.node, *_nms_nodes(manifest.nms, names, results)], []
    for name in results:
        kind, row = _RESULTS[name]
        nodes.append(helper.make_node("Compress", [f"ranked_{name}", "chosen"], [name], axis=0))
        outputs.append(helper.make_tensor_value_info(name, kind, ["detections", *row]))
    graph = helper.make_graph(nodes, "edgetext", prepare.input, outputs, body.initializer)
    return helper.make_model(
        graph, opset_imports=network.opset_import, ir_version=network.ir_version, producer_name="edgetext"
    )


def _nms_nodes(nms: Nms, names: list[str], results: list[str]) -> list[NodeProto]:
    """From the network's outputs to `ranked_NAME` for each result, and the mask `chosen` of their rows."""
    boxes, ones, places = torch.tensor([[0.0, 0, 9, 9], [9, 0, 20, 9]]), torch.ones(2), torch.arange(2)
    examples = {"boxes": boxes, "labels": places.int()}
    candidates = {f"net/{name}": examples.get(name, ones)[None] for name in names}
    geometry, live = {"geometry": torch.ones(3, 2)}, {"live_boxes": boxes, "live_scores": ones}

    def nodes_of(name: str, module: nn.Module, inputs: dict[str, Tensor], outputs: list[str]) -> list[NodeProto]:
        free = {key: {1 if key in candidates else 0: f"{key}_rows"} for key in inputs if key not in geometry}
        return list(_part(name, module, inputs, outputs, free).node)

    scored = {name: candidates[name] for name in ("net/boxes", "net/scores")}
    nodes, partners = nodes_of("select", _Select(nms), scored, ["live_index", *live, "places"]), "places"
    if nms.method == "contextual":
        nodes += _loop("partners", _FindPartners(nms), ("places", places), live)
        partners = "partners"
    inputs = geometry | {"live_index": places} | live | {partners: places.clone()} | candidates
    ranked = ["input_boxes", "undecided", "eligible", *(f"ranked_{name}" for name in results)]
    nodes += nodes_of("rank", _Rank(nms, names, results), inputs, ranked)
    nodes += _loop("fates", _Suppress(nms), ("undecided", ones * _UNDECIDED), {"input_boxes": boxes} | geometry)
    nodes.append(helper.make_node("Cast", ["fates"], ["kept"], to=TensorProto.BOOL))
    return [*nodes, helper.make_node("And", ["kept", "eligible"], ["chosen"])]


def _part(
    name: str, module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], free: dict[str, dict[int, str]]
) -> GraphProto:
    """Traced, with its inner names set apart from those of other parts. Its constants are nodes."""
    traced = trace(module, inputs, outputs, free)
    return compose.add_prefix(traced, f"{name}/", rename_inputs=False, rename_outputs=False).graph


def _loop(name: str, body: nn.Module, start: tuple[str, Tensor], outer: dict[str, Tensor]) -> list[NodeProto]:
    """torch cannot trace a loop, so only its body is traced. The last state gets the loop's name.

    The body takes the turn, the state and the `outer` tensors, and gives whether to go on, and the next state.
    """
    (first, example), turn, state = start, f"{name}_turn", f"{name}_state"
    inputs = {turn: torch.tensor(0), state: example} | outer
    free = {key: {0: f"{key}_rows"} for key in (state, *outer, f"{name}_next") if key != "geometry"}
    graph = _part(name, body, inputs, [f"{name}_more", f"{name}_next"], free)
    arguments = [
        helper.make_tensor_value_info(turn, TensorProto.INT64, []),
        helper.make_tensor_value_info(f"{name}_going", TensorProto.BOOL, []),
        next(value for value in graph.input if value.name == state),
    ]
    inner = helper.make_graph(graph.node, name, arguments, graph.output)
    go = helper.make_node("Constant", [], [f"{name}_go"], value=helper.make_tensor("", TensorProto.BOOL, [], [True]))
    return [go, helper.make_node("Loop", ["", f"{name}_go", first], [name], body=inner)]
