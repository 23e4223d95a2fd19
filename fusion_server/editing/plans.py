"""Turning an uploaded picture or PDF page into a plan.

Only its pixels are kept. They are encoded afresh, so no script, link or metadata of the upload reaches the site.
"""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path

import pypdfium2
from PIL import Image, ImageOps

from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import write_files

#: An A0 sheet that is scanned at 300 dpi has 140 million.
MAX_PIXELS = 150_000_000
#: The longer side of a kept plan: 2.5 cm to a pixel for a building of 100 m, and within what a phone can draw.
SIDE_PX = 4096
#: Where plans are kept, beside the site file, and how much they may take.
FOLDER, MAX_FOLDER_BYTES = "plans", 1 << 30
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "GIF", "BMP")


@dataclass(frozen=True)
class Plan:
    """A picture that is ready to be kept."""

    contents: bytes
    suffix: str
    size_px: tuple[int, int]
    #: How many pages the upload has.
    pages: int


def read_plan(upload: bytes, page: int) -> Plan:
    """Decode a picture, or render a page of a PDF, counted from 1."""
    is_pdf = b"%PDF-" in upload[:1024]
    try:
        picture, pages = _render(upload, page) if is_pdf else (_decode(upload), 1)
    except (InputError, MemoryError):
        raise
    except Image.UnidentifiedImageError as error:
        raise InputError(f"a plan must be a PDF, or a picture in {', '.join(_FORMATS)}") from error
    except Exception as error:  # Each decoder has its own ways to fail.
        raise InputError(f"{'the PDF cannot be read' if is_pdf else 'the picture is damaged'}: {error}") from error
    encoded = io.BytesIO()
    picture.info.clear()
    picture.save(encoded, "PNG", compress_level=3)
    suffix = "png"
    if encoded.tell() > picture.width * picture.height // 4:  # A scan or a photograph, on which PNG gains little.
        encoded, suffix = io.BytesIO(), "jpg"
        picture.save(encoded, "JPEG", quality=88)
    return Plan(encoded.getvalue(), suffix, picture.size, pages)


def keep_plan(plan: Plan, site_folder: Path) -> str:
    """Write a plan, and return its name for the site file. Its contents give the name, so it replaces no other."""
    name = f"{FOLDER}/{hashlib.sha256(plan.contents).hexdigest()[:16]}.{plan.suffix}"
    if sum(path.stat().st_size for path in (site_folder / FOLDER).glob("*")) > MAX_FOLDER_BYTES:
        raise InputError(f"{site_folder / FOLDER} holds over {MAX_FOLDER_BYTES >> 30} GB: delete the unused plans")
    write_files({site_folder / name: plan.contents})
    return name


def _render(upload: bytes, page: int) -> tuple[Image.Image, int]:
    document = pypdfium2.PdfDocument(upload)
    if page > len(document):
        raise InputError(f"there is no page {page}: the PDF has {len(document)}")
    sheet = document[page - 1]
    return sheet.render(scale=SIDE_PX / max(sheet.get_size())).to_pil().convert("RGB"), len(document)


def _decode(upload: bytes) -> Image.Image:
    Image.MAX_IMAGE_PIXELS = None  # The size is checked here, before anything is decoded.
    picture: Image.Image = Image.open(io.BytesIO(upload), formats=_FORMATS)
    if picture.width * picture.height > MAX_PIXELS:
        raise InputError(f"the picture has over {MAX_PIXELS // 10**6} million pixels; export a smaller one")
    if picture.mode.startswith("I;16"):  # Converting would clip its greys to white.
        picture = picture.convert("I").point(lambda grey: grey / 256)
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((SIDE_PX, SIDE_PX), Image.Resampling.LANCZOS)
    picture = ImageOps.exif_transpose(picture).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
