"""Mixed load with hang-ups. It is brief here; `cargo xtask soak` runs it for long, on real models."""

import faulthandler
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from servers import PATIENCE, running, wait_until

SECONDS = float(os.environ.get("EXLA_STRESS_SECONDS", "4"))
SEED = int(os.environ.get("EXLA_TEST_SEED", "1"))
WRITER, EMBEDDER = os.environ.get("EXLA_TEST_MODELS", "plain:embedder").split(":")
WORDS = (Path(__file__).parents[2] / "LICENSE-APACHE").read_text().split()
CLIENTS = 12
CHAT = "/v1/chat/completions"
YES_OR_NO = {"type": "json_schema", "json_schema": {"schema": {"enum": ["yes", "no"]}}}


def some_chat(chance):
    system = " ".join(WORDS[: chance.choice([1, 40, 80])])
    question = " ".join(WORDS[chance.randrange(1000) :][: chance.randrange(1, 100)])
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    extra = chance.choice([{}, {}, {}, {"presence_penalty": 1}, {"response_format": YES_OR_NO}])
    length = chance.randrange(1, 48)
    return {"model": WRITER, "messages": messages, "max_tokens": length, "temperature": 0} | extra


def footprint(server):
    folder = Path(f"/proc/{server.process.pid}")
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    return {
        "mib": int(status["RssAnon"].split()[0]) >> 10,
        "threads": int(status["Threads"]),
        "descriptors": len(list((folder / "fd").iterdir())),
    }


class Load:
    def __init__(self, server):
        self.server = server
        chance = random.Random(SEED)
        self.chats = [(chat, self.text(chat)) for chat in (some_chat(chance) for _ in range(40))]
        self.vectors = [(word, self.vector(word)) for word in WORDS[:20]]

    def text(self, chat):
        status, answer = self.server.ask(CHAT, chat)
        assert status == 200, answer
        return answer["choices"][0]["message"]["content"]

    def vector(self, text):
        answer = self.server.ask("/v1/embeddings", {"model": EMBEDDER, "input": text})[1]
        return answer["data"][0]["embedding"]

    def one_request(self, chance, client):
        chat, alone = chance.choice(self.chats)
        kind = chance.choice(["whole", "streamed", "vector", "hang-up", "refused"])
        if kind == "whole":
            return kind if self.text(chat) == alone else "wrong"
        if kind == "streamed":
            chunks = client.chat.completions.create(**chat, stream=True)
            text = "".join(chunk.choices[0].delta.content for chunk in chunks)
            return kind if text == alone else "wrong"
        if kind == "vector":
            word, vector = chance.choice(self.vectors)
            return kind if self.vector(word) == pytest.approx(vector, abs=1e-4) else "wrong"
        if kind == "refused":
            return (
                kind if self.server.ask(CHAT, chat | {"max_tokens": 10**6})[0] == 400 else "wrong"
            )
        connection = self.server.send(CHAT, chat | {"stream": chance.random() < 0.5, "n": 2})
        time.sleep(chance.choice([0, 0.01, 0.3]))
        connection.close()
        return kind

    def run(self, seed, seconds):
        end = time.monotonic() + seconds

        def requests(number):
            chance = random.Random(seed * CLIENTS + number)
            counts = Counter()
            with self.server.client() as client:
                while time.monotonic() < end:
                    counts[self.one_request(chance, client)] += 1
            return counts

        with ThreadPoolExecutor(CLIENTS) as clients:
            counts = sum(clients.map(requests, range(CLIENTS)), Counter())
        for gauge, labels in [("exla_pages", {"state": "used"}), ("exla_request_bytes", {})]:
            wait_until(lambda: self.server.metric(gauge, **labels) == 0)  # noqa: B023
        return counts


def test_each_greedy_answer_is_the_one_that_it_gets_alone_and_nothing_grows(tiny):
    faulthandler.dump_traceback_later(PATIENCE + SECONDS, exit=True)
    # So few pages run out, and old prefixes must go.
    with running(f"exla serve --model {WRITER} --model {EMBEDDER} --cache-tokens 2048", tiny) as it:
        at_rest = footprint(it)
        load = Load(it)
        counts = load.run(2 * SEED, SECONDS / 4)
        warm = footprint(it)
        counts += load.run(2 * SEED + 1, SECONDS * 3 / 4)
        wait_until(lambda: footprint(it)["descriptors"] <= at_rest["descriptors"])
        # Some threads start on demand and end when idle. Only those that stay are a leak.
        wait_until(lambda: footprint(it)["threads"] <= warm["threads"] + 4)
        now = footprint(it)
    print(f"{counts}; after a quarter: {warm}, and at the end: {now}")
    assert set(counts) == {"whole", "streamed", "vector", "hang-up", "refused"}
    assert now["mib"] <= warm["mib"] + 64
