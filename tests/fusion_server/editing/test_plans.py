import io
import os
import time
from functools import partial

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from crossfix.fusion_server.editing import apart, plans
from crossfix.fusion_server.editing.apart import run_apart
from crossfix.fusion_server.editing.plans import read_plan
from crossfix.shared.errors import InputError


def encoded(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def pixels(plan):
    return np.asarray(Image.open(io.BytesIO(plan.contents)), int)


def test_a_page_of_a_pdf_is_rendered():
    pages = [Image.new("RGB", (40, 30), "white"), Image.new("RGB", (20, 40), "red")]
    document = encoded(pages[0], "PDF", save_all=True, append_images=pages[1:])
    plan = read_plan(document, 2)
    assert (plan.size_px, plan.pages) == ((2048, 4096), 2)
    assert np.abs(pixels(plan)[2000, 1000] - [255, 0, 0]).max() < 5
    with pytest.raises(InputError, match="no page 3"):
        read_plan(document, 3)


def test_only_the_pixels_of_a_picture_are_kept_on_white():
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", "<script>alert(1)</script>")
    plan = read_plan(encoded(Image.new("RGBA", (300, 200)), "PNG", pnginfo=text) + b"<script>", 1)
    assert b"script" not in plan.contents
    assert (pixels(plan) == 255).all()


def test_a_photograph_is_turned_upright_and_a_large_one_is_reduced():
    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was held on its side.
    assert read_plan(encoded(Image.new("RGB", (8192, 100)), "JPEG", exif=exif), 1).size_px == (50, 4096)


def test_a_scan_in_sixteen_bits_keeps_its_greys():
    scan = Image.fromarray(np.full((100, 100), 0x8000, np.uint16))
    assert np.abs(pixels(read_plan(encoded(scan, "TIFF"), 1)) - 128).max() <= 1


@pytest.mark.parametrize(
    ("upload", "cause"),
    [
        (b"<svg onload='alert(1)'/>", "must be a PDF, or a picture"),
        (b"", "must be a PDF, or a picture"),
        (b"%PDF-1.7 and no more", "PDF cannot be read"),
        (encoded(Image.effect_noise((99, 99), 50), "PNG")[:999], "damaged"),
        (encoded(Image.new("1", (2000, 1000)), "PNG"), "over 1 million pixels"),
    ],
    ids=["svg", "empty", "pdf", "cut off", "large"],
)
def test_what_is_no_plan_is_refused(upload, cause, monkeypatch):
    monkeypatch.setattr(plans, "MAX_PIXELS", 1_000_000)
    with pytest.raises(InputError, match=cause):
        read_plan(upload, 1)


def test_a_reader_that_dies_or_hangs_is_an_error_of_the_upload(monkeypatch):
    with pytest.raises(InputError, match="damaged"):
        run_apart(partial(os._exit, 1))
    monkeypatch.setattr(apart, "MAX_READING_S", 0.2)
    with pytest.raises(InputError, match="took over"):
        run_apart(partial(time.sleep, 60))
