"""torch as a runner: the reference that every export is compared with."""

import torch
from msgspec.structs import replace

from edgetext.models.ssd import SSD
from edgetext.runtimes.manifest import Manifest
from edgetext.runtimes.model import Network
from edgetext.runtimes.outputs import INPUT
from edgetext.runtimes.pipelines.host import HostPipeline
from edgetext.runtimes.runners.base import Runner, Tensors


class TorchRunner(Runner):
    def __init__(self, model: SSD) -> None:
        self.model, self.device = model.eval(), model.mean.device
        super().__init__(Network(b""), torch.get_num_threads(), self.device.index or 0)
        self.description = f"torch {torch.__version__} on {self.device}, {self.threads} CPU threads"

    def run(self, inputs: Tensors) -> Tensors:
        # cuDNN plans anew for each input shape, and rounds to TF32.
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=False):
            outputs = self.model(torch.from_numpy(inputs[INPUT]).to(self.device)).outputs()
        return {name: output.cpu().numpy() for name, output in outputs.items()}


def torch_pipeline(model: SSD, manifest: Manifest) -> HostPipeline:
    """A Detector takes this in place of a model file."""
    return HostPipeline("torch", TorchRunner(model), replace(manifest, outputs=model.output_names))
