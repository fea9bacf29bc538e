import pickle
from pathlib import Path

import pytest
import torch
from msgspec.structs import replace

from edgetext.data.synth.sample import sample_scene
from edgetext.export.pipeline import Options, build
from edgetext.models.backbones import MobileNetV2
from edgetext.models.boxes import decode, encode
from edgetext.models.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from edgetext.models.imagenet import prune_into
from edgetext.models.shipped import weights_path
from edgetext.models.ssd import SSD
from edgetext.runtimes import Detector, ModelError
from edgetext.runtimes.manifest import Manifest
from edgetext.training.recipe import load_recipe


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("ssd300-vgg16", 8732),
        ("ssd512-vgg16", 24528),
        ("ssd300-mobilenetv2", 8732),
        ("text-ssd-512x512", 9 * 5460),
        ("text-ssd-700x512", 9 * 7510),
        ("text-ssd-700x300", 9 * 4479),
    ],
)
@pytest.mark.parametrize("fusion", ["thesis", "none"])
def test_the_papers_default_boxes(name, count, fusion):
    recipe = load_recipe(name)
    with torch.device("meta"):
        predicted = SSD(replace(recipe.model, fusion=fusion)).eval()(torch.zeros(1, *recipe.resize.size[::-1], 3))
    assert predicted.offsets.shape == (1, 4, count) == (1, *predicted.defaults.shape)


def test_decoding_undoes_encoding():
    torch.manual_seed(0)
    defaults, start = torch.rand(4, 200) * 200 + 8, torch.rand(200, 2) * 300
    boxes = torch.cat([start, start + torch.rand(200, 2) * 200 + 2], 1)
    torch.testing.assert_close(decode(encode(boxes, defaults)[None], defaults)[0], boxes, atol=1e-3, rtol=0)


def test_pruning_drops_the_channels_that_do_nothing():
    torch.manual_seed(0)
    whole, narrow, images = MobileNetV2(16, (32, 32, 32)), MobileNetV2(16, (32, 16, 32)), torch.randn(8, 3, 64, 64)
    with torch.no_grad():
        whole.blocks[2].project[0].weight[:, ::2] = 0
        for _ in range(40):
            whole(images)
        prune_into(narrow, whole.eval(), images)
        assert torch.equal(narrow.blocks[2].expand[0].weight, whole.blocks[2].expand[0].weight[1::2])
        assert (narrow(images)[0] - whole(images)[0]).std() < 0.15 * whole(images)[0].std()


def test_a_vgg_checkpoint_exports_and_runs(tmp_path):
    """Its weights are random, with a bias high enough that the gate has boxes to compare."""
    torch.manual_seed(0)
    recipe = load_recipe("ssd300-vgg16")
    model = SSD(recipe.model)
    model.heads[4].predict.bias.data[16:] = 2
    save_checkpoint(tmp_path / "vgg.safetensors", Checkpoint(model, Manifest(("digit",), recipe.resize, recipe.nms)))
    exported = build(Options(tmp_path / "vgg.safetensors", backbone="vgg16"))
    assert exported.manifest.reports["parity"]["detections"] > 0
    assert len(Detector(exported, "ort")(sample_scene("digits", (200, 90)).image))


@pytest.mark.parametrize(("task", "megabytes"), [("words", 5), ("words-open", 5), ("digits", 3)])
def test_shipped_weights_are_small_and_match_their_recipe(task, megabytes):
    checkpoint, recipe = load_checkpoint(weights_path(task)), load_recipe(task)
    assert weights_path(task).stat().st_size < megabytes * 1e6
    assert (checkpoint.model.spec, checkpoint.manifest.looks) == (recipe.model, recipe.looks)
    assert all(source.terms in checkpoint.manifest.terms for source in recipe.data)


def test_a_pickle_is_never_opened(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    (tmp_path / "weights.pt").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ModelError, match="pickles"):
        load_checkpoint(tmp_path / "weights.pt")
    assert not (tmp_path / "sprung").exists()
