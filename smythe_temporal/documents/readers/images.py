"""TIFF, JPEG and PNG, whose every page is left to OCR."""

from io import BytesIO

from PIL import Image, ImageOps, UnidentifiedImageError

from smythe_temporal.documents import limits
from smythe_temporal.documents.readers.model import Part, Unread
from smythe_temporal.documents.readers.pages import OCR_PIXELS, counted

SIGNATURES = (b"\x89PNG", b"\xff\xd8", b"II", b"MM")
_SCREEN_PIXELS = 1600
"""A picture that is smaller has letters of too few pixels, and is enlarged."""


def read_image(data: bytes) -> list[Part]:
    """Counts the pages of a picture."""
    with _opened(data) as image:
        count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    return counted(count, range(1, min(count, limits.MAX_PAGES) + 1))


def draw_page(data: bytes, number: int, mode: str = "L") -> Image.Image:
    """Returns a page upright, on white and with square pixels. For OCR, it is grey."""
    with _opened(data) as image:
        image.seek(number - 1)
        across, down = (float(each) or 1 for each in image.info.get("dpi", (1, 1)))
        page = _flattened(ImageOps.exif_transpose(image)).convert(mode)
    width, height = page.width, page.height * (across / down if 1 < across / down < 3 else 1)
    longest = max(width, height)
    scale = 2 if longest < _SCREEN_PIXELS else min(1, OCR_PIXELS / longest)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return page.resize(size, Image.Resampling.LANCZOS)


def _opened(data: bytes) -> Image.Image:
    try:
        return Image.open(BytesIO(data), formats=["TIFF", "JPEG", "PNG"])
    except Image.DecompressionBombError as error:
        raise Unread("limit", "It has too many pixels. Save it smaller.") from error
    except UnidentifiedImageError as error:
        raise Unread("damaged", "It is not a picture that opens. Ask for a new copy.") from error


def _flattened(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Converting would clip 16 bits to 8, not scale them.
        return image.convert("I").point(lambda shade: shade / 256).convert("L")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image
