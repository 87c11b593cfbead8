"""Traces and metrics over OpenTelemetry. Until OTEL_* asks for them, nothing else is imported."""

import os
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from temporalio.client import Interceptor

    from smythe_temporal.runtime.telemetry.export import Pipeline
    from smythe_temporal.storage.values import Store

SIGNALS = ("traces", "metrics")


def setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name.upper()}", "").strip()


def exporters_of(signal: str) -> list[str]:
    if setting("sdk_disabled").lower() == "true":
        return []
    has_endpoint = setting("exporter_otlp_endpoint") or setting(f"exporter_otlp_{signal}_endpoint")
    names = setting(f"{signal}_exporter").lower() or ("otlp" if has_endpoint else "none")
    return [name for name in map(str.strip, names.split(",")) if name != "none"]


@cache
def pipeline() -> "Pipeline | None":
    """This process's, or None when telemetry is off."""
    if not any(map(exporters_of, SIGNALS)):
        return None
    from smythe_temporal.runtime.telemetry.export import Pipeline

    return Pipeline()


def interceptors(store: "Store") -> "list[Interceptor]":
    if not (telemetry := pipeline()):
        return []
    from smythe_temporal.runtime.telemetry.interceptor import Telemetry

    return [Telemetry(telemetry, store)]
