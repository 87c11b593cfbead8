"""JSON on the wire, encrypted if a key is set. What is too large for Temporal goes to the store."""

import re
from collections.abc import Sequence
from copy import copy
from itertools import zip_longest
from typing import Any, Self

from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    PayloadCodec,
    SerializationContext,
    WithSerializationContext,
)

from smythe_temporal.runtime.encryption import RUN, EncryptedFailures, seal, unseal
from smythe_temporal.spec.base import Model, View
from smythe_temporal.spec.values import DIGEST, LARGEST_PAYLOAD
from smythe_temporal.storage.values import Store

JSON = b"json/plain"
IN_THE_STORE = b"smythe/ref.v1"
UNREADABLE = "(not JSON)"


class JsonConverter(PydanticPayloadConverter):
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
        return Payload(metadata={"encoding": JSON}, data=data.encode())

    def _from_payload(self, payload: Payload, hint: type | None) -> Any:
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
    def __init__(self, store: Store, run_id: str = "") -> None:
        self._store, self._run_id = store, run_id

    def with_context(self, context: SerializationContext) -> Self:
        return type(self)(self._store, getattr(context, "workflow_id", None) or "")

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        keyring, run_id = self._store.keyring, self._run_id
        return [seal(keyring, run_id, await self._encode(payload)) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        keyring, run_id = self._store.keyring, self._run_id
        return [await self._decode(unseal(keyring, run_id, payload)) for payload in payloads]

    async def _encode(self, payload: Payload) -> Payload:
        if payload.ByteSize() <= LARGEST_PAYLOAD:
            return payload
        stored = await self._store.of(self._run_id).put(payload.SerializeToString())
        reference = stored.model_dump_json(exclude_defaults=True).encode()
        # JSON still, so that a stock client gets a reference and not a decoding error.
        metadata = {"encoding": JSON, "smythe": IN_THE_STORE, RUN: self._run_id.encode()}
        return Payload(metadata=metadata, data=reference)

    async def _decode(self, payload: Payload) -> Payload:
        if payload.metadata.get("smythe") != IN_THE_STORE:
            return payload
        name = re.search(f'(?<="ref":"){DIGEST}'.encode(), payload.data)
        values = self._store.of(self._run_id)
        return Payload.FromString(await values.get(name[0].decode())) if name else payload


class _Converter(DataConverter):
    def with_context(self, context: SerializationContext) -> Self:
        """The SDK asks several times a step, and its own way builds every converter anew."""
        bound = copy(self)
        assert isinstance(self.payload_codec, StoreCodec)
        object.__setattr__(bound, "payload_codec", self.payload_codec.with_context(context))
        return bound


def data_converter(store: Store) -> DataConverter:
    failures = EncryptedFailures if store.keyring.current else DefaultFailureConverter
    return _Converter(JsonConverter, StoreCodec(store), failures)
