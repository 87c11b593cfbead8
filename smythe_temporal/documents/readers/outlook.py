"""Outlook's MSG files, which are made into ordinary messages and read as those."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from email.message import EmailMessage
from email.utils import format_datetime
from io import BytesIO

import compressed_rtf  # type: ignore[import-untyped]
from olefile import OleFileIO  # type: ignore[import-untyped]
from oxmsg import Message
from oxmsg.attachment import Attachment
from oxmsg.domain import constants
from oxmsg.storage import Storage

from smythe_temporal.documents.readers.mail import read_mail
from smythe_temporal.documents.readers.model import Part
from smythe_temporal.documents.readers.render import one_line

_RECIPIENTS = {"To": 1, "Cc": 2, "Bcc": 3}
_PROPERTIES, _INNER_MESSAGE = "__properties_version1.0", "__substg1.0_3701000D"


def read_outlook(data: bytes) -> Iterator[Part]:
    """Reads an MSG file."""
    with OleFileIO(BytesIO(data)) as ole:
        return read_mail(_as_mail(Storage.from_ole(ole)).as_bytes())


def _as_mail(storage: Storage) -> EmailMessage:
    message, mail = Message(storage), EmailMessage()
    headers = {"From": message.sender, "Subject": message.subject}
    headers["Date"] = format_datetime(message.sent_date) if message.sent_date else None
    for name, kind in _RECIPIENTS.items():
        headers[name] = ", ".join(
            f'"{each.name}" <{each.email_address}>' if each.name else each.email_address
            for each in message.recipients
            if each.properties.int_prop_value(constants.PID_RECIPIENT_TYPE) == kind
        )
    for name, text in headers.items():
        if text:
            mail[name] = one_line(text)
    _add_body(mail, message)
    for each in storage.iter_attachment_storages():
        _attach(mail, each)
    return mail


def _add_body(mail: EmailMessage, message: Message) -> None:
    """Takes the richest body, since the plain one shows struck and hidden text as live."""
    with suppress(UnicodeError):  # The code page is that of the plain body, and may not fit.
        if html := message.html_body:
            return mail.set_content(html, subtype="html")
    if rtf := message.properties.binary_prop_value(constants.PID_RTF_COMPRESSED):
        return mail.set_content(compressed_rtf.decompress(rtf), "text", "rtf")
    return mail.set_content(message.body or "")


def _attach(mail: EmailMessage, storage: Storage) -> None:
    attachment = Attachment(storage)
    text = attachment.properties.str_prop_value
    name = attachment.file_name or text(constants.PID_ATTACH_FILENAME)
    name = one_line(name or text(constants.PID_DISPLAY_NAME) or "unnamed")
    inner = next((each for each in storage.storages if each.name == _INNER_MESSAGE), None)
    if inner and any(stream.name == _PROPERTIES for stream in inner.streams):
        mail.add_attachment(_as_mail(_standing_alone(inner)), filename=name.removesuffix(".msg"))
    else:  # One that is only a link has no bytes, and is listed as empty.
        data = attachment.file_bytes or b""
        mail.add_attachment(data, "application", "octet-stream", filename=name)


def _standing_alone(inner: Storage) -> Storage:
    """An attached message has a header that is eight bytes shorter than a file's."""
    streams = (
        replace(each, bytes_=each.bytes_[:24] + bytes(8) + each.bytes_[24:])
        if each.name == _PROPERTIES
        else each
        for each in inner.streams
    )
    return replace(inner, streams=tuple(streams))
