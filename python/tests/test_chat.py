"""`exla chat` at a terminal, where its line editor is at work."""

import os
import pty
import subprocess
from pathlib import Path
from shutil import copytree

from tiny_models import CONTEXT

# The editor asks for this whenever it begins to read a line.
EDITING = b"\x1b[?2004h"
CTRL_C, CTRL_D, UP = b"\x03", b"\x04", b"\x1b[A"


def test_ctrl_c_stops_the_answer_and_ctrl_d_the_program(tiny):
    config = copytree(tiny / "plain", Path("endless")) / "config.json"
    config.write_text(config.read_text().replace(str(CONTEXT), "1000000"))
    ours, theirs = pty.openpty()
    command = [
        "setsid",
        "--ctty",
        "--wait",
        "exla",
        "chat",
        "--model",
        "endless",
        "--temperature=0",
    ]
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": subprocess.DEVNULL}
    chat = subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **terminal)
    os.close(theirs)

    def read_until(is_enough):
        shown = b""
        while not is_enough(shown):
            shown += os.read(ours, 4096)
            assert len(shown) < 20_000, "the answer goes on"
        return shown

    try:
        read_until(lambda shown: EDITING in shown)
        os.write(ours, b"Hello\r")
        assert EDITING not in read_until(lambda shown: len(shown) > 200)
        os.write(ours, CTRL_C)
        read_until(lambda shown: EDITING in shown)
        os.write(ours, UP)
        read_until(lambda shown: b"Hello" in shown)
        os.write(ours, CTRL_C)
        read_until(lambda shown: EDITING in shown)
        os.write(ours, CTRL_D)
        assert chat.wait() == 0
    finally:
        chat.kill()
        os.close(ours)
