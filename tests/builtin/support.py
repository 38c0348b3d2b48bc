"""The built-in plugins' code, scripted calls, and a web server on loopback."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import callboard
from callboard_actors.execution.loader import load_module
from callboard_actors.protocol.specs import Code


def module(plugin, file):
    root = Path(callboard.__file__).parent / "builtin/plugins" / plugin
    return load_module(Code(root=str(root), file=f"ai.iowarp.clio/{file}.py", name=""))


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


class FakeUser:
    """Gives one answer to every question, and remembers the questions."""

    def __init__(self, answer):
        self.answer, self.asked = answer, []

    def __call__(self, question):
        self.asked.append(question["text"])
        return self.answer


@contextmanager
def serving(pages, tls=None):
    """Serve `{path: (status, headers, chunks)}`. The server has `port`, `url` and `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.headers["Host"], self.path))
            status, headers, chunks = pages[self.path.partition("?")[0]]
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(OSError):
                for chunk in chunks:
                    self.wfile.write(chunk)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.port, server.requests = server.server_address[1], []
        server.url = f"http://127.0.0.1:{server.port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
