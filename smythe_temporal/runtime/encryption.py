"""Payloads and failures, encrypted on their way into history.

A payload is bound to its run, so that nobody can have it decrypted by pasting it into a run of
their own. One that names no run, as from the codec endpoint, may be sent to any.
"""

from collections.abc import Callable
from copy import copy
from typing import Self

from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    PayloadConverter,
    SerializationContext,
    WithSerializationContext,
)

from smythe_temporal.storage.errors import MissingKey
from smythe_temporal.storage.keys import Forged, Keyring

ENCRYPTED = b"binary/smythe-encrypted"
RUN = "smythe-run"


def encrypt(keyring: Keyring, run_id: str, payload: Payload) -> Payload:
    """Returns the payload encrypted and bound to the run, or as it is if there is no key."""
    if not keyring.current:
        return payload
    data = keyring.current.seal(payload.SerializeToString(), f"payload:{run_id}")
    return Payload(metadata={"encoding": ENCRYPTED, RUN: run_id.encode()}, data=data)


def decrypt(keyring: Keyring, run_id: str, payload: Payload) -> Payload:
    """Returns the payload in clear.

    Plain payloads pass. So does a forged one, unread: to raise would wedge the run for good.
    """
    if payload.metadata.get("encoding") != ENCRYPTED:
        return payload
    owner = run_of(payload)
    if run_id and owner and owner != run_id:
        return payload
    try:
        return Payload.FromString(keyring.unseal(payload.data, f"payload:{owner}"))
    except Forged:
        return payload


def run_of(payload: Payload) -> str:
    """Returns the run that an encrypted or stored payload belongs to, and decodes under."""
    return payload.metadata.get(RUN, b"").decode(errors="replace")


async def message_of(converter: DataConverter, failure: Failure) -> str:
    """Returns a failure's message, decrypted if need be."""
    if not failure.HasField("encoded_attributes"):
        return failure.message
    [attributes] = await converter.decode([failure.encoded_attributes])
    return str(attributes.get("message")) if isinstance(attributes, dict) else failure.message


def failures(hidden: Callable[[str], bool]) -> type[DefaultFailureConverter]:
    """Returns a converter that has failures encrypted in the runs for which `hidden` is true."""

    class Failures(DefaultFailureConverter, WithSerializationContext):
        run_id = ""

        def with_context(self, context: SerializationContext) -> Self:
            bound = copy(self)
            bound.run_id = getattr(context, "workflow_id", None) or ""
            return bound

        def to_failure(
            self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure
        ) -> None:
            converter = _EncryptedFailures() if hidden(self.run_id) else DefaultFailureConverter()
            converter.to_failure(exception, payload_converter, failure)

    return Failures


class _EncryptedFailures(DefaultFailureConverter):
    """Moves a failure's message and stack trace into a payload, which the codec then encrypts."""

    def __init__(self) -> None:
        super().__init__(encode_common_attributes=True)

    def to_failure(
        self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure
    ) -> None:
        super().to_failure(exception, payload_converter, failure)
        # Whoever has the run's key may well lack this worker's, and must still learn what is wrong.
        cause: BaseException | None = exception
        while cause and not isinstance(cause, MissingKey):
            cause = cause.__cause__
        if cause:
            failure.ClearField("encoded_attributes")
            failure.message = f"A worker cannot read it. {cause}"
