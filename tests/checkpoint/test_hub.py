"""The real huggingface_hub client, against a small hub on loopback and an empty cache."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import numpy as np
import pytest
from huggingface_hub import constants

from nextword.checkpoint import open_checkpoint
from nextword.errors import NextwordError
from tests.damage import room_for
from tests.tiny import save_tiny_model

OLD, NEW = "a" * 40, "b" * 40


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())

    def answer(self):
        hub = self.server
        repository, _, rest = unquote(self.path)[1:].partition("/resolve/")
        revision, _, name = rest.partition("/")
        hub.asked.append(name)
        commit = hub.branches.get(revision, revision)
        status, body, headers = 200, b"", {"X-Repo-Commit": commit}
        if repository == "owner/gated":
            status, headers = 403, {"X-Error-Code": "GatedRepo"}
        elif repository == "owner/busy":
            status, headers = 503, {}
        elif repository == "owner/not-mirrored":
            status, headers = 404, {}
        elif repository not in ("owner/tiny", "openai-community/gpt2"):
            status, headers = 401, {"X-Error-Code": "RepoNotFound"}
        elif commit not in hub.commits:
            status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
        elif (path := hub.commits[commit] / name).is_file():
            body = path.read_bytes()
            headers["ETag"] = f'"{hashlib.sha256(body).hexdigest()}"'
        else:
            status, headers["X-Error-Code"] = 404, "EntryNotFound"
        self.send_response(status)
        for header in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(*header)
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass


class Hub(ThreadingHTTPServer):
    def close(self):
        self.shutdown()
        self.server_close()


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    server = Hub(("127.0.0.1", 0), Handler)
    server.commits, server.branches, server.asked = {OLD: folder}, {"main": OLD}, []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    yield server
    server.close()


def use_everything(name="owner/tiny", revision=None):
    checkpoint = open_checkpoint(name, revision)
    checkpoint.tokenizer_folder()
    return checkpoint.weights().tensor("tokens.weight")


@pytest.mark.parametrize("setting", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_a_timeout_of_years_stops_no_download(hub, monkeypatch, setting):
    monkeypatch.setattr(constants, setting, 10**9)
    use_everything()
    assert "model.safetensors" in hub.asked


def test_each_step_fetches_only_what_it_needs(hub):
    checkpoint = open_checkpoint("gpt2")
    assert set(hub.asked) == {"config.json", "generation_config.json"}
    hub.asked.clear()
    assert (checkpoint.tokenizer_folder() / "tokenizer.json").is_file()
    assert set(hub.asked) == {"tokenizer.json", "tokenizer_config.json"}
    hub.asked.clear()
    checkpoint.weights()
    assert set(hub.asked) == {"model.safetensors"}


def test_a_second_run_asks_nothing_even_about_files_that_are_absent(hub, folder):
    (folder / "generation_config.json").unlink()
    use_everything()
    hub.asked.clear()
    use_everything()
    assert hub.asked == []


def test_shards_are_fetched_once(hub, tmp_path):
    model = save_tiny_model(tmp_path / "sharded", "llama")
    (tmp_path / "sharded/model.safetensors").unlink()
    model.save_pretrained(tmp_path / "sharded", max_shard_size="100KB")
    hub.commits[OLD] = tmp_path / "sharded"
    np.testing.assert_array_equal(use_everything(), model.model.embed_tokens.weight.detach())
    hub.asked.clear()
    use_everything()
    assert hub.asked == []


def test_files_stay_with_their_commit_until_a_revision_is_named(hub, tmp_path):
    checkpoint = open_checkpoint("owner/tiny")
    save_tiny_model(tmp_path / "new", "gpt2", n_embd=15)
    hub.commits[NEW], hub.branches["main"] = tmp_path / "new", NEW
    assert checkpoint.weights().tensor("tokens.weight").shape == (301, 45)
    assert use_everything().shape == (301, 45)
    assert use_everything(revision="main").shape == (301, 15)
    assert use_everything(revision=OLD).shape == (301, 45)


def test_a_large_download_is_announced_on_stderr(hub, folder, capsys):
    save_tiny_model(folder, "gpt2", n_embd=129)
    use_everything()
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "Downloading model.safetensors of owner/tiny" in printed.err


@pytest.mark.parametrize("revision", [None, "main", OLD])
def test_a_cached_model_runs_with_no_network(hub, revision):
    expected = use_everything()
    hub.close()
    np.testing.assert_array_equal(use_everything(revision=revision), expected)


def test_with_no_network_a_missing_file_fails_at_once_and_says_why(hub):
    checkpoint = open_checkpoint("owner/tiny")
    hub.close()
    start = time.monotonic()
    with pytest.raises(NextwordError, match=r"model\.safetensors .* not in the cache.*Check the network"):
        checkpoint.weights()
    with pytest.raises(NextwordError, match="Check the network"):
        open_checkpoint("gpt2")
    assert time.monotonic() - start < 10  # the library's retries would take over 20 s


def test_offline_mode_is_named_as_the_cause(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(NextwordError, match="HF_HUB_OFFLINE"):
        open_checkpoint("gpt2")
    with pytest.raises(NextwordError, match=r"no folder out/model.*HF_HUB_OFFLINE"):
        open_checkpoint("out/model")
    assert hub.asked == []


@pytest.mark.parametrize(
    ("name", "revision", "message"),
    [
        ("owner/unknown", None, "no such model.*distilgpt2"),
        ("owner/not-mirrored", None, "no such model"),
        ("owner/not--valid", None, "no such model"),
        ("owner/gated", None, "gated.*hf auth login"),
        ("owner/busy", None, "HTTP 503.*try again later"),
        ("owner/tiny", "v9", "no revision 'v9'"),
        ("owner/tiny", "", "revision is empty"),
    ],
)
def test_each_failure_of_the_hub_is_one_line_with_a_remedy(hub, name, revision, message):
    with pytest.raises(NextwordError, match=message) as raised:
        open_checkpoint(name, revision)
    assert "\n" not in str(raised.value)


def test_a_cache_that_cannot_be_written_is_named_as_the_cause(hub, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(NextwordError, match="HF_HOME"):
        open_checkpoint("owner/tiny")


def test_a_full_disk_is_named_as_the_cause_and_spoils_no_later_download(hub):
    with room_for(100_000), pytest.raises(NextwordError, match=r"Cannot write model\.safetensors.*HF_HOME"):
        use_everything()
    assert use_everything().shape == (301, 45)


def test_a_damaged_record_of_the_commit_is_mended_or_named(hub, tmp_path):
    use_everything()
    [record] = tmp_path.glob("cache/*/refs/main")
    for damage in b"", b"aaaa", bytes(40):
        record.write_bytes(damage)
        assert use_everything().shape == (301, 45)
    record.write_bytes(b"\x81\xff")
    with pytest.raises(NextwordError, match=r"owner/tiny .* damaged.*Delete"):
        use_everything()


def test_pickled_weights_are_not_even_downloaded(hub, folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(NextwordError, match="Pickled"):
        use_everything()
    assert "pytorch_model.bin" not in hub.asked
