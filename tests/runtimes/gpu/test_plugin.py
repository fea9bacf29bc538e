import ctypes
import shutil
from types import SimpleNamespace

import onnx
import pytest

from edgetext.runtimes import Detector, RuntimeUnavailableError
from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.device import Memory
from edgetext.runtimes.manifest import Nms
from edgetext.runtimes.model import read_model
from edgetext.runtimes.runners.trt import engines, plugin
from tests.helpers import CONTEXTS, assert_same, candidates
from tests.runtimes.gpu.cases import assert_kernels_agree
from tests.runtimes.gpu.driver import compile_for_host


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    library = compile_for_host("plugin_host.cpp", tmp_path_factory.mktemp("plugin") / "host.so", "-shared", "-fPIC")
    function = ctypes.CDLL(str(library)).live
    function.restype = ctypes.c_char_p
    function.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_int] * 3 + [ctypes.c_void_p] * 3
    return function


@pytest.mark.parametrize("labelled", [True, False])
def test_from_the_nodes_attributes_through_serialisation_to_enqueue(stream, live, labelled):
    """Through TensorRT's own bindings, called from C++. No engine takes part."""
    creator, held = plugin.Creator(), []
    # pybind11 keeps the address of the C++ object straight after Python's own header.
    pointer = ctypes.c_void_p.from_address(id(creator) + object.__basicsize__)

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)
    def allocate(size):
        held.append((size, Memory(stream.device, size)))
        return held[-1][1].address

    def launch(stream, nms, job):
        inputs, settings, shape = [job.sizes, job.boxes, job.scores], kernels.settings(nms), (job.batch, job.total)
        if labelled:  # As in a model of format 1.
            inputs.append(job.scores)
        addresses = (ctypes.c_void_p * 6)(*inputs, job.kept, job.counts)
        assert live(pointer, settings.ctypes.data, len(inputs), *shape, addresses, allocate, int(stream.handle)) is None
        stream.wait()
        assert held[-1][0] == kernels.workspace_bytes(*shape)

    cases = [candidates(seed) for seed in range(3)]
    assert all(assert_kernels_agree(stream, cases, Nms(min_score=0.3, iou=0.5, **CONTEXTS[1]), launch))


def test_a_node_of_format_2_keeps_the_rule_that_it_was_written_with():
    written = kernels.settings(Nms(min_score=0.3))
    names = ("floor", "min_score", "iou", "alpha", "beta", "distance", "contextual")
    fields = [SimpleNamespace(name=name, data=[value]) for name, value in zip(names, written, strict=False)]
    assert plugin.Creator().create_plugin("nms", fields, None).settings.tolist() == written.tolist()


def test_a_plugin_model_has_the_node_that_the_creator_expects(exported):
    proto = onnx.load(exported(target="trt", plugin=True))
    onnx.checker.check_model(proto)
    node, creator = proto.graph.node[-1], plugin.register()
    attributes = {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute}
    key = node.op_type, attributes.pop("plugin_version").decode(), attributes.pop("plugin_namespace").decode()
    assert plugin.trt.get_plugin_registry().get_creator(*key) is creator
    assert {field.name for field in creator.field_names} == set(attributes)


def test_a_plugin_model_is_refused_where_it_cannot_run(cli, exported):
    path = exported(target="trt", plugin=True)
    with pytest.raises(RuntimeUnavailableError, match="without --plugin"):
        Detector(path, "ort")
    cli("engine", path, fails="needs Python")
    if engines.is_rtx():
        with pytest.raises(RuntimeUnavailableError, match="no plugin layer"):
            engines.build_engine(read_model(path).network, {})


@pytest.mark.gpu
def test_a_plugin_engine_gives_the_cpu_results(exported, detector, scene):
    if engines.is_rtx():
        pytest.skip("needs TensorRT 10 or 11")
    assert_same(Detector(exported(target="trt", plugin=True), "trt")(scene.image), detector(scene.image), 0.5, 0.002)
