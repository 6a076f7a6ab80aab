"""These tests drive the real `exla` command, which `cargo xtask python` puts on the PATH."""

import faulthandler
from contextlib import ExitStack

import pytest
from servers import PATIENCE, running
from tritonclient.http import InferenceServerClient


@pytest.fixture(autouse=True)
def watchdog():
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EXLA_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("EXLA_PLUGIN", "EXLA_SHARED_CACHE", "XLA_FLAGS", "TF_CPP_MIN_LOG_LEVEL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def start():
    """Runs a shell's command line for a server, on any free port, and gives its address."""
    with ExitStack() as servers:
        yield lambda command_line: servers.enter_context(running(command_line)).address


@pytest.fixture
def serve(start):
    """Starts `exla serve` with these arguments, and gives a client of it."""
    return lambda arguments: InferenceServerClient(start(f"exla serve {arguments}"))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A folder of the small random models `qwen`, `llama`, `plain`, `embedder` and `reranker`."""
    import tiny_models

    folder = tmp_path_factory.mktemp("models")
    tiny_models.save_all(folder)
    return folder
