"""A stand-in for an OpenAI-compatible endpoint, on loopback, that answers from a script."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace


def says(content, **extra):
    message = {"role": "assistant", "content": content} | extra
    return 200, {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}


@contextmanager
def serving(*script):
    """Each request takes the next `(status, body)`; the last one repeats."""
    seen = SimpleNamespace(prompts=[], keys=[], requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, body = script[min(len(seen.prompts), len(script) - 1)]
            seen.prompts.append(request["messages"][0]["content"])
            seen.requests.append(request)
            seen.keys.append(self.headers["Authorization"])
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        seen.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield seen
        finally:
            server.shutdown()
