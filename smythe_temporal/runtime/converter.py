"""JSON on the wire, encrypted if there is a key. What is too large for that goes to the store."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import (
    ActivitySerializationContext,
    DataConverter,
    NexusSerializationContext,
    PayloadCodec,
    SerializationContext,
    WithSerializationContext,
)

from smythe_temporal.runtime import stamps
from smythe_temporal.runtime.encryption import RUN, decrypt, encrypt, failures, run_of
from smythe_temporal.runtime.screening import notice
from smythe_temporal.runtime.seals import Seals
from smythe_temporal.spec.base import Model, View
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.payloads import LARGEST_IN_HISTORY, OUTSIDE, USE, WHOLE
from smythe_temporal.spec.state import WholeState
from smythe_temporal.spec.values import DIGEST, LARGEST_PAYLOAD
from smythe_temporal.storage.errors import MissingKey, StoreError
from smythe_temporal.worker.call import ARGUMENTS_STAMP
from smythe_temporal.worker.sdk_internals import LeanConverter

JSON = b"json/plain"
IN_THE_STORE = b"smythe/ref.v1"
UNREADABLE = "(not JSON)"
_DEFERRED = "smythe-error"
_ERRORS = {each.__name__.encode(): each for each in (MissingKey, StoreError)}


class JsonConverter(PydanticPayloadConverter):
    """Converts models to compact JSON and back, and lets an unreadable input reach the workflow."""

    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        return [self._to_payload(value) for value in values]

    def from_payloads(
        self, payloads: Sequence[Payload], type_hints: list[type] | None = None
    ) -> list[Any]:
        pairs = zip_longest(payloads, (type_hints or [])[: len(payloads)])
        return [self._from_payload(payload, hint) for payload, hint in pairs]

    def _to_payload(self, value: Any) -> Payload:
        if not isinstance(value, Model):
            return super().to_payloads([value])[0]
        data = value.model_dump_json(exclude_defaults=not isinstance(value, View))
        mark = {USE: WHOLE} if isinstance(value, WholeState) else {}
        return Payload(metadata={"encoding": JSON, **mark}, data=data.encode())

    def _from_payload(self, payload: Payload, hint: type | None) -> Any:
        if error := _ERRORS.get(payload.metadata.get(_DEFERRED, b"")):
            raise error(payload.data.decode(errors="replace"))
        if isinstance(hint, type) and issubclass(hint, Model):
            return hint.model_validate_json(payload.data)
        if hint not in (None, Any):
            return super().from_payloads([payload], [hint])[0]
        # Input and signals are untyped and come from anyone: the workflow must get to refuse them.
        try:
            value = super().from_payloads([payload])[0]
        except Exception:
            return UNREADABLE
        return value if value is None or payload.metadata["encoding"] == JSON else UNREADABLE


class StoreCodec(PayloadCodec, WithSerializationContext):
    """Seals or encrypts one run's payloads, and keeps the large ones in the store."""

    def __init__(self, seals: Seals, run_id: str = "") -> None:
        self._seals, self._store, self._run_id = seals, seals.store, run_id

    def with_context(self, context: SerializationContext) -> "StoreCodec":
        if isinstance(context, NexusSerializationContext) and self._seals.server:
            return _NoCodec(self._seals)
        kind = _ActivityCodec if isinstance(context, ActivitySerializationContext) else StoreCodec
        return kind(self._seals, getattr(context, "workflow_id", None) or "")

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._protect(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._open(payload) for payload in payloads]

    async def _protect(self, payload: Payload) -> Payload:
        stamp, run_id = stamps.take(payload), self._run_id
        if payload.metadata.get(USE) == OUTSIDE and not stamp:
            return Payload(metadata={"encoding": JSON}, data=payload.data)
        if stamps.is_opening(stamp):
            seal = await self._seals.for_start(run_id, plain_past=True)
        elif stamp:
            seal = self._seals.known.get(run_id) or await self._seals.require(run_id)
        else:
            seal = await self._seals.recall(run_id) if run_id else None
        payload = await self._encode(payload)
        return seal.wrap(payload, stamp) if seal else encrypt(self._store.keyring, run_id, payload)

    async def _open(self, payload: Payload) -> Payload:
        """What a stranger sends to a sealed run raises nothing here, for that would wedge it."""
        stamp = stamps.stamp_of(payload)
        run_id = self._run_id or run_of(payload)
        seal = self._seals.known.get(run_id)
        inside = seal.unwrap(payload) if seal else None
        if inside is None and run_id:
            seal = await self._seals.expect(run_id, looks_sealed=stamp is not None)
            inside = seal.unwrap(payload) if seal else None
        if inside is not None:
            return stamps.put(stamp or "", await self._decode(inside))
        if stamp is not None or (seal and not seal.plain_past):
            return notice()
        try:
            opened = await self._decode(decrypt(self._store.keyring, self._run_id, payload))
        except StoreError as error:
            if not seal:
                raise
            # Raised on conversion, by when a sealed execution has screened the payload out.
            kind = type(error).__name__.encode()
            return Payload(metadata={_DEFERRED: kind}, data=str(error).encode())
        stamps.take(opened)
        return opened

    async def _encode(self, payload: Payload) -> Payload:
        is_whole = payload.metadata.get(USE) == WHOLE
        if payload.ByteSize() <= (LARGEST_IN_HISTORY if is_whole else LARGEST_PAYLOAD):
            return payload
        stored = await self._store.of(self._run_id).put(payload.SerializeToString())
        reference = stored.model_dump_json(exclude_defaults=True).encode()
        # JSON still, so that a stock client gets a reference and not a decoding error.
        metadata = {"encoding": JSON, "smythe": IN_THE_STORE, RUN: self._run_id.encode()}
        return Payload(metadata=metadata, data=reference)

    async def _decode(self, payload: Payload) -> Payload:
        if payload.metadata.get("smythe") != IN_THE_STORE:
            return payload
        if run_of(payload) not in ("", self._run_id):  # a Schedule hands on its last run's result
            return payload
        name = re.search(f'(?<="ref":"){DIGEST}'.encode(), payload.data)
        values = self._store.of(self._run_id)
        return Payload.FromString(await values.get(name[0].decode())) if name else payload


class _ActivityCodec(StoreCodec):
    """A worker makes one for each activity, and decodes its arguments and then its heartbeat."""

    _stamp: str | None = None

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        opened = await super().decode(payloads)
        if self._stamp is None:
            found = {stamps.stamp_of(each) or "" for each in opened}
            self._stamp = found.pop() if len(found) == 1 else ""
            ARGUMENTS_STAMP.set(self._stamp)
        elif self._stamp:
            return [each for each in opened if stamps.stamp_of(each) == ""]
        return opened


class _NoCodec(StoreCodec):
    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        raise BadInput("A Nexus caller names no run, so nothing could be sealed. Use a cluster.")


def data_converter(seals: Seals, codec: PayloadCodec | None = None) -> DataConverter:
    """Returns the converter that every client and worker uses."""
    return LeanConverter(JsonConverter, codec or StoreCodec(seals), failures(seals.hides_failures))
