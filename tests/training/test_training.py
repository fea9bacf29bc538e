import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from msgspec.structs import replace

from edgetext.data.samples import Region, boxes_of, rectangle
from edgetext.data.synth.sample import sample_scene
from edgetext.models.checkpoint import load_checkpoint
from edgetext.models.shipped import weights_path
from edgetext.models.ssd import SSD
from edgetext.runtimes.manifest import Resize
from edgetext.training.augment import cut_to, random_crop
from edgetext.training.batches import IGNORE, Batch, Batches
from edgetext.training.loop import Options, train
from edgetext.training.losses import aligned_loss, ssd_loss
from edgetext.training.recipe import Augment, Phase, Source, load_recipe
from edgetext.training.setup import Request, resolve
from tests.helpers import ROOT

TINY = ROOT / "tests/fixtures/tiny.toml"
LOSSES = [aligned_loss, ssd_loss]


def weights(path):
    return load_checkpoint(path).model.state_dict()


@pytest.mark.parametrize("seed", range(20))
def test_labels_follow_the_pixels_through_augmentation(seed):
    rng, image = np.random.default_rng(seed), np.zeros((600, 900, 3), np.uint8)
    image[200:300, 400:600] = 255
    regions = [Region(rectangle(400, 200, 600, 300))]
    crop, moved = random_crop(
        rng, image, regions, (1024, 1024), rng.uniform(0.3, 1.2), Resize(), Augment(rotation=20, mirror=0.5)
    )
    rows, columns = np.nonzero(crop[:, :, 0] > 127)
    np.testing.assert_allclose(
        boxes_of(moved)[0].clip(0, 1024), (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1), atol=1.3
    )


def test_labels_shrink_with_a_large_jpeg(tmp_path):
    image = np.zeros((1500, 2400, 3), np.uint8)
    image[500:1100, 1000:1400] = 255
    cv2.imwrite(str(tmp_path / "a.jpg"), image)
    (tmp_path / "gt_a.txt").write_text('1000, 500, 1399, 1099, "1"')
    recipe = replace(load_recipe(str(TINY)), data=(Source("."),), augment=Augment(rotation=0, colour=0))
    batch = Batches(recipe, tmp_path)[0]
    assert len(batch.boxes) > 4
    for box, owner in zip(batch.boxes, batch.owners, strict=True):
        rows, columns = np.nonzero(batch.images[owner, :, :, 0].numpy() > 180)
        np.testing.assert_allclose(box, (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1), atol=1.3)


def test_what_a_crop_cuts_too_much_is_dont_care():
    rows = [(5, 5, 50, 25), (60, 5, 300, 25), (95, 30, 140, 50), (5, 90, 50, 130), (200, 5, 250, 25)]
    cut = cut_to([Region(rectangle(*row)) for row in rows], (100, 100), characters=False)
    assert [region.ignore for region in cut] == [False, False, True, True]


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_fits_a_batch(loss):
    torch.manual_seed(0)
    recipe = load_recipe(str(TINY))
    model, batch = SSD(recipe.model), Batches(recipe, ROOT)[0]
    optimizer, history = torch.optim.Adam(model.parameters(), 5e-3), []
    for _ in range(60):
        optimizer.zero_grad()
        history.append(sum(loss(model(batch.images), batch).values()))
        history[-1].backward()
        optimizer.step()
    assert history[-1] < history[0] / 3


@pytest.mark.parametrize("loss", LOSSES)
def test_background_is_penalised_unless_it_is_dont_care(loss):
    images = torch.zeros(1, 64, 64, 3, dtype=torch.uint8)
    predicted = SSD(load_recipe(str(TINY)).model).eval()(images)
    empty = Batch(images, torch.zeros(0, 4), torch.zeros(0).long(), torch.zeros(0).long())
    ignored = Batch(images, torch.tensor([[0.0, 0, 64, 64]]), torch.tensor([IGNORE]), torch.tensor([0]))
    assert loss(predicted, empty)["score"] > 0 == loss(predicted, empty)["box"]
    assert sum(loss(predicted, ignored).values()) == 0


def test_the_mask_wants_the_cores_of_words_and_not_the_gap_between_them():
    images, boxes = (
        torch.zeros(1, 64, 128, 3, dtype=torch.uint8),
        [[8, 8, 56, 32], [64, 8, 120, 32], [8, 40, 120, 60.0]],
    )
    batch = Batch(images, torch.tensor(boxes), torch.tensor([0, 0, IGNORE]), torch.zeros(3).long())
    mask = torch.zeros(1, 16, 32, requires_grad=True)
    predicted = SSD(load_recipe(str(TINY)).model).eval()(images)._replace(mask=mask)
    aligned_loss(predicted, batch)["mask"].backward()
    assert mask.grad[0, 5, 8] < 0 < mask.grad[0, 5, 15]
    assert mask.grad[0, 12, 16] == 0
    assert aligned_loss(predicted, Batch(images, *(part[:0] for part in batch[1:])))["mask"] > 0


def test_overlaid_signs_add_labels_and_leave_the_photos_own_alone(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.full((400, 400, 3), 200, np.uint8))
    (tmp_path / "gt_a.txt").write_text('180, 180, 229, 209, "own"')
    data = (Source(synth="words", weight=1e-9), Source(".", scale=(1, 1), overlay=1))
    phases = (Phase(((256, 256),), steps=1, batch=12),)
    recipe = replace(load_recipe("words"), data=data, phases=phases, augment=Augment(rotation=0, colour=0))
    batch = Batches(recipe, tmp_path)[0]
    assert len(batch.boxes) > 24
    for slot, image in enumerate(batch.images):
        x1, y1, x2, y2 = batch.boxes[batch.owners == slot][0].int()
        assert (image[y1:y2, x1:x2] == 200).all()


def test_a_narrower_recipe_with_more_branches_starts_from_what_the_weights_find(cli, tmp_path):
    spec = load_checkpoint(weights_path("digits")).model.spec
    expansions = [*spec.expansions[:-2], 256, 256]
    (tmp_path / "mine.toml").write_text(
        f"""base = "digits"
        model = {{ expansions = {expansions}, detail = true, rows = [16, 16, 16, 16], mask = true }}
        train.learning_rate = 1e-6
        data = [{{ synth = "digits" }}]
        phases = [{{ steps = 1, crops = [[128, 128]] }}]"""
    )
    cli("train", "--recipe", "mine.toml", "--weights", "digits")
    model = load_checkpoint(tmp_path / "runs/train/best.safetensors").model
    images = torch.from_numpy(sample_scene("digits", (256, 128)).image[None])
    before = load_checkpoint(weights_path("digits")).model(images).objectness.sigmoid()
    assert list(model.spec.expansions) == expansions
    assert (model(images).objectness.sigmoid() - before).abs().max() < 0.2 < before.max() / 2


def test_a_killed_run_resumes_to_the_same_weights(cli, tmp_path):
    def kill(step, *_):
        if step == 6:
            raise KeyboardInterrupt

    cli("train", "--recipe", TINY, "-o", "whole", "--device", "cpu")
    with pytest.raises(KeyboardInterrupt):
        train(load_recipe(str(TINY)), Options(tmp_path / "killed", device="cpu"), kill)
    cli("train", "--recipe", TINY, "-o", "killed", fails="--resume")
    assert "step 8/8" in cli("train", "--resume", "-o", "killed", "--device", "cpu").err
    torch.testing.assert_close(
        weights(tmp_path / "killed/last.safetensors"), weights(tmp_path / "whole/last.safetensors")
    )
    assert {path.name for path in (tmp_path / "killed").iterdir()} == {
        "best.safetensors",
        "last.safetensors",
        "history.json",
        "curves.png",
    }


def test_processes_divide_one_batch():
    recipe = load_recipe(str(TINY))
    whole = Batches(recipe, ROOT)[3].images
    for rank in (0, 1):
        assert torch.equal(Batches(recipe, ROOT, rank, 2)[3].images, whole[rank::2])


def test_two_processes_under_torchrun(tmp_path):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
    ]
    command = [*torchrun, "-m", "edgetext", "train", "--recipe", TINY, "--device", "cpu"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert (result.returncode, result.stderr.count("step 8/8")) == (0, 1), result.stderr
    assert int(load_checkpoint(tmp_path / "runs/train/last.safetensors").state["step"]) == 8


def test_fine_tuning_a_shipped_model_with_new_classes(cli, tmp_path):
    cli("data", "synth", "--easy", "--count", 10, "--size", "320x240")
    labels = json.loads((tmp_path / "synth/annotations.json").read_text())
    labels["categories"] = [{"id": 1, "name": "name"}, {"id": 2, "name": "price"}]
    for entry in labels["annotations"]:
        entry["category_id"] = 1 + any(map(str.isdigit, entry["text"]))
    (tmp_path / "synth/annotations.json").write_text(json.dumps(labels))
    assert "validation DetEval F" in cli("train", "--weights", "words", "--data", "synth", "--steps", 3).err
    tuned = load_checkpoint(tmp_path / "runs/train/best.safetensors")
    assert tuned.manifest.classes == ("name", "price")
    assert tuned.manifest.terms == load_checkpoint(weights_path("words")).manifest.terms
    cli("export", "--weights", "runs/train/best.safetensors")
    assert json.loads(cli("eval", "--data", "synth", "--model", "model.onnx", "--json").out)["iou"]["hmean"] > 0.7


def test_sets_are_mixed_by_weight_and_fitted_boxes_are_taken(cli, tmp_path):
    for name in "ab":
        cli("data", "synth", "--task", "digits", "--count", 4, "-o", name)
    (tmp_path / "boxes.json").write_text("[[[4, 9]], [[8, 19]], [[20, 40], [30, 50]]]")
    recipe, _ = resolve(Request(str(TINY), ("a=3", "b"), boxes=tmp_path / "boxes.json", steps=10))
    assert [source.weight for source in recipe.data] == [1, 0.75, 0.25]
    assert recipe.model.boxes[2] == ((20, 40), (30, 50))
    assert [phase.steps for phase in recipe.phases] == [5, 5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train.learning_rat = 1", "unknown field `learning_rat`"),
        ("train.learning_rate = -1", "learning_rate"),
        ("phases = [{ steps = 1, crops = [[100, 64]] }]", "multiples of 32"),
        ("model.rows = [8]", "one number for each level"),
        ("[train", "line 2"),
    ],
)
def test_a_bad_recipe_is_named(cli, tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(f'\ufeffbase = "words"\r\n{text}\n', encoding="utf-8")
    cli("train", "--recipe", "mine.toml", fails=message)
