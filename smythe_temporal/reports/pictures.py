"""How the picture of a cited page is put into HTML."""

from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import quote, urlencode

from smythe_temporal.client.pictures import CitedPage
from smythe_temporal.client.quotes import CitedPlace
from smythe_temporal.documents.pictures.spec import Picture
from smythe_temporal.spec.base import digest

_MARGIN = 0.07
"""The share of the page's height that a close-up shows above and below its quote."""


def address(run_id: str, place: CitedPlace) -> str:
    """Returns where the console shows a place. URLs are logged, so it has none of the quote."""
    edges = [edge for span in place.spans for edge in span]
    query = urlencode({"file": place.file, "page": place.page, "at": edges}, doseq=True)
    return f"/runs/{quote(run_id, safe='')}/pages?{query}"


def distinct(cited: Iterable[list[CitedPage]]) -> list[Picture]:
    """Returns each picture once, however many citations show it."""
    return list(dict.fromkeys(each.picture for pages in cited for each in pages if each.picture))


def name(picture: Picture) -> str:
    """Returns the id of a picture's element."""
    return f"page-{digest(url(picture))[:16]}"


def url(picture: Picture) -> str:
    """Returns a picture as a `data:` URL."""
    return f"data:image/webp;base64,{b64encode(picture.data).decode()}"


def close_up(page: CitedPage) -> tuple[int, int]:
    """Returns the top and the height of the band of a page that holds its highlight."""
    assert page.picture
    height = page.picture.height
    margin = max(height, page.picture.width) * _MARGIN
    top = max(min(area.top for area in page.areas) - margin, 0)
    bottom = min(max(area.bottom for area in page.areas) + margin, height)
    return round(top), round(bottom - top)
