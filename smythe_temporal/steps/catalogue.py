"""Every activity that a worker registers."""

from smythe_temporal.spec import steps as messages
from smythe_temporal.steps import chores, model, own_activity
from smythe_temporal.steps.call import Activity, Site, chore, step


def closing_activities(site: Site) -> list[Activity]:
    """Enough to end a run, and nothing that could spend."""
    return [
        chore(site, messages.SignalTime, chores.signal_time),
        chore(site, messages.Notify, chores.notify),
        chore(site, messages.Close, chores.close),
    ]


def all_activities(site: Site) -> list[Activity]:
    return [
        *closing_activities(site),
        chore(site, messages.Check, chores.check),
        step(site, messages.ModelStep, model.run),
        step(site, messages.ActivityStep, own_activity.run),
    ]
