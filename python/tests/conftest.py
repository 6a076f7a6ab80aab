"""These tests drive the real `exla` command, which `cargo xtask python` puts on the PATH."""

import faulthandler
import os
import signal
import subprocess

import pytest
from tritonclient.http import InferenceServerClient

PATIENCE = 600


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
    servers = []

    def start(command_line):
        command = f"exec timeout {PATIENCE} {command_line} --listen 127.0.0.1:0"
        server = subprocess.Popen(command, shell=True, stderr=subprocess.PIPE, text=True)
        servers.append(server)
        said = []
        for line in server.stderr:
            if line.startswith("listening on http://"):
                return line.strip().removeprefix("listening on http://")
            said.append(line)
        pytest.fail("".join(said))

    yield start
    for server in servers:
        if server.poll() is None:
            os.kill(server.pid, signal.SIGTERM)
    assert [server.wait() for server in servers] == [0] * len(servers)


@pytest.fixture
def serve(start):
    """Starts `exla serve` with these arguments, and gives a client of it."""
    return lambda arguments: InferenceServerClient(start(f"exla serve {arguments}"))
