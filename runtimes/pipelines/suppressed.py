"""The pipeline of a model that takes the network's usual input, and has NMS inside."""

from collections.abc import Sequence

from edgetext.runtimes.images import Frame
from edgetext.runtimes.manifest import Nms, Resize
from edgetext.runtimes.pipelines.base import Look, Mark, Pipeline, no_mark
from edgetext.runtimes.pipelines.host import HostPipeline
from edgetext.runtimes.pipelines.portable import require_own_settings
from edgetext.runtimes.resize import Layout
from edgetext.runtimes.runners.base import Tensors


class SuppressedPipeline(HostPipeline):
    built_in = True

    def look(self, frames: Sequence[Frame], resize: Resize, nms: Nms, mark: Mark = no_mark) -> list[Look]:
        require_own_settings(self.manifest, resize, nms)
        return super().look(frames, resize, nms, mark)

    def finish(self, outputs: Tensors, slot: int, frame: Frame, layout: Layout, nms: Nms) -> Look:
        scores = outputs["scores"][slot]
        used = (scores > 0) & (scores >= nms.min_score)
        kept: Tensors = {name: outputs[name][slot, used] for name in self.candidate_outputs}
        return self.place(kept, [len(kept["scores"])], {}, [frame], [layout])[0]

    def remembering(self) -> Pipeline:
        return self
