"""The NMS kernels as a TensorRT plugin, an IPluginV3. It is Python, so only a Python process can load its engines.

Inputs: sizes (B, 2), boxes (B, N, 4) and scores (B, N). Models of format 1 may add labels (B, N), which are not read.
Outputs: detections (B, N, 6), of which each image's first `counts` rows are set, and counts (B,). A row is a box, its
new score and its index among the candidates.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.device import Device, current_device
from edgetext.runtimes.manifest import Nms
from edgetext.runtimes.outputs import PLUGIN
from edgetext.runtimes.runners.trt.library import import_tensorrt

trt = import_tensorrt()
_LABELS = 3
"""The position of that input."""
_ADDED_IN_FORMAT_3 = {name: float(getattr(Nms(), name)) for name in ("lone", "sure", "columns")}
"""Older nodes and engines lack these fields, and get the defaults."""


class _Fields:
    """TensorRT copies only pointers: to the list, and from there to each field's name and value. This owns them all."""

    def __init__(self, settings: np.ndarray) -> None:
        values = zip(kernels.SETTINGS, settings.reshape(-1, 1), strict=True)
        self._fields = [trt.PluginField(name, value, trt.PluginFieldType.FLOAT32) for name, value in values]
        self.collection = trt.PluginFieldCollection_(trt.PluginFieldCollection(self._fields))


@cache
def _pinned(device: Device, settings: bytes) -> np.ndarray:
    """Shared, because each context gets a plugin of its own, and plugins are never collected."""
    values = device.pinned((len(kernels.SETTINGS),), np.float32)
    values[:] = np.frombuffer(settings, np.float32)
    return values


class Plugin(trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime):  # type: ignore[name-defined, misc]
    def __init__(self, settings: np.ndarray) -> None:
        for base in Plugin.__bases__:
            base.__init__(self)  # type: ignore[misc]
        self.plugin_name, self.plugin_version, self.plugin_namespace = PLUGIN
        self.num_outputs = 2
        self.settings = np.array(settings, np.float32)
        self._fields = _Fields(self.settings)
        # TensorRT deletes the C++ half. If Python then collected the plugin, even at exit, it would delete that again.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def get_capability_interface(self, kind: Any) -> "Plugin":
        return self

    def clone(self) -> "Plugin":
        return Plugin(self.settings)

    def attach_to_context(self, context: Any) -> "Plugin":
        return self.clone()

    def get_fields_to_serialize(self) -> Any:
        return self._fields.collection

    def get_output_data_types(self, input_types: list[Any]) -> list[Any]:
        return [trt.DataType.FLOAT, trt.DataType.INT32]

    def get_output_shapes(self, inputs: list[Any], shape_inputs: list[Any], builder: Any) -> list[Any]:
        detections, counts = trt.DimsExprs(inputs[1]), trt.DimsExprs(1)
        detections[2], counts[0] = builder.constant(kernels.ROW), inputs[1][0]
        return [detections, counts]

    def supports_format_combination(self, position: int, tensors: list[Any], inputs: int) -> bool:
        is_counts, is_labels = position == inputs + 1, position == _LABELS and inputs > _LABELS
        tensor = tensors[position].desc
        return bool(
            tensor.format == trt.TensorFormat.LINEAR
            and tensor.type == (trt.DataType.INT32 if is_counts or is_labels else trt.DataType.FLOAT)
        )

    def get_workspace_size(self, inputs: list[Any], outputs: list[Any]) -> int:
        return kernels.workspace_bytes(*inputs[2].max)

    def configure_plugin(self, inputs: list[Any], outputs: list[Any]) -> None:
        if len(inputs) not in (_LABELS, _LABELS + 1):
            raise ValueError(
                f"{self.plugin_name} takes sizes, boxes, scores and optional labels, not {len(inputs)} inputs."
            )

    def on_shape_change(self, inputs: list[Any], outputs: list[Any]) -> None:
        """Nothing of the plugin's depends on the shapes."""

    def set_tactic(self, tactic: int) -> None:
        """There is one way to run, so TensorRT's default tactic is the only one."""

    def enqueue(
        self, descriptions: list[Any], _: list[Any], inputs: list[int], outputs: list[int], workspace: int, stream: int
    ) -> None:
        device, (batch, total) = current_device(), descriptions[2].dims
        (sizes, boxes, scores), (kept, counts) = inputs[:_LABELS], outputs
        settings = _pinned(device, self.settings.tobytes()).ctypes.data
        job = kernels.Job(boxes, scores, settings, sizes, workspace, kept, counts, batch, total)
        for launch in kernels.suppress(job):
            device.launch(launch, stream)


class Creator(trt.IPluginCreatorV3One):  # type: ignore[name-defined, misc]
    def __init__(self) -> None:
        trt.IPluginCreatorV3One.__init__(self)
        self.name, self.plugin_version, self.plugin_namespace = PLUGIN
        self._fields = _Fields(np.zeros(len(kernels.SETTINGS), np.float32))
        self.field_names = self._fields.collection

    def create_plugin(self, name: str, fields: Any, phase: Any) -> Plugin:
        """From a node's attributes when an engine is built, and from the serialised fields when it is loaded."""
        values = _ADDED_IN_FORMAT_3 | {field.name: float(field.data[0]) for field in fields}
        if missing := [key for key in kernels.SETTINGS if key not in values]:
            raise ValueError(f"The node {name} lacks the attributes {', '.join(missing)}.")
        return Plugin(np.array([values[key] for key in kernels.SETTINGS]))


@cache
def register() -> Creator:
    """The cache keeps the creator alive, which the registry does not."""
    creator = Creator()
    trt.get_plugin_registry().register_creator(creator, creator.plugin_namespace)
    return creator
