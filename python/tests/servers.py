"""Starts `exla serve` on loopback, and talks to it with and without OpenAI's client."""

import http.client
import json
import signal
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass

import openai
import pytest

PATIENCE = 600
KEY = "a key for these tests"
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}


@dataclass
class Server:
    process: subprocess.Popen
    address: str

    def client(self, key=KEY):
        return openai.OpenAI(base_url=f"http://{self.address}/v1", api_key=key, max_retries=0)

    def send(self, path, body=None, headers=HEADERS, method=None):
        """Gives the connection, without waiting for the response."""
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
        return connection

    def ask(self, *request, **options):
        response = self.send(*request, **options).getresponse()
        text = response.read().decode()
        is_json = response.getheader("Content-Type") == "application/json"
        return response.status, json.loads(text) if is_json else text

    def metric(self, name, **labels):
        """The sum of those that have these labels."""
        parts = [f'{key}="{value}"' for key, value in labels.items()]
        lines = [line.rsplit(" ", 1) for line in self.ask("/metrics")[1].splitlines()]
        own = [(key, value) for key, value in lines if key.split("{")[0] == name]
        return sum(float(value) for key, value in own if all(part in key for part in parts))


@contextmanager
def running(command_line, folder=None):
    """Runs a shell's command line on any free port. It must end well on SIGTERM."""
    # The server ends with this process, however that ends.
    command = f"exec setpriv --pdeathsig KILL {command_line} --listen 127.0.0.1:0"
    process = subprocess.Popen(command, shell=True, cwd=folder, stderr=subprocess.PIPE, text=True)
    try:
        said = []
        for line in process.stderr:
            if line.startswith("listening on http://"):
                break
            said.append(line)
        else:
            pytest.fail("".join(said))
        yield Server(process, line.strip().removeprefix("listening on http://"))
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE) == 0
    finally:
        process.kill()


def wait_until(has_happened):
    deadline = time.monotonic() + PATIENCE / 4
    while not has_happened():
        assert time.monotonic() < deadline
        time.sleep(0.01)
