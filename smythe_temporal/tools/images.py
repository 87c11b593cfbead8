"""Fits a tool's image to what models take, since one that is refused fails every later turn."""

from io import BytesIO

from smythe_temporal.spec.provider import Image

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
# Claude's limits: 5 MB as base64, and this many pixels a side in a request with many images.
_MOST_BYTES, _LONGEST_SIDE = 3_750_000, 2000


def viewable(data: bytes) -> Image | str:
    """Returns the image under its true type, shrunk if need be, or else a note in its place."""
    from PIL import Image as pillow  # Slow to import, and few tools return an image.
    from PIL.ImageOps import exif_transpose

    try:
        with pillow.open(BytesIO(data), formats=_FORMATS) as picture:
            if len(data) <= _MOST_BYTES and max(picture.size) <= _LONGEST_SIDE:
                picture.load()
                kind = "jpeg" if picture.format == "MPO" else str(picture.format).lower()
                return Image(media_type=f"image/{kind}", data=data)
            picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            clear = exif_transpose(picture).convert("RGBA")
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError):
        return f"[an image of {len(data):,} bytes, which is damaged or too large to be shown]"
    shrunk = BytesIO()
    on_white = pillow.alpha_composite(pillow.new("RGBA", clear.size, "white"), clear)
    on_white.convert("RGB").save(shrunk, "JPEG", quality=80)
    return Image(media_type="image/jpeg", data=shrunk.getvalue())
