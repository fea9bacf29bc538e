import json
import pickle
import re
import subprocess
import sys
from collections import Counter

import pytest
import torch
from msgspec.structs import replace

from edgetext.data.synth.sample import sample_scene
from edgetext.models.checkpoint import load_checkpoint
from edgetext.models.shipped import weights_path
from edgetext.models.ssd import SSD
from edgetext.training.batches import Batches
from edgetext.training.hardware import has_bfloat16, take_place
from edgetext.training.loop import Options, _served, _transfer, train
from edgetext.training.optimizers import orthogonalised
from edgetext.training.recipe import Phase, Source, load_recipe, recipe_names
from edgetext.training.setup import Request, resolve
from tests.helpers import ROOT

TINY = ROOT / "tests/fixtures/tiny.toml"


def weights(path):
    return load_checkpoint(path).model.state_dict()


def test_a_narrower_recipe_with_more_branches_starts_from_what_the_weights_find(cli, tmp_path):
    spec = load_checkpoint(weights_path("digits")).model.spec
    expansions = [*spec.expansions[:-2], 256, 256]
    (tmp_path / "mine.toml").write_text(
        f"""base = "digits"
        model = {{ expansions = {expansions}, width = {spec.width}, rows = [16, 16, 16, 16], mask = true }}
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


def test_added_default_boxes_leave_what_the_others_predict():
    start = load_checkpoint(weights_path("words-open")).model
    *finer, coarsest = start.spec.boxes
    model = SSD(replace(start.spec, boxes=(*finer, (*coarsest, (60, 300))))).eval()
    _transfer(start, model, None)
    images = torch.from_numpy(sample_scene("words", (256, 192)).image[None])
    before, after = start(images).outputs(), model(images).outputs()
    count = before["scores"].shape[1]
    assert after["scores"].shape[1] > count
    for name in ("boxes", "scores", "angles", "flips"):
        torch.testing.assert_close(after[name][:, :count], before[name], atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_killed_run_resumes_to_the_same_weights(cli, tmp_path, optimizer):
    recipe = tmp_path / "mine.toml"
    recipe.write_text(f"base = '{TINY}'\ntrain.optimizer = '{optimizer}'")

    def kill(step, *_):
        if step == 6:
            raise KeyboardInterrupt

    cli("train", "--recipe", recipe, "-o", "whole", "--device", "cpu")
    with pytest.raises(KeyboardInterrupt):
        train(load_recipe(str(recipe)), Options(tmp_path / "killed", device="cpu"), kill)
    cli("train", "--recipe", recipe, "-o", "killed", fails="--resume")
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
    assert "validation F" in cli("train", "--weights", "words", "--data", "synth", "--steps", 3).err
    tuned = load_checkpoint(tmp_path / "runs/train/best.safetensors")
    assert tuned.manifest.classes == ("name", "price")
    assert tuned.manifest.terms.startswith(load_checkpoint(weights_path("words")).manifest.terms)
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


def relabel(folder, names):
    labels = json.loads((folder / "annotations.json").read_text())
    labels["categories"] = [{"id": index + 1, "name": name} for index, name in enumerate(names)]
    for index, entry in enumerate(labels["annotations"]):
        entry["category_id"] = 1 + index % len(names)
    (folder / "annotations.json").write_text(json.dumps(labels))


@pytest.fixture
def own(cli, tmp_path):
    cli("data", "synth", "--easy", "--count", 4, "--size", "256x192", "-o", "own")
    return tmp_path / "own"


def test_terms_are_those_of_the_recipe_the_weights_and_the_data(own, tmp_path):
    def terms(**request):
        return resolve(Request(**request))[0].terms

    shipped = load_checkpoint(weights_path("words")).manifest.terms
    rendered = tmp_path / "rendered.toml"
    rendered.write_text('base = "words-open"\nterms = ""\ndata = [{ synth = "words" }]\n')
    assert "No data set's terms apply" in terms(recipe=str(rendered))
    assert terms(recipe=str(rendered), weights="words") == shipped
    with_data = terms(recipe=str(rendered), data=(str(own),))
    assert "No data set" not in with_data
    assert "its owner" in with_data
    assert str(own.parent) not in with_data
    assert terms(weights="words", data=(str(own),)).startswith(shipped)
    assert all(name in terms() for name in ("ICDAR 2013", "Total-Text", "SROIE", "BSDS500", "ImageNet"))
    assert "ICDAR" not in terms(data=(str(own),))


def test_the_open_weights_and_their_fine_tunes_learn_from_nothing_that_restricts_use(own):
    shipped = load_checkpoint(weights_path("words-open")).manifest.terms
    assert "from random weights" in shipped
    assert set(re.findall(r"\((.*?)\)", shipped)) == {"CC BY 2.0", "CC BY 4.0"}
    recipe, _ = resolve(Request(weights="words-open", data=(str(own),)))
    assert [source.path for source in recipe.data] == [str(own)]
    assert recipe.terms.startswith(shipped)
    assert not re.search("ImageNet|BSDS|2013|Total-Text", recipe.terms)


def test_repeats_serve_each_batch_again_within_its_phase():
    phases = Phase(((64, 64), (96, 64)), steps=200, batch=1), Phase(((32, 32),), steps=70, batch=1)
    recipe = replace(load_recipe(str(TINY)), phases=phases)
    batches = Batches(replace(recipe, train=replace(recipe.train, repeats=2)), ROOT)
    origins = [batches.origin(step) for step in range(len(batches))]
    assert all(batches.phase(origin) is batches.phase(step) and origin <= step for step, origin in enumerate(origins))
    assert max(Counter(origins).values()) == 2
    assert len(set(origins[100:200]) - set(origins[:100])) == 50
    assert {batches[origin].images.shape[2] for origin in origins[100:104]} == {64, 96}
    with take_place("cpu") as place:  # As a resumed run is served.
        for step, batch in enumerate(_served(batches, range(150, 270), 0, place), 150):
            assert torch.equal(batch.images, batches[origins[step]].images)


def test_matrices_are_orthogonalised_alike_together_and_alone():
    torch.manual_seed(0)
    matrices = [torch.randn(shape) for shape in ((48, 16), (24, 96), (8, 64))]
    for matrix, together in zip(matrices, orthogonalised(matrices), strict=True):
        torch.testing.assert_close(together, orthogonalised([matrix])[0], atol=0.02, rtol=0)
        assert (torch.linalg.svdvals(together.float()) - 1).abs().max() < 0.4


def test_a_fine_tune_stays_one_when_it_is_named_or_resumed_with_data(cli, own, tmp_path):
    default, _ = resolve(Request(weights="words", data=("own",)))
    assert resolve(Request(recipe="fine-tune", weights="words", data=("own",)))[0] == default
    cli("train", "--recipe", "fine-tune", "--data", "own", fails="--weights")
    cli("train", "--weights", "words", "--data", "own", "--steps", 1, "--threads", 1)
    resumed, _ = resolve(Request(data=("own",), steps=600), tmp_path / "runs/train")
    assert resumed == default


@pytest.mark.parametrize("names", [["0"], ["0", "1"]])
def test_class_names_do_not_change_the_task(own, names):
    relabel(own, names)
    assert resolve(Request(weights="words", data=(str(own),)))[0].task == "words"
    assert resolve(Request(weights="words", data=(str(own),), characters=True))[0].task == "characters"


def test_a_sets_own_split_is_kept(cli, tmp_path):
    for part, count in (("train", 3), ("valid", 2), ("test", 4)):
        cli("data", "synth", "--task", "digits", "--count", count, "-o", f"set/{part}")
    batches = Batches(resolve(Request(str(TINY), ("set",)))[0], tmp_path)
    assert [sample.part for sample in batches.photos[0].samples] == ["train"] * 3
    assert [sample.part for sample in batches.photos[0].held_out] == ["val"] * 2


def test_weights_in_the_runs_folder_are_not_replaced(cli, tmp_path):
    (tmp_path / "best.safetensors").write_bytes(weights_path("words").read_bytes())
    cli("train", "--weights", "best.safetensors", "-o", ".", fails="best.safetensors")


def test_loaders_that_are_not_forked_get_no_copy_of_the_pictures(own):
    batches = Batches(replace(load_recipe(str(TINY)), data=(Source(str(own)),)), ROOT)
    room = batches.photos[0].room
    batches.share_among(4, forked=True)
    assert len(pickle.dumps(batches)) > 100_000
    batches.share_among(4, forked=False)
    assert len(pickle.dumps(batches)) < 50_000
    assert batches.photos[0].room == room // 4


@pytest.mark.parametrize(("capability", "expected"), [((7, 5), False), ((8, 0), True), ((9, 0), True)])
def test_bfloat16_is_used_where_the_gpu_has_it(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert has_bfloat16(torch.device("cuda:0")) is expected


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_loads_and_names_the_terms_of_its_sets(name):
    assert all(source.terms for source in load_recipe(name).data if source.path or source.backgrounds)
