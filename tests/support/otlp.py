"""A loopback OTLP/HTTP receiver that keeps what it is sent."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    service: str
    attributes: dict
    raw: object


def plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Receiver:
    def __init__(self):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(length := int(self.headers["content-length"]))
                if len(body) == length:  # else its sender was killed
                    requests.append((self.path, self.headers, body))
                self.send_response(200)
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def everything(self):
        return b"".join(body for _, _, body in self.requests)

    @property
    def spans(self):
        return [
            Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                plain(batch.resource.attributes)["service.name"],
                plain(span.attributes),
                span,
            )
            for request in self._parsed("/v1/traces", ExportTraceServiceRequest)
            for batch in request.resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        ]

    def named(self, start):
        return [span for span in self.spans if span.name.startswith(start)]

    def points(self, name):
        """The latest of each of a metric's series, as pairs of attributes and point."""
        latest = {}
        for request in self._parsed("/v1/metrics", ExportMetricsServiceRequest):
            for batch in request.resource_metrics:
                process = plain(batch.resource.attributes)["service.instance.id"]
                metrics = [metric for scope in batch.scope_metrics for metric in scope.metrics]
                for metric in (each for each in metrics if each.name == name):
                    for point in getattr(metric, metric.WhichOneof("data")).data_points:
                        attributes = plain(point.attributes)
                        latest[process, *sorted(attributes.items())] = (attributes, point)
        return list(latest.values())

    def _parsed(self, path, kind):
        return [kind.FromString(body) for at, _, body in list(self.requests) if at == path]


def tree(spans):
    """Each span as the names from the root down. Fails unless they are one trace, each once."""
    by_id = {span.id: span for span in spans}
    assert len(by_id) == len(spans), "a span was sent twice"
    assert len({span.trace for span in spans}) == 1
    assert len([span for span in spans if not span.parent]) == 1

    def path(span):
        assert not span.parent or span.parent in by_id, f"{span.name} has no parent"
        return f"{path(by_id[span.parent])} > {span.name}" if span.parent else span.name

    return sorted(map(path, spans))
