"""What the peers of the rows about SmolLM2's shape share: the sizes, and the requests."""

import json
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Protocol

import numpy as np

LAYERS, HEADS, KEY_HEADS, HEAD_WIDTH = 30, 9, 3, 64
CAPACITY, PROMPT, EPSILON = 256, 8, 1e-5
ANGLES = np.outer(np.arange(CAPACITY), 1e5 ** (-np.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH))


class Conversations(Protocol):
    """Several conversations that all stand at the same position."""

    def place(self, token: int, position: int) -> None:
        """Makes this the token that each reads next."""

    def step(self) -> list[int]:
        """Reads one token in each, and brings the likeliest next ones to the host."""

    def logits(self) -> list[float]:
        """Those of the first conversation's last step."""


def serve(version: str, start: Callable[[int], Conversations]) -> None:
    """Answers `version`, `logits [TOKEN, ...]` and `time CONVERSATIONS TOKENS`, a line each."""
    opened = cache(start)
    for line in sys.stdin:
        match line.strip().split(" ", 1):
            case ["logits", prompt]:
                answer = json.dumps(logits_after(opened(1), json.loads(prompt)))
            case ["time", counts]:
                conversations, tokens = map(int, counts.split())
                answer = str(time_steps(opened(conversations), tokens) / conversations)
            case _:
                answer = version
        print(answer, flush=True)


def logits_after(conversations: Conversations, prompt: list[int]) -> list[float]:
    for position, token in enumerate(prompt):
        conversations.place(token, position)
        conversations.step()
    return conversations.logits()


def time_steps(conversations: Conversations, count: int) -> float:
    """Microseconds for each step."""
    conversations.place(1, PROMPT - 1)
    conversations.step()
    start = time.perf_counter()
    for _ in range(count):
        conversations.step()
    return (time.perf_counter() - start) * 1e6 / count
