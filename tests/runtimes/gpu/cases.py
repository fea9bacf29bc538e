"""The NMS kernels beside numpy, however they are launched."""

import numpy as np

from edgetext.runtimes.gpu import kernels
from edgetext.runtimes.gpu.device import Memory
from edgetext.runtimes.nms import suppress

SIZE = (512, 384)


def upload(stream, array):
    memory = Memory(stream.device, array.nbytes)
    stream.upload(memory.address, array.ctypes.data, array.nbytes)
    stream.wait()
    return memory


def launch_kernels(stream, nms, shape, sizes, outputs, results):
    held = upload(stream, kernels.settings(nms)), Memory(stream.device, kernels.workspace_bytes(*shape))
    for launch in kernels.suppress(outputs, *shape, [held[0].address, sizes, held[1].address, *results]):
        stream.launch(launch)
    stream.wait()


def assert_kernels_agree(stream, cases, nms, launch=launch_kernels, *, labelled=True):
    """The cases run as one batch. Each candidate's label is its index, so the kept rows say which they were."""
    boxes, scores = (np.stack(parts) for parts in zip(*cases, strict=True))
    batch, total = scores.shape
    labels = np.tile(np.arange(total, dtype=np.int32), (batch, 1))
    held = [upload(stream, array) for array in (np.array([SIZE] * batch, np.float32), boxes, scores, labels)]
    kept = stream.device.pinned((batch, total, kernels.ROW), np.float32)
    counts = stream.device.pinned((batch,), np.int32)
    sizes, *outputs = (memory.address for memory in held)
    launch(stream, nms, scores.shape, sizes, outputs, [kept.ctypes.data, counts.ctypes.data])
    for slot, case in enumerate(cases):
        (index, new), rows = suppress(*case, SIZE, nms), kept[slot, : counts[slot]]
        assert rows[:, 5].tolist() == (index * labelled).tolist()
        np.testing.assert_allclose(rows[:, 4], new, atol=1e-5)
        np.testing.assert_array_equal(rows[:, :4], case[0][index])
    return counts.tolist()
