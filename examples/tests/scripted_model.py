"""A scripted model behind OpenAI's chat completions route, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REFUND = [
    (None, [("find_order", '{"order": "1042"}')]),
    ("It was lost, so I refund it.", [("refund_order", '{"order": "1042", "amount": "180.00"}')]),
    ("That is done.", []),
]


class ScriptedModel(ThreadingHTTPServer):
    """`script` has each turn's words and tool calls. `requests` has what the model was sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.requests = REFUND, []
        self.environment = {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{self.server_port}/v1",
            "OPENAI_API_KEY": "scripted",
            "no_proxy": "*",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def complete(self, request):
        self.requests.append(request)
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        words, wanted = self.script[turn]
        calls = [
            {  # As with a real model, a reply that is asked for again has other ids.
                "id": f"call_{len(self.requests)}_{number}",
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }
            for number, (name, arguments) in enumerate(wanted)
        ]
        message = {"role": "assistant", "content": words, "tool_calls": calls or None}
        ending = "tool_calls" if calls else "stop"
        return {
            "id": f"chatcmpl-{len(self.requests)}",
            "object": "chat.completion",
            "created": 0,
            "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {"prompt_tokens": 200, "completion_tokens": 50, "total_tokens": 250},
        }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.complete(request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
