"""The scripted model of `chats`, as a function and as a streaming chat completions server."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from tests.support import target


def reply(messages, point=target.point):
    """Return a text, and calls as (id, tool, arguments). `messages` are pairs of role and text."""
    said = next(text for role, text in reversed(messages) if role in ("human", "user"))
    order, verb, amount = re.search(r"(order\S+): (\w+) ?(\S*)", said).groups()
    if point(order, "model") == "raise":
        raise ConnectionError("The provider is down.")
    if verb == "dice":
        return uuid4().hex, []
    arguments = {"refund": "amount", "pay": "amount", "reset": "password", "statement": None}
    if verb in arguments and messages[-1][0] != "tool":
        given = {"order": order} | ({arguments[verb]: amount} if amount else {})
        return "", [(f"call_{uuid4().hex}", verb, given)]
    return f"saw {len(messages)}", []


@contextlib.contextmanager
def serving(books):
    """Yield the server's address. It passes the point "word" after each word that it streams."""

    def point(order, name):
        return books.point(order, name, -1)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            said = [(m["role"], m.get("content")) for m in request["messages"]]
            try:
                text, calls = reply([each for each in said if each[0] != "system"], point)
            except ConnectionError:
                self.send_error(503)
                return
            functions = [(id, {"name": n, "arguments": json.dumps(a)}) for id, n, a in calls]
            wanted = [
                {"index": 0, "id": id, "type": "function", "function": f} for id, f in functions
            ]
            message = {"role": "assistant"} | ({"tool_calls": wanted} if wanted else {})
            about = {"id": "reply", "created": 1, "model": "scripted"}
            usage = {"prompt_tokens": 200, "completion_tokens": 50, "total_tokens": 250}
            ending = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
            self.send_response(200)
            if not request.get("stream"):
                choice = ending | {"message": message | {"content": text or None}}
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                whole = about | {"object": "chat.completion", "choices": [choice], "usage": usage}
                self.wfile.write(json.dumps(whole).encode())
                return
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()

            def send(choice, **more):
                chunk = about | {"object": "chat.completion.chunk", "choices": [choice], **more}
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

            with contextlib.suppress(OSError):  # A test may kill the reader.
                for word in re.findall(r"\S+ ?", text):
                    send({"index": 0, "delta": {"content": word}})
                    point(re.findall(r"(order[^\s:]+):", str(said))[-1], "word")
                send({"index": 0, "delta": message})
                send(ending | {"delta": {}}, usage=usage)
                self.wfile.write(b"data: [DONE]\n\n")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
