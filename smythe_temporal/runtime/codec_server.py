"""The two calls of Temporal's codec server protocol, which its web UI and its CLI make."""

from collections.abc import Awaitable, Callable

from google.protobuf import json_format
from temporalio.api.common.v1 import Payloads

from smythe_temporal.runtime.converter import StoreCodec
from smythe_temporal.runtime.encryption import encrypt, run_of
from smythe_temporal.runtime.seals import Seals
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.values import Store


def encode(store: Store, body: bytes) -> str:
    """The JSON that answers POST /encode."""
    sealed = [encrypt(store.keyring, "", payload) for payload in _parse(body).payloads]
    return json_format.MessageToJson(Payloads(payloads=sealed), indent=None)


async def decode(store: Store, body: bytes, may_read: Callable[[str], Awaitable[bool]]) -> str:
    """The JSON that answers POST /decode. What the caller may not read comes back as it was.

    `may_read` is asked once for each run's id, and for "" if a payload belongs to no run.
    """
    payloads = _parse(body).payloads
    allowed = {run for run in set(map(run_of, payloads)) if await may_read(run)}
    answer, seals = Payloads(), Seals(store)
    for payload in payloads:
        codec = StoreCodec(seals, run := run_of(payload))
        answer.payloads.extend(await codec.decode([payload]) if run in allowed else [payload])
    return json_format.MessageToJson(answer, indent=None)


def _parse(body: bytes) -> Payloads:
    try:
        return json_format.Parse(body, Payloads(), ignore_unknown_fields=True)
    except (json_format.ParseError, ValueError, TypeError, RecursionError):
        raise BadInput(
            'The body must be JSON: {"payloads": [{"metadata": …, "data": …}]}'
        ) from None
