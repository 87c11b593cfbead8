"""Keeps a query from changing the course of a run.

A query that races with new events can bring the SDK those events early, and it applies them to its
cached run as a task of their own. History shows them in one task with later ones, so a replay could
hand out slots in another order and wedge the run. Such a run is dropped from the cache instead.
"""

from collections.abc import Callable

from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.worker import UnsandboxedWorkflowRunner, WorkflowInstance, WorkflowInstanceDetails

DROPPED = "A query ran ahead of history, so the run is replayed. Nothing is lost."

Activate = Callable[[WorkflowActivation], WorkflowActivationCompletion]


class GuardedRunner(UnsandboxedWorkflowRunner):
    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        instance = super().create_instance(det)
        instance.activate = Guard(instance.activate)  # type: ignore[method-assign, assignment]
        return instance


class Guard:
    def __init__(self, activate: Activate) -> None:
        self._activate = activate
        self._time_ns = 0
        self._came_without_a_task = self._ran_ahead = False

    def __call__(self, activation: WorkflowActivation) -> WorkflowActivationCompletion:
        jobs = {job.WhichOneof("variant") for job in activation.jobs}
        if "query_workflow" in jobs:
            self._ran_ahead |= self._came_without_a_task
        elif "remove_from_cache" not in jobs:
            if self._ran_ahead and not activation.is_replaying:
                failed = WorkflowActivationCompletion()
                failed.failed.failure.message = DROPPED
                return failed
            # Only the start of a task moves the run's clock.
            earlier, self._time_ns = self._time_ns, activation.timestamp.ToNanoseconds()
            self._came_without_a_task = activation.is_replaying and earlier == self._time_ns
        return self._activate(activation)
