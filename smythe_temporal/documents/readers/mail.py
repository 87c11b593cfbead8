"""E-mail messages. Attachments are handed up as files."""

import mimetypes
from collections.abc import Iterator
from dataclasses import replace
from email import message_from_bytes, policy
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message

from smythe_temporal.documents.readers.decoding import decode, open_text
from smythe_temporal.documents.readers.html import read_html
from smythe_temporal.documents.readers.model import (
    Attachment,
    Field,
    Paragraph,
    Part,
    Region,
    Unread,
)
from smythe_temporal.documents.readers.render import one_line
from smythe_temporal.documents.readers.rtf import read_rtf

_HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Subject")
_SIGNATURES = ("pkcs7-signature", "x-pkcs7-signature", "pgp-signature")


def read_mail(data: bytes) -> Iterator[Part]:
    """Reads an EML file, or a web page that was saved as one file."""
    message = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=policy.default)
    given = {name.title(): text for name, text in reversed(list(message.raw_items()))}
    yield Region(
        [Field(name, _header(given[name])) for name in _HEADERS if name in given], "headers"
    )
    yield from _content(message)


def _header(raw: str) -> str:
    """`email` takes a charset's label for the name of a Python codec, which may hold less."""
    try:
        text = decode(one_line(raw).encode(errors="surrogateescape"))
        words = decode_header(text) if text.isascii() else [(text, None)]
        return one_line(
            "".join(w if isinstance(w, str) else decode(w, label) for w, label in words)
        )
    except (HeaderParseError, Unread):  # A broken header must not cost the message.
        return one_line(raw)


def _content(part: Message) -> Iterator[Part]:
    kind, name = part.get_content_type(), part.get_filename()
    if kind == "message/rfc822" and _children(part):
        name = f"{(name or 'message').removesuffix('.eml')}.eml"
        yield Attachment(name, _children(part)[0].as_bytes())
    elif kind == "multipart/alternative" and _children(part):
        # The last is the richest. The plain one may only say to open the other.
        shown = [each for each in _children(part) if each.get_content_type() != "text/calendar"]
        yield from _content((shown or _children(part))[-1])
    elif part.is_multipart():
        for child in _children(part):
            yield from _content(child)
    elif not name and part.get_content_maintype() in ("text", "multipart", "message"):
        try:
            yield from _body(part)
        except Unread as unread:  # The attachments may still be whole.
            yield replace(unread, place="body")
    elif part.get_content_subtype() not in _SIGNATURES:
        yield Attachment(name or f"unnamed{mimetypes.guess_extension(kind) or ''}", _bytes(part))


def _body(part: Message) -> Iterator[Part]:
    # Mail programs write us-ascii by default, whatever the text is.
    charset = None if (label := part.get_content_charset()) == "us-ascii" else label
    if part.get_content_type() == "text/html":
        yield from read_html(_bytes(part), charset)
    elif part.get_content_type() == "text/rtf":
        yield from read_rtf(_bytes(part))
    else:
        text, doubts = open_text(_bytes(part), charset)
        yield from doubts
        yield Region([Paragraph(text.read().strip())], "body")


def _children(part: Message) -> list[Message]:
    return [child for child in part.get_payload() if isinstance(child, Message)]


def _bytes(part: Message) -> bytes:
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""
