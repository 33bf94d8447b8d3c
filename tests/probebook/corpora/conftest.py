import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture
def mirror(tmp_path, monkeypatch, empty_store):
    """A loopback server that stands in for every repository, and lists what it was asked for."""
    folder, requests, waits, refusals = tmp_path / "mirror", [], [], []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not refusals:
                return super().do_GET()
            self.send_response(429)
            self.send_header("Retry-After", refusals.pop())
            return self.end_headers()

        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in "SENTEVAL INSTRUCTIONS FICTION EWT PROPBANK SPR2 SEMEVAL GUM".split():
            monkeypatch.setenv(f"PROBEBOOK_{name}_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=waits.append))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield SimpleNamespace(folder=folder, requests=requests, waits=waits, refusals=refusals)
        server.shutdown()
