"""Every use of what the Temporal SDK keeps private, each with its reason.

A release of the SDK may change any of these without notice. So it is pinned to the minor version
that is tested, and tests/worker/test_sdk_internals.py fails for each one that has changed.
"""

import asyncio
import threading
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context, copy_context
from copy import copy
from dataclasses import replace
from typing import Any, Self

from temporalio import activity, common
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent

# The messages between the SDK's core and a workflow. A runner is public, but what it is sent and
# what it answers are not.
from temporalio.bridge.proto.workflow_activation import QueryWorkflow as QueryWorkflow
from temporalio.bridge.proto.workflow_activation import RemoveFromCache as RemoveFromCache
from temporalio.bridge.proto.workflow_activation import ResolveActivity as ResolveActivity
from temporalio.bridge.proto.workflow_activation import WorkflowActivation as WorkflowActivation
from temporalio.bridge.proto.workflow_commands import (
    ActivityCancellationType as ActivityCancellationType,
)
from temporalio.bridge.proto.workflow_commands import WorkflowCommand as WorkflowCommand
from temporalio.bridge.proto.workflow_completion import (
    WorkflowActivationCompletion as WorkflowActivationCompletion,
)
from temporalio.client import (
    Client,
    FetchWorkflowHistoryEventsInput,
    WorkflowHistoryEventAsyncIterator,
)
from temporalio.converter import DataConverter, SerializationContext
from temporalio.worker import (
    UnsandboxedWorkflowRunner,
    Worker,
    WorkflowInstance,
    WorkflowInstanceDetails,
    WorkflowRunner,
)
from temporalio.workflow import Info

Activate = Callable[[WorkflowActivation], WorkflowActivationCompletion]


class ActivationRunner(UnsandboxedWorkflowRunner):
    """A runner that stands between the SDK's core and the workflows of `inner`.

    An interceptor sees neither raw payloads nor commands, and cannot answer in a workflow's place.
    Sealing a run needs the first, and moving an older run needs both.
    """

    def __init__(self, inner: WorkflowRunner | None = None) -> None:
        self._inner = inner or UnsandboxedWorkflowRunner()

    @abstractmethod
    def wrap(self, info: Info, activate: Activate) -> Activate:
        """Returns what takes one execution's activations, in place of `activate`."""

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        """Returns the instance of `inner`, with its `activate` wrapped."""
        instance = self._inner.create_instance(det)
        instance.activate = self.wrap(det.info, instance.activate)  # type: ignore[method-assign, assignment]
        return instance


class LeanConverter(DataConverter):
    """A data converter that is cheap to bind to a run, and knows no external storage."""

    def with_context(self, context: SerializationContext) -> Self:
        """Returns a copy whose codec and failure converter have the context.

        The SDK asks several times a step, and its own way builds every converter anew.
        """
        bound = copy(self)
        for part in ("payload_codec", "failure_converter"):
            object.__setattr__(bound, part, getattr(self, part).with_context(context))
        return bound

    async def _as_they_are(self, payloads: Sequence[Payload]) -> list[Payload]:
        return list(payloads)

    # The SDK would raise for a signal that names its external storage, and so wedge the run.
    _decode_reference_payload_sequence = _external_retrieve_payload_sequence = _as_they_are


class EditedHistory(WorkflowHistoryEventAsyncIterator):
    """The events of a history, each changed in place by `edit` before it is given out.

    An interceptor must return this type of iterator, whose constructor is not meant for users.
    """

    def __init__(
        self,
        client: Client,
        input: FetchWorkflowHistoryEventsInput,
        edit: Callable[[HistoryEvent], Awaitable[None]],
    ) -> None:
        super().__init__(client, input)
        self._edit = edit

    async def __anext__(self) -> HistoryEvent:
        event = await super().__anext__()
        await self._edit(event)
        return event


def set_deadlock_timeout(worker: Worker, seconds: int) -> None:
    """Sets how long a workflow task may compute. The SDK allows two seconds, with no option."""
    worker._workflow_worker._deadlock_timeout_seconds = seconds  # type: ignore[union-attr]


def activity_context(
    heartbeat: Callable[..., None], details: Sequence[Any]
) -> tuple[Context, Callable[[], None]]:
    """Returns the activity's context with heartbeats of its own, and what marks that as cancelled.

    The one public way to make a context is the SDK's test environment, which is cut off from the
    worker's metrics and its shutdown.
    """
    info = replace(activity.info(), heartbeat_details=details)
    cancelled = common._CompositeEvent(threading.Event(), asyncio.Event())
    own = replace(
        activity._Context.current(),
        info=lambda: info,
        heartbeat=heartbeat,
        cancelled_event=cancelled,
    )
    context = copy_context()
    context.run(activity._Context.set, own)
    return context, cancelled.set


def activity_name(function: Callable[..., Any]) -> str:
    """Returns the name that `@activity.defn` gave, which no public call tells, or else its own."""
    definition = getattr(function, "__temporal_activity_definition", None)
    return getattr(definition, "name", None) or function.__name__
