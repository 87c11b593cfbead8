"""A company's own workflows and codec, as it had them before it took the plugin."""

import base64

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from smythe_temporal import execute_child


@workflow.defn
class Intake:
    @workflow.run
    async def run(self, graph: str, options: dict) -> dict:
        result = await execute_child(graph, **options)
        gaps = [gap.node for gap in result.gaps]
        return {"output": result.output, "outputs": result.outputs, "gaps": gaps}


@workflow.defn
class Measure:
    @workflow.run
    async def run(self, graph: str, options: dict) -> list[int]:
        result = await execute_child(graph, **options)
        return [len(text) for text in (result.output, *result.outputs.values())]


@workflow.defn
class Echo:
    @workflow.run
    async def run(self, text: str) -> str:
        return text


class Scrambler(PayloadCodec):
    """It refuses whatever it did not write, as some do."""

    async def encode(self, payloads):
        data = (base64.b85encode(each.SerializeToString()) for each in payloads)
        return [Payload(metadata={"encoding": b"binary/scrambled"}, data=each) for each in data]

    async def decode(self, payloads):
        assert all(each.metadata["encoding"] == b"binary/scrambled" for each in payloads)
        return [Payload.FromString(base64.b85decode(each.data)) for each in payloads]
