"""Finds Temporal's command, or installs it from conda-forge into the user's cache."""

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.programs import NotInstalled, program


def temporal_binary() -> str:
    """Returns the path of the `temporal` command, which it installs if need be."""
    try:
        return program("temporal", "temporalio-cli >=1.7,<2", "temporal-cli", "Temporal's server")
    except NotInstalled as reason:
        raise BadInput(
            f"Temporal's server could not be installed: {reason} Put the `temporal` command on "
            "PATH, or set TEMPORAL_ADDRESS to a cluster."
        ) from None
