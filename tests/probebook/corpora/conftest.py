import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture
def mirror(tmp_path, monkeypatch, empty_store):
    """A loopback server that stands in for every repository, and lists what it was asked for."""
    folder, requests = tmp_path / "mirror", []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in "SENTEVAL INSTRUCTIONS FICTION EWT PROPBANK SPR2 SEMEVAL GUM".split():
            monkeypatch.setenv(f"PROBEBOOK_{name}_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield SimpleNamespace(folder=folder, requests=requests)
        server.shutdown()
