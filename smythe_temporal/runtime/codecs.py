"""How a company's own codec and ours share a namespace: each reads what it wrote."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Self

from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec, SerializationContext, WithSerializationContext

from smythe_temporal.runtime.converter import JSON, StoreCodec
from smythe_temporal.runtime.encryption import RUN, encrypt, run_of
from smythe_temporal.runtime.seals import Seals
from smythe_temporal.spec.payloads import ANY_RUN, OUTSIDE, REQUEST, USE


class _Pair(PayloadCodec, WithSerializationContext):
    def __init__(self, seals: Seals, theirs: PayloadCodec | None) -> None:
        self._seals, self._theirs = seals, theirs
        self._ours, self._run_id = StoreCodec(seals), ""

    def with_context(self, context: SerializationContext) -> Self:
        bound = copy(self)
        bound._ours = self._ours.with_context(context)
        bound._run_id = getattr(context, "workflow_id", None) or ""
        if isinstance(self._theirs, WithSerializationContext):
            bound._theirs = self._theirs.with_context(context)
        return bound

    async def _their_encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return await self._theirs.encode(payloads) if self._theirs else list(payloads)

    async def _their_decode(
        self, payloads: Sequence[Payload], is_theirs: Callable[[Payload], bool]
    ) -> list[Payload]:
        if not self._theirs:
            return list(payloads)
        if all(map(is_theirs, payloads)):
            return await self._theirs.decode(payloads)
        return [(await self._theirs.decode([p]))[0] if is_theirs(p) else p for p in payloads]


class HostCodec(_Pair):
    """The codec of the company's client. Its own payloads go through its own codec, as before."""

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        keyring = self._seals.store.keyring
        use = payloads[0].metadata.get(USE) if len(payloads) == 1 else None
        if keyring.current and use in (REQUEST, ANY_RUN):
            return [encrypt(keyring, self._run_id if use == REQUEST else "", payloads[0])]
        return await self._their_encode(payloads)

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        opened = await self._their_decode(payloads, lambda each: RUN not in each.metadata)
        return [await self._open(each) if RUN in each.metadata else each for each in opened]

    async def _open(self, payload: Payload) -> Payload:
        return (await StoreCodec(self._seals, self._run_id or run_of(payload)).decode([payload]))[0]


class GuestCodec(_Pair):
    """The codec of our worker beside theirs. It also reads, and writes to, the company's code."""

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        encoded = await self._ours.encode(payloads)
        is_outside = any(each.metadata.get(USE) == OUTSIDE for each in payloads)
        return await self._their_encode(encoded) if is_outside else encoded

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return await self._ours.decode(await self._their_decode(payloads, _is_foreign))


def _is_foreign(payload: Payload) -> bool:
    """A codec may refuse what it did not write, so it is given nothing that we could have."""
    if any(key.startswith("smythe") for key in payload.metadata):
        return False
    return dict(payload.metadata) not in ({"encoding": JSON}, {"encoding": b"binary/null"})
