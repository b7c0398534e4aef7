"""An OTLP receiver on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.waiting import until


class Collector(ThreadingHTTPServer):
    """`received` has all the bytes. While `answering` is clear, a request hangs and then fails."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.spans, self.received, self.headers, self.held = [], b"", None, 0
        self.lock, self.answering = threading.Lock(), threading.Event()
        self.answering.set()
        self.refuses = lambda body: False
        url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "no_proxy": "*"}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def of_task(self, task):
        """Waits for the task's own span, and returns that."""

        def find():
            own = (s for s in self.spans if s.attributes.get("counterfoil.task.id") == str(task))
            return next((span for span in own if span.name.startswith("invoke_agent")), None)

        return until(find, "the task's span")

    def tree(self, top):
        """Each span of its trace as a path of names from `top`, in order of path."""
        spans = [span for span in self.spans if span.trace == top.trace]
        by_id = {span.id: span for span in spans}

        def path(span):
            if span.id == top.id:
                return span.name
            return f"{path(by_id[span.parent]) if span.parent in by_id else '?'} > {span.name}"

        return sorted(map(path, spans))

    def shows(self, top, paths):
        """Waits until the trace has exactly these spans, since several processes send them."""
        expected = sorted([top.name, *(f"{top.name} > {path}" for path in paths)])
        until(lambda: self.tree(top) == expected, lambda: f"{expected}, not {self.tree(top)}")

    def named(self, top, name):
        return [span for span in self.spans if (span.trace, span.name) == (top.trace, name)]


def _values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"] or 0)), self.server
        status = 400 if server.refuses(body) else 200
        if not server.answering.is_set():
            server.held += 1
            server.answering.wait()
            status = 500
        if status == 200 and self.path == "/v1/traces":
            with server.lock:
                server.received, server.headers = server.received + body, self.headers
                server.spans += _spans(ExportTraceServiceRequest.FromString(body))
        self.send_response_only(status)
        self.send_header("Content-Length", "0")
        self.end_headers()


def _spans(request):
    return [
        SimpleNamespace(
            name=span.name,
            trace=span.trace_id.hex(),
            id=span.span_id.hex(),
            parent=span.parent_span_id.hex(),
            attributes=_values(span.attributes),
            events=[(event.name, _values(event.attributes)) for event in span.events],
            links=[link.span_id.hex() for link in span.links],
            failed=span.status.code == span.status.STATUS_CODE_ERROR,
            start=span.start_time_unix_nano,
            end=span.end_time_unix_nano,
            service=_values(of_resource.resource.attributes)["service.name"],
        )
        for of_resource in request.resource_spans
        for of_scope in of_resource.scope_spans
        for span in of_scope.spans
    ]
