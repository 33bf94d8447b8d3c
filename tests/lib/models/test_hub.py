"""Downloads, from a stand-in for the hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants
from transformers import AutoModel, AutoTokenizer

from lib.errors import InputError
from lib.extraction import Encoder
from lib.models.checkpoints import find_checkpoint

COMMIT = "c" * 40


@pytest.fixture
def hub(tmp_path, tiny_bert, monkeypatch):
    """Serves lab/owl in shards. `faults` has a status and a code for the paths that hold a text."""
    folder = tmp_path / "served"
    AutoModel.from_pretrained(tiny_bert).save_pretrained(folder, max_shard_size="50KB")
    AutoTokenizer.from_pretrained(tiny_bert).save_pretrained(folder)
    index = folder / "model.safetensors.index.json"  # an index may name any files
    index.write_text(index.read_text().replace('"model-0', '"model.safetensors-0'))
    for file in list(folder.glob("model-0*")):
        file.rename(folder / file.name.replace("model-", "model.safetensors-"))
    files = {file.name: file.read_bytes() for file in folder.iterdir()} | {
        "pytorch_model.bin": b"-"
    }
    tags = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
    hub = SimpleNamespace(faults={}, sent=[], shards=sorted(f.name for f in folder.glob("*-of-*")))

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.partition("?")[0].rpartition("/")[2]
            status, code = next(
                (f for part, f in hub.faults.items() if part in self.path), (200, "")
            )
            listed = [
                {"type": "file", "path": n, "rfilename": n, "size": len(files[n]), "oid": tags[n]}
                for n in files
            ]
            about = (
                listed
                if "/tree/" in self.path
                else {"id": "lab/owl", "sha": COMMIT, "siblings": listed}
            )
            self.body = files.get(name, json.dumps(about).encode()) * (status == 200)
            self.send_response(status)
            headers = {"X-Repo-Commit": COMMIT, "ETag": tags.get(name, ""), "X-Error-Code": code}
            for header in (headers | {"Content-Length": len(self.body)}).items():
                self.send_header(*header)
            self.end_headers()
            return name

        def do_GET(self):
            hub.sent.append(self.do_HEAD())
            self.wfile.write(self.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield hub
        server.shutdown()


def test_an_interrupted_download_resumes_and_a_whole_one_needs_no_network(hub, tiny_bert):
    hub.faults[hub.shards[-1]] = 400, ""
    with pytest.raises(InputError, match=r"HTTP status 400.*again to resume"):
        find_checkpoint("lab/owl")
    hub.faults.clear()
    ours, theirs = (Encoder(name).encode(["An owl"]).pooled() for name in ("lab/owl", tiny_bert))
    assert torch.equal(ours, theirs)
    assert hub.sent.count(hub.shards[0]) == 1 and "pytorch_model.bin" not in hub.sent
    hub.sent.clear()
    assert find_checkpoint("lab/owl").label == "lab/owl" and not hub.sent


@pytest.mark.parametrize(
    ("name", "part", "fault", "message"),
    [
        ("lab/owl", "/resolve/", (401, "GatedRepo"), "is gated.*hf auth login"),
        ("lab/owl", "/", (403, "GatedRepo"), "is gated.*hf auth login"),
        ("lab/owl", "/", (401, "RepoNotFound"), "Unknown model 'lab/owl'.*spelling"),
        ("lab/owl@v9", "/", (404, "RevisionNotFound"), "has no revision 'v9'"),
        ("lab/an owl", "/", (200, ""), "Unknown model"),
    ],
)
def test_the_hubs_reason_is_passed_on(hub, name, part, fault, message):
    hub.faults[part] = fault
    with pytest.raises(InputError, match=message):
        find_checkpoint(name)


def test_a_folder_that_lacks_a_shard(hub, tmp_path):
    (tmp_path / "served" / hub.shards[1]).unlink()
    with pytest.raises(InputError, match=hub.shards[1]):
        find_checkpoint(tmp_path / "served")
