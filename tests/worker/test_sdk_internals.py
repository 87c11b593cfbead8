"""Each test fails if the SDK changes a private part that worker/sdk_internals.py relies on."""

import ast
import time
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import Interceptor, OutboundInterceptor
from temporalio.converter import DataConverter, WorkflowSerializationContext
from temporalio.converter._data_converter import _REFERENCE_MARKER_KEY
from temporalio.worker import Worker

from smythe_temporal.runtime.converter import JsonConverter
from smythe_temporal.worker import sdk_internals as sdk

ROOT = Path(__file__).parents[2]


@workflow.defn(sandboxed=False)
class Computes:
    @workflow.run
    async def run(self, seconds: float) -> str:
        time.sleep(seconds)
        return "computed"


def plain(connection, **options):
    """A client of the same server, with none of our converters or interceptors."""
    stock = {"data_converter": DataConverter.default, "interceptors": []}
    return type(connection.client)(**{**connection.client.config(), **stock, **options})


async def computed(worker, run_id, seconds=0.0):
    async with worker:
        handle = await worker.client.start_workflow(
            Computes.run, seconds, id=run_id, task_queue=worker.task_queue
        )
        async for event in handle.fetch_history_events(wait_new_event=True):
            assert not event.HasField("workflow_task_failed_event_attributes")
        return await handle.result()


def test_the_sdk_is_pinned_to_the_minor_version_that_is_tested():
    major, minor = map(int, version("temporalio").split(".")[:2])
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert f"temporalio>={major}.{minor},<{major}.{minor + 1}" in needs


def test_no_other_module_imports_a_private_part():
    def private(name):
        return name.startswith("temporalio.") and ("._" in name or ".bridge" in name)

    def imported(file):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from (prefix + each.name for each in node.names)

    files = (ROOT / "smythe_temporal").rglob("*.py")
    users = [file.name for file in files if any(map(private, imported(file)))]
    assert users == ["sdk_internals.py"]


async def test_a_workflow_task_may_compute_for_longer_than_the_sdk_allows(connection, run_id):
    worker = Worker(plain(connection), task_queue=run_id, workflows=[Computes])
    sdk.set_deadlock_timeout(worker, 60)
    assert await computed(worker, run_id, 2.5) == "computed"


async def test_a_runner_sees_each_activation_and_can_change_its_answer(connection, run_id):
    started = []

    class Runner(sdk.ActivationRunner):
        def wrap(self, info, activate):
            def changed(activation):
                started.append((info.workflow_id, activation.jobs[0].WhichOneof("variant")))
                completion = activate(activation)
                for command in completion.successful.commands:
                    command.complete_workflow_execution.result.data = b'"changed"'
                return completion

            return changed

    options = {"workflows": [Computes], "unsandboxed_workflow_runner": Runner()}
    worker = Worker(plain(connection), task_queue=run_id, **options)
    assert await computed(worker, run_id) == "changed"
    assert started[0] == (run_id, "initialize_workflow")


@pytest.mark.parametrize(
    ("message", "fields"),
    [
        (sdk.WorkflowActivation, "run_id is_replaying history_length jobs"),
        (sdk.WorkflowActivation, "deployment_version_for_current_task"),
        (sdk.ResolveActivity, "seq result"),
        (sdk.QueryWorkflow, "query_id query_type"),
        (sdk.RemoveFromCache, "reason"),
        (sdk.WorkflowActivationCompletion, "successful failed"),
        (sdk.WorkflowCommand, "schedule_activity request_cancel_activity start_timer cancel_timer"),
        (sdk.WorkflowCommand, "set_patch_marker modify_workflow_properties respond_to_query"),
        (sdk.WorkflowCommand, "complete_workflow_execution fail_workflow_execution"),
        (sdk.WorkflowCommand, "cancel_workflow_execution continue_as_new_workflow_execution"),
    ],
)
def test_the_cores_messages_have_the_fields_that_are_used(message, fields):
    assert set(fields.split()) <= set(message.DESCRIPTOR.fields_by_name)


async def test_a_client_reads_history_as_it_was_edited(connection, run_id):
    async def edit(event):
        event.event_id += 100

    class Edits(Interceptor):
        def intercept_client(self, next):
            class Outbound(OutboundInterceptor):
                def fetch_workflow_history_events(self, input):
                    return sdk.EditedHistory(client, input, edit)

            return Outbound(next)

    client = plain(connection, interceptors=[Edits()])
    await computed(Worker(client, task_queue=run_id, workflows=[Computes]), run_id)
    history = await client.get_workflow_handle(run_id).fetch_history()
    assert [event.event_id for event in history.events[:2]] == [101, 102]


async def test_the_converter_is_bound_to_a_run_as_the_sdk_would_bind_it(connection):
    converter, context = connection.client.data_converter, WorkflowSerializationContext("ns", "r")
    ours, theirs = converter.with_context(context), DataConverter.with_context(converter, context)

    def changed(bound):
        return {name for name, part in vars(bound).items() if part is not vars(converter)[name]}

    assert changed(ours) == changed(theirs) == {"payload_codec", "failure_converter"}
    assert ours.failure_converter.run_id == "r" and converter.failure_converter.run_id == ""


async def test_a_payload_that_names_external_storage_raises_nothing():
    payload = Payload(
        metadata={"encoding": b"json/plain", _REFERENCE_MARKER_KEY: b"true"}, data=b"7"
    )
    with pytest.raises(Exception, match="external storage"):
        await DataConverter(JsonConverter).decode([payload])
    assert await sdk.LeanConverter(JsonConverter).decode([payload]) == [7]
    overridden = [name for name in vars(sdk.LeanConverter) if name.endswith("_payload_sequence")]
    assert overridden and all(hasattr(DataConverter, name) for name in overridden)


def test_an_activity_is_known_by_the_name_that_its_decorator_gave():
    @activity.defn(name="given")
    def decorated(): ...

    def bare(): ...

    assert [sdk.activity_name(decorated), sdk.activity_name(bare)] == ["given", "bare"]
