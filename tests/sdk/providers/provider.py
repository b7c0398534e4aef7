"""A scripted model provider on loopback, and the replies that real ones document.

Each reply has 100 fresh tokens of input, 100,000 that were read from the cache, and 50 of output.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = 0
CHAT = {
    "id": "1",
    "object": "chat.completion",
    "created": 1,
    "model": "gpt-4o-2024-08-06",
    "choices": [
        {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Hi"}}
    ],
    "usage": {
        "prompt_tokens": 100_100,
        "completion_tokens": 50,
        "total_tokens": 100_150,
        "prompt_tokens_details": {"cached_tokens": 100_000},
    },
}
RESPONSE = {
    "id": "1",
    "object": "response",
    "created_at": 1,
    "model": "gpt-4o-2024-08-06",
    "output": [],
    "usage": {
        "input_tokens": 100_100,
        "output_tokens": 50,
        "total_tokens": 100_150,
        "input_tokens_details": {"cached_tokens": 100_000},
        "output_tokens_details": {"reasoning_tokens": 20},
    },
}
MESSAGE = {
    "id": "1",
    "type": "message",
    "role": "assistant",
    "model": "claude-sonnet-4-20250514",
    "content": [{"type": "text", "text": "Hi"}],
    "usage": {"input_tokens": 100, "cache_read_input_tokens": 100_000, "output_tokens": 50},
}
LITELLM = CHAT | {
    "model": "anthropic/claude-sonnet-4-20250514",
    "usage": CHAT["usage"] | {"cache_read_input_tokens": 100_000, "cache_creation_input_tokens": 0},
}
CONVERSE = {"usage": {"inputTokens": 100, "cacheReadInputTokens": 100_000, "outputTokens": 50}}
GEMINI = {
    "modelVersion": "gemini-2.5-flash",
    "usageMetadata": {
        "promptTokenCount": 100_100,
        "cachedContentTokenCount": 100_000,
        "candidatesTokenCount": 30,
        "thoughtsTokenCount": 20,
    },
}


class Provider(ThreadingHTTPServer):
    """It gives each (status, headers, body) of `script` in turn, and then repeats the last.

    For the status `HANG_UP` it takes the request, and closes the connection without an answer.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests = [], 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        script = self.server.script
        status, headers, body = script[min(self.server.requests, len(script) - 1)]
        self.server.requests += 1
        if status == HANG_UP:
            return
        self.send_response_only(status)
        content = json.dumps(body).encode()
        own = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (own | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST
