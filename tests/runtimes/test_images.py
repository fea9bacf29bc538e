import io
import os
import struct
import sys
import threading
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from edgetext.runtimes import ImageError, read_image
from edgetext.runtimes.images import read_frame, read_pages, to_input
from edgetext.runtimes.manifest import Resize
from edgetext.runtimes.resize import plan
from tests.helpers import assert_alike, assert_same, encoded, exif, pillow, share_found


def lettering(mode, ground, ink):
    picture = Image.new(mode, (512, 256), ground)
    # One space of this font is so narrow that the model may join the words, whatever the file's format.
    ImageDraw.Draw(picture).text((40, 80), "Fire  Exit", ink, ImageFont.load_default(90))
    return picture


def test_path_bytes_pillow_and_array_agree(detector, scene, photo, tmp_path):
    odd = tmp_path / "写真 é #1.JPG"
    odd.write_bytes(photo.read_bytes())
    expected = detector(scene.image)
    forms = [photo, str(photo), odd, photo.read_bytes(), pillow(scene.image), scene.image]
    for found in [*map(detector, forms), *detector.batch(forms), *detector.stream(forms)]:
        assert_same(found, expected)
    assert_same(detector(scene.image[:, :, ::-1], color="rgb"), expected)
    assert_same(detector(photo, color="rgb"), expected)


@pytest.mark.parametrize(("kind", "options"), [("PNG", {}), ("BMP", {}), ("TIFF", {}), ("WEBP", {"lossless": True})])
def test_lossless_formats_give_the_same_pixels(scene, kind, options):
    np.testing.assert_array_equal(read_image(encoded(pillow(scene.image), kind, **options)), scene.image)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("RGB", "JPEG"),
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("L", "JPEG"),
        ("P", "PNG"),
        ("1", "PNG"),
        ("1", "TIFF"),
        ("LA", "PNG"),
    ],
)
def test_colour_modes(detector, mode, kind):
    picture = lettering("RGB", "white", "navy")
    assert_alike(detector(encoded(picture.convert(mode, dither=Image.Dither.NONE), kind)), detector(picture))


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits(suffix, channels):
    grey = np.asarray(lettering("L", 230, 30))
    deep = np.dstack([grey.astype(np.uint16) * 257] * channels)
    np.testing.assert_array_equal(read_image(cv2.imencode(suffix, deep)[1].tobytes())[:, :, 1], grey)
    np.testing.assert_array_equal(read_image(deep)[:, :, 1], grey)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("layout", ["grey", "colour", "alpha"])
def test_fewer_bits_in_sixteen_are_not_black(suffix, bits, layout):
    picture = np.asarray(lettering("RGB", (230, 200, 170), (90, 30, 0)))
    if layout == "grey":
        picture = picture[:, :, :1]
    deep = picture.astype(np.uint16) << (bits - 8)
    if layout == "alpha":
        deep = np.dstack([deep, np.full(deep.shape[:2], 65535, np.uint16)])
    content = cv2.imencode(suffix, deep)[1].tobytes()
    for form in (deep, content, Image.open(io.BytesIO(content))):
        assert (read_image(form) == picture).all()


def test_each_page_of_twelve_bit_colour():
    pages = [np.asarray(lettering("RGB", (230, 200, 170), ink)) for ink in ("navy", "red")]
    content = cv2.imencodemulti(".tiff", [page.astype(np.uint16) << 4 for page in pages])[1].tobytes()
    np.testing.assert_array_equal(list(read_pages(content)), pages)


def heic(picture, **options):
    file = io.BytesIO()
    pytest.importorskip("pillow_heif").from_pillow(picture).save(file, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["GIF", "AVIF", "HEIC"])
def test_gif_avif_and_heic(kind):
    picture = lettering("RGB", "white", "navy")
    content = heic(picture) if kind == "HEIC" else encoded(picture, kind)
    assert np.abs(read_image(content).astype(int) - read_image(picture)).mean() < 2
    with pytest.raises(ImageError, match="damaged"):
        read_image(content[: len(content) * 3 // 4])


@pytest.mark.parametrize("kind", ["AVIF", "HEIC"])
def test_a_phone_held_upright(kind):
    shown = lettering("RGB", "white", "navy")
    stored, tags = shown.transpose(Image.Transpose.ROTATE_90), exif(6).tobytes()
    content = heic(stored, exif=tags) if kind == "HEIC" else encoded(stored, kind, exif=tags)
    assert np.abs(read_image(content).astype(int) - read_image(shown)).mean() < 2


def test_heic_without_its_plugin_names_the_fix(monkeypatch):
    content = heic(Image.new("RGB", (64, 64)))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match="pip install pillow-heif"):
        read_image(content)


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PNG", "WEBP"])
def test_no_page_is_dropped_in_silence(kind):
    tones = (10, 120, 250)
    first, *others = (Image.new("RGB", (40, 30), (tone,) * 3) for tone in tones)
    content = encoded(first, kind, save_all=True, append_images=others, lossless=True)
    assert tuple(page.mean() for page in read_pages(content)) == tones
    with pytest.raises(ImageError, match="has 3 pages"):
        read_image(content)
    chosen = Image.open(io.BytesIO(content))
    chosen.seek(1)
    assert read_image(chosen).mean() == tones[1]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_page_answers_to_the_pixel_limit_and_may_be_cut_off():
    content = encoded(Image.new("L", (8, 8)), "TIFF", save_all=True, append_images=[Image.new("L", (90, 90))] * 2)
    with pytest.raises(ImageError, match="90x90, over the limit of 100 "):
        list(read_pages(content, max_pixels=100))
    with pytest.raises(ImageError, match="cut off"):
        list(read_pages(content[: len(content) // 3]))


@pytest.mark.parametrize("kind", ["TIFF", "MPO"])
def test_a_preview_is_not_a_page(kind):
    preview = Image.new("RGB", (16, 12))
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    content = encoded(Image.new("RGB", (64, 48)), kind, save_all=True, append_images=[preview])
    assert Image.open(io.BytesIO(content)).n_frames == 2
    assert read_image(content).shape == (48, 64, 3)


def test_an_app_can_lower_the_pixel_limit(scene, photo):
    for form in (photo, scene.image, pillow(scene.image)):
        assert read_frame(form, max_pixels=640 * 480).width == 640
        with pytest.raises(ImageError, match="limit of 307,199"):
            read_frame(form, max_pixels=640 * 480 - 1)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations(scene, kind, orientation):
    stored = pillow(scene.image[:96, :160])
    content = (
        encoded(stored, kind, exif=exif(orientation), quality=98)
        if kind == "JPEG"
        else encoded(stored, kind, exif=exif(orientation), lossless=True)
    )
    stored.getexif()[0x0112] = orientation
    upright, frame = np.asarray(ImageOps.exif_transpose(stored))[:, :, ::-1], read_frame(content)
    assert (frame.height, frame.width, 3) == frame.pixels.shape == upright.shape
    assert np.abs(frame.pixels.astype(int) - upright).mean() < (4 if kind == "JPEG" else 1e-9)


@pytest.mark.parametrize(("ink", "ground"), [("black", "white"), ("white", "black")])
@pytest.mark.parametrize("palette", [False, True])
def test_text_on_a_transparent_ground(detector, ink, ground, palette):
    clear = Image.new("RGBA", (512, 256), ink)
    clear.putalpha(lettering("L", 0, 255))
    assert_alike(
        detector(encoded(clear.quantize() if palette else clear, "PNG")), detector(lettering("RGB", ground, ink)), 0.9
    )


def test_dark_and_light_text_together_on_a_transparent_ground(detector):
    clear = np.vstack([np.asarray(lettering("RGBA", (0, 0, 0, 0), ink)) for ink in ("black", "white")])
    assert [len(line.parts) for line in detector(Image.fromarray(clear)).lines()] == [2, 2]


@pytest.mark.parametrize(
    ("ink", "logo"), [("white", "navy"), ("white", "black"), ("black", "white"), ("gray", "black"), ("yellow", "gray")]
)
def test_small_words_stand_out_beside_a_large_logo_on_a_transparent_ground(ink, logo):
    clear = Image.new("RGBA", (900, 900))
    pen = ImageDraw.Draw(clear)
    pen.ellipse((50, 90, 850, 890), logo)
    pen.text((20, 20), "Exit", ink, ImageFont.load_default(24))
    word = cv2.cvtColor(read_image(clear), cv2.COLOR_BGR2GRAY)[:60, :100]
    assert np.ptp(word) > 80


def test_a_stream_of_pillow_images_keeps_their_orientation(detector, scene):
    content = encoded(pillow(scene.image).transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif(6))
    found, error = detector.stream((Image.open(io.BytesIO(c)) for c in (content, content[:3000])), return_errors=True)
    assert_same(found, detector(content))
    assert isinstance(error, ImageError)


def test_array_layouts(detector, scene):
    expected = detector(scene.image)
    wide = np.zeros((960, 1300, 3), np.uint8)
    wide[::2, 20::2] = scene.image
    padding = np.zeros((480, 640, 1), np.uint8)
    for array in (
        wide[::2, 20::2],
        np.asfortranarray(scene.image),
        np.dstack([scene.image, padding]),
        np.dstack([scene.image, ~padding]),
    ):
        assert_same(detector(array), expected)
    grey = scene.image[:, :, 1]
    assert_same(detector(grey), detector(np.dstack([grey] * 3)))
    assert_same(detector(grey[:, :, None]), detector(grey))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((48, 64, 3), np.float32), "convert it to uint8"),
        (np.zeros((3, 48, 64), np.uint8), "transpose"),
        (np.zeros((2, 48, 64, 3), np.uint8), "batch"),
        (np.zeros((0, 64, 3), np.uint8), "no pixels"),
        (b"%PDF-1.7 and so on", "Render its pages"),
        (None, "cv2.imread"),
        ("missing.jpg", "missing.jpg"),
    ],
)
def test_what_is_not_an_image(detector, image, message):
    with pytest.raises(ImageError, match=message):
        detector(image)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (5000, 1), (2, 3), (480, 640)])
@pytest.mark.parametrize("value", [0, 128, 255])
def test_tiny_and_blank_images_are_empty(detector, shape, value):
    found = detector(np.full((*shape, 3), value, np.uint8))
    assert found.boxes.shape == (0, 4)
    assert found.lines() == []


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP"])
@pytest.mark.parametrize("share", [0, 0.001, 0.6])
def test_a_cut_off_file_is_named(detector, scene, tmp_path, kind, share):
    content, path = encoded(pillow(scene.image), kind), tmp_path / "broken.img"
    path.write_bytes(content[: int(len(content) * share)])
    with pytest.raises(ImageError, match=r"broken\.img"):
        detector(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 60_000])
def test_the_pixel_limit_is_checked_before_decoding(side):
    content = bytearray(encoded(Image.new("L", (8, 8)), "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(ImageError, match="limit of 160,000,000"):
        read_image(bytes(content))


def test_a_large_jpeg_is_decoded_small_and_gives_the_same_boxes(detector, scene):
    large = cv2.resize(scene.image, (3901, 2925), interpolation=cv2.INTER_CUBIC)
    content = encoded(pillow(large).transpose(Image.Transpose.ROTATE_90), "JPEG", quality=92, exif=exif(6))
    frame = detector.read(content)
    assert (frame.width, frame.height, frame.pixels.shape[1]) == (3901, 2925, 976)
    found, expected = detector(content), detector(large)
    assert_alike(found, expected)
    assert share_found(found.boxes, expected.boxes, 0.85) > 0.9  # Resampling may turn a tie between two candidates.


def test_a_large_jpeg_from_a_pipe_has_all_its_pixels(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[encoded(Image.new("L", (2000, 1600)), "JPEG")], daemon=True).start()
    assert read_frame(pipe, resize=Resize()).pixels.shape == (1600, 2000, 3)


def test_shrinking_does_not_alias():
    stripes = np.zeros((3000, 4000, 3), np.uint8)
    stripes[:, ::2] = 255
    assert np.ptp(to_input(read_frame(stripes), Resize())) <= 2


def test_every_size_keeps_its_shape_and_is_padded_to_the_stride():
    for width, height in np.random.default_rng(0).integers(1, 9000, (300, 2)).tolist():
        layout = plan(Resize(), width, height)
        assert max(layout[:2]) == 512
        assert abs(layout.width * height - layout.height * width) <= max(width, height)
        assert all(
            0 <= padded - side < 32 and padded % 32 == 0 for side, padded in zip(layout[:2], layout[2:], strict=True)
        )
