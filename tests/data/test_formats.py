import json

import numpy as np
import pytest
from PIL import Image

from edgetext.data.read import read_dataset
from edgetext.runtimes.errors import DataError
from tests.helpers import exif

BOX = [10, 20, 110, 60]


def voc(x1=10, size=(200, 100)):
    corners = f"<xmin>{x1}</xmin>\n<ymin>20</ymin><xmax>110.0</xmax><ymax>60</ymax>"
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    entry = f"<object><name>sign</name><bndbox>{corners}</bndbox></object>"
    return f"<annotation><filename>old.jpg</filename>{sides}\n{entry}</annotation>"


def coco(bbox=(10, 20, 100, 40.0), size=(200, 100), category=7):
    return json.dumps(
        {
            "images": [{"id": 3, "file_name": "C:\\shots\\a.jpg", "width": size[0], "height": size[1]}],
            "categories": [{"id": 7, "name": "sign"}],
            "annotations": [{"image_id": 3, "category_id": category, "bbox": bbox}],
        },
        indent=1,
    )


FILES = {
    "icdar 2013 train": ("gt/gt_a.txt", '10 20 109 59 "1, 2"\n'),
    "icdar 2013 test": ("gt_a.txt", '10, 20, 109, 59, "1, 2"\n'),
    "icdar 2015": ("gt/gt_a.txt", "10,20,110,20,110.0,60,10,60,1,000,000\n"),
    "polygons": ("gt/a.txt", "10,20,60,25,110,20,110,60,60,55,10,60,2024\n"),
    "yolo": ("labels/a.txt", "0 0.3 0.4 0.5 0.4\n"),
    "yolo polygons": ("labels/a.txt", "0 0.05 0.2 0.55 0.2 0.55 0.6\n"),
    "paddle": (
        "Label.txt",
        'images/a.jpg\t[{"transcription": "a, b", "points": [[10,20],[110,20],[110,60],[10,60]]}]\n',
    ),
    "paddle from a spreadsheet": (
        "Label.txt",
        'images/a.jpg\t"[{""transcription"": ""a, b"", ""points"": [[10,20],[110,20],[110,60],[10,60]]}]"\n',
    ),
    "voc": ("Annotations/a.xml", voc()),
    "coco": ("annotations/instances.json", coco()),
}
SAVED = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", " \n\n"),
}


def folder(root, name, content, orientation=1):
    (root / "images").mkdir(exist_ok=True)
    Image.new("RGB", (200, 100)).save(root / "images/a.JPG", "JPEG", exif=exif(orientation))
    (root / "images/._a.jpg").write_bytes(b"resource fork")
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("kind", FILES)
def test_each_format_is_recognised_however_it_was_saved(tmp_path, kind, saved):
    name, text = FILES[kind]
    (sample,) = read_dataset(folder(tmp_path, name, SAVED[saved](text)))
    np.testing.assert_allclose(sample.boxes, [BOX], atol=1e-3)
    assert sample.size == (200, 100)


def test_text_and_dont_care(tmp_path):
    lines = [f"1,2,9,2,9,8,1,8,{text}" for text in ("###", "6,000", "12", "a,b", "$5,000", '"7"')]
    (sample,) = read_dataset(folder(tmp_path, "gt_a.txt", "\n".join(lines)))
    assert [region.text for region in sample.regions] == ["###", "6,000", "12", "a,b", "$5,000", "7"]
    assert sample.ignore.tolist() == [True] + [False] * 5
    assert sample.boxes.tolist() == [[1, 2, 9, 8]] * 6


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("gt_a.txt", '1,2,30,40,"a"\n\n1,2,x,40,"b"', r"gt_a\.txt, line 3"),
        ("gt_a.txt", '1,2,30,40,"a"\n50,2,30,40,"b"', "line 2: the box .* ends before it starts"),
        ("gt_a.txt", '1,2,30,40,"a"\n500,2,900,40,"b"', "line 2: the box .* lies outside"),
        ("gt_a.txt", "1,2,9,2,9,8,1,8,a\n1,2,9,2,9,8,1,b", "line 2"),
        ("gt_a.txt", '1,2,30,40,"a"\n1,2,30,40,"é"'.encode("cp1252"), "line 2: this is not UTF-8"),
        ("gt_b.txt", '1,2,30,40,"a"', "not under"),
        ("a.txt", "0 .5 .5 .1 .1\n0 .5 .5 .1", r"a\.txt, line 2"),
        ("a.txt", "0 50 40 20 30", r"a\.txt, line 1"),
        ("Label.txt", 'a.jpg\t[]\na.jpg\t[{"points": 3}]', r"Label\.txt, line 2"),
        ("a.xml", voc(x1=""), "object 1: 'xmin' is missing"),
        ("a.xml", voc()[:-9], "line 3"),
        ("a.json", coco(bbox=(1, 2, 3)), "annotation 1"),
        ("a.json", coco(category=8), "category_id is not listed"),
        ("a.json", coco(size=(400, 200)), "made for 400x200"),
        ("digitStruct.mat", "MATLAB 5.0", "7.3"),
        ("notes.md", "", "no labels"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        read_dataset(folder(tmp_path, name, content))


def test_two_sets_in_one_folder_are_not_guessed_between(tmp_path):
    folder(folder(tmp_path, *FILES["coco"]), *FILES["voc"])
    with pytest.raises(DataError, match="several sets"):
        read_dataset(tmp_path)
    assert len(read_dataset(tmp_path / FILES["coco"][0])) == 1


@pytest.mark.parametrize(
    ("name", "content", "size"),
    [
        (*FILES["icdar 2013 test"], (200, 100)),
        (*FILES["yolo"], (100, 200)),
        ("a.json", coco(), (200, 100)),
        ("a.json", coco((10, 20, 50, 150), (100, 200)), (100, 200)),
        ("a.xml", voc(), (200, 100)),
    ],
)
def test_labels_meet_the_pixels_they_were_drawn_on(tmp_path, name, content, size):
    (sample,) = read_dataset(folder(tmp_path, name, content, orientation=6))
    assert sample.read().shape[1::-1] == sample.size == size


@pytest.mark.parametrize(("name", "content"), [("gt_a.txt", '10,20,60,115,"a"'), FILES["paddle"]])
def test_boxes_that_contradict_the_orientation_stop_the_reader(tmp_path, name, content):
    with pytest.raises(DataError, match=r"EXIF turns a\.JPG"):
        read_dataset(folder(tmp_path, name, content, orientation=6))


def content(path):
    return [(s.path.name, [r.name for r in s.regions], s.boxes.round(1).tolist()) for s in read_dataset(path)]


@pytest.mark.parametrize("kind", ["voc", "svhn", "coco", "yolo"])
def test_converting_keeps_boxes_and_digits(cli, tmp_path, kind):
    cli("data", "synth", "--task", "digits", "--easy", "--count", 9, "-o", "first")
    cli("data", "convert", "--data", "first", "--to", kind, "-o", "second")
    for before, after in zip(content(tmp_path / "first"), content(tmp_path / "second"), strict=True):
        assert before[:2] == after[:2]
        np.testing.assert_allclose(before[2], after[2], atol=0.11)
    cli("data", "convert", "--data", "first", "--to", kind, "-o", "second", fails="already holds")


def test_a_conversion_that_would_lose_something_writes_nothing(cli, tmp_path):
    (tmp_path / "set").mkdir()
    folder(tmp_path / "set", "gt_a.txt", '1,2,30,40,"###"\n1,50,30,60,"<a> & \\"b\\""')
    cli("data", "convert", "--data", "set", "--to", "yolo", "-o", "out", fails="don't-care")
    assert [path.name for path in tmp_path.iterdir()] == ["set"]
    cli("data", "convert", "--data", "set", "--to", "icdar", "-o", "out")
    assert [region.text for region in read_dataset(tmp_path / "out")[0].regions] == ["###", '<a> & "b"']


def test_the_three_forms_of_svhn_agree(data):
    forms = [content(data / "svhn" / name)[:40] for name in ("test", "formats/voc", "formats/digitstruct")]
    assert forms[0] == forms[1] == forms[2]
    assert forms[0][1][1] == ["2", "1", "0"]


@pytest.mark.parametrize(("name", "images", "ignores"), [("icdar2013/train", 194, 59), ("icdar2013/test", 231, 0)])
def test_icdar_2013(data, name, images, ignores):
    samples = read_dataset(data / name)
    assert (len(samples), sum(sample.ignore.any() for sample in samples)) == (images, ignores)


def test_quadrilaterals_and_polygons(data):
    assert {len(r.outline) for sample in read_dataset(data / "icdar2015/train") for r in sample.regions} == {4}
    assert sum(len(r.outline) < 4 for sample in read_dataset(data / "totaltext/train") for r in sample.regions) == 37


def test_a_turned_photo_with_boxes_on_its_stored_pixels(data):
    sample = next(sample for sample in read_dataset(data / "photos") if sample.path.name == "img_39.jpg")
    assert sample.read().shape[1::-1] == Image.open(sample.path).size
