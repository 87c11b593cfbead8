"""E-mail messages, with their attachments."""

import mimetypes
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import Message

from smythe_temporal.documents.readers.html import html_sections
from smythe_temporal.documents.readers.parts import Attachment, Part, Unread, decode
from smythe_temporal.documents.spec import Section

_HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Subject")


def read_mail(data: bytes) -> Iterator[Part]:
    message = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=policy.default)
    headers = (f"{name}: {message[name]}" for name in _HEADERS if name in message)
    yield Section(text="\n".join(headers), place="headers")
    yield from _content(message)


def _content(part: Message) -> Iterator[Part]:
    kind, name = part.get_content_type(), part.get_filename()
    if kind == "message/rfc822":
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
        except LookupError as error:
            yield Unread("damaged", f"It cannot be decoded ({error}). Save it as PDF.", "body")
    else:
        yield Attachment(name or f"unnamed{mimetypes.guess_extension(kind) or ''}", _bytes(part))


def _body(part: Message) -> Iterator[Part]:
    text = decode(_bytes(part), part.get_content_charset())
    if part.get_content_type() == "text/html":
        yield from html_sections(text)
    else:
        yield Section(text=text.strip(), place="body")


def _children(part: Message) -> list[Message]:
    return [child for child in part.get_payload() if isinstance(child, Message)]


def _bytes(part: Message) -> bytes:
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""
