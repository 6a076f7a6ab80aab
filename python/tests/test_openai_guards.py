"""What OpenAI's routes refuse, and how they treat clients that misbehave."""

import json
import signal
import socket
from pathlib import Path

import openai
import pytest
from servers import HEADERS, KEY, running, wait_until
from tiny_models import CONTEXT

CHAT = "/v1/chat/completions"
HELLO = {"model": "plain", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}
ENDLESS = HELLO | {"max_tokens": CONTEXT - 100, "ignore_eos": True, "stream": True}
MODELS = "--model plain --model embedder --model reranker"
GUARDS = "--allow-host Proxy.test --allow-origin https://app.test --max-queue 4 --slots 2"


@pytest.fixture(scope="module")
def server(tiny):
    with running(f"env EXLA_API_KEY='{KEY}' exla serve {MODELS} {GUARDS}", tiny) as server:
        yield server


def fitting(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


def peak_mb(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) >> 10


def doubling(depth):
    halves = [{"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(depth)]
    return {"$ref": "#/$defs/0", "$defs": dict(enumerate([*halves, {"anyOf": [{}, {}]}]))}


IMAGE = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}
CALL = {"function": {"name": "f", "arguments": "[" + "0," * 200_000}}
REFUSED_CHATS = [
    ({"model": "absent"}, 404, "the models are"),
    ({"model": "embedder"}, 400, "/v1/embeddings"),
    ({"messages": []}, 400, "at least one"),
    ({"messages": [IMAGE]}, 400, "messages[0].content[0].type"),
    ({"messages": [{"role": "king", "content": ""}]}, 400, "messages[0].role"),
    ({"messages": HELLO["messages"] * 9000}, 400, "the limit is 8192"),
    ({"max_tokens": CONTEXT}, 400, f"and {CONTEXT} more overrun the model's context of {CONTEXT}"),
    ({"messages": [{"role": "assistant", "tool_calls": [CALL]}]}, 400, "400001 bytes overrun"),
    ({"max_tokens": -1}, 400, "max_tokens"),
    ({"max_completion_tokens": 3}, 400, "differs"),
    ({"temperature": -1}, 400, "temperature"),
    ({"n": 5}, 400, "the limit is 4"),
    ({"n": 2**60}, 400, "the limit is 4"),
    ({"logit_bias": {"400": 1}}, 400, "only 400"),
    ({"logprobs": True, "top_logprobs": 21}, 400, "at most 20"),
    ({"stop": ["x"] * 65}, 400, "at most 64"),
    ({"reasoning_effort": "high"}, 400, "reasoning_effort"),
    ({"tools": [{"type": "function", "function": {"name": "f"}}]}, 400, "template"),
    ({"tool_choice": "required"}, 400, "tool_choice"),
    ({"stop": "}"} | fitting({}), 400, "cut off JSON"),
    (fitting({"uniqueItems": True, "x-guidance": {"lenient": True}}), 400, "uniqueItems"),
    (fitting({"$ref": "other.json"}), 400, "other.json"),
    (fitting({"enum": list(range(50_000))}), 400, "the limit is 131072"),
    (fitting(doubling(30)), 400, "200000 values"),
    (fitting(doubling(1000)), 400, "128 levels"),
    (fitting({"properties": dict.fromkeys(range(9000), True)}), 400, "1000 properties"),
    (fitting({"patternProperties": dict.fromkeys(range(3000), True)}), 400, "16 patternProperties"),
    (fitting({"multipleOf": 999_999_937}), 400, "multipleOf"),
    (fitting({"type": "integer", "minimum": 2, "maximum": 1}), 400, "schema"),
    ({"metadata": [0] * 2**22}, 413, "the limit is 2097152"),
]
REFUSED = [(CHAT, HELLO | {"stream": True} | changes, *rest) for changes, *rest in REFUSED_CHATS]
REFUSED += [
    (CHAT, "{", 400, "no JSON object"),
    ("/v1/responses", HELLO, 404, "no route"),
    ("/v1/completions", {"model": "plain", "prompt": [[1], [400]]}, 400, "only 400"),
    ("/v1/completions", {"model": "plain", "prompt": "a", "suffix": "b"}, 400, "suffix"),
    ("/v1/completions", {"model": "plain", "prompt": "a" * 2**24}, 400, "16777216 bytes"),
    ("/v1/embeddings", {"model": "embedder", "input": [[1, 2]]}, 400, "token ids"),
    ("/v1/embeddings", {"model": "embedder", "input": ["a"] * 2049}, 400, "the limit is 2048"),
    ("/v1/embeddings", {"model": "embedder", "input": "a", "dimensions": 8}, 400, "only 32"),
    ("/v1/embeddings", {"model": "embedder", "input": ["a", "é" * 40]}, 400, "1, the text has 80"),
    ("/v1/rerank", {"model": "reranker", "query": "é" * 40, "documents": ["a"]}, 400, "at most 64"),
]


@pytest.mark.parametrize(("path", "body", "status", "cause"), REFUSED, ids=range(len(REFUSED)))
def test_a_bad_request_is_refused_before_its_200(server, path, body, status, cause):
    found, answer = server.ask(path, body)
    assert (found, cause in answer["error"]["message"]) == (status, True), answer
    assert peak_mb(server) < 1024


def test_the_key_guards_all_but_the_probes(server):
    anonymous = {"Content-Type": "application/json"}
    for path in ("/v1/models", "/v1/models/plain", "/metrics", "/v2", "/v2/models"):
        assert (server.ask(path, headers=anonymous)[0], server.ask(path)[0]) == (401, 200)
    for path in (CHAT, "/v1/completions", "/v1/embeddings", "/v1/rerank", "/v2/models/m/infer"):
        assert server.ask(path, HELLO, anonymous)[0] == 401
    for path in ("/health", "/v2/health/live", "/v2/health/ready"):
        assert server.ask(path, headers={})[0] == 200
    with pytest.raises(openai.AuthenticationError):
        server.client(KEY[:-1]).models.list()


def test_a_page_on_another_site_gets_nothing(server):
    for headers, status in [
        ({"Host": "rebound.test:8000"}, 403),
        ({"Host": "localhost.rebound.test"}, 403),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/json; charset=utf-8"}, 200),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "proxy.test"}, 200),
        ({"Origin": "https://app.test"}, 200),
    ]:
        assert server.ask(CHAT, HELLO, HEADERS | headers)[0] == status, headers
    for origin, allowed in [("https://app.test",) * 2, ("https://other.test", None)]:
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        preflight = server.send(CHAT, headers=headers, method="OPTIONS").getresponse()
        assert preflight.getheader("Access-Control-Allow-Origin") == allowed


@pytest.mark.parametrize("is_streamed", [True, False])
def test_a_full_queue_is_a_429_and_a_hang_up_frees_it(server, is_streamed):
    hang_ups = server.metric("exla_requests_total", code=499)
    tokens = server.metric("exla_tokens_total", kind="new")
    connection = server.send(CHAT, ENDLESS | {"n": 4, "stream": is_streamed})
    wait_until(lambda: server.metric("exla_answers", state="waiting") == 2)
    assert server.ask(CHAT, HELLO)[0] == 429
    assert server.ask("/v1/embeddings", {"model": "embedder", "input": "a"})[0] == 200

    connection.close()
    wait_until(lambda: server.metric("exla_pages", state="used") == 0)
    assert server.metric("exla_requests_total", code=499) == hang_ups + 1
    assert server.metric("exla_tokens_total", kind="new") - tokens < 4 * ENDLESS["max_tokens"]
    assert server.ask(CHAT, HELLO | {"n": 4})[0] == 200


def test_a_client_that_does_not_read_holds_up_nobody(server):
    connection = server.send(CHAT, ENDLESS | {"n": 2, "logprobs": True, "top_logprobs": 20})
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    wait_until(lambda: server.metric("exla_answers", state="running") == 2)
    # This needs one of the two slots, which are free only once those answers are complete.
    assert server.ask(CHAT, HELLO)[0] == 200
    assert server.metric("exla_request_bytes") > 0
    connection.close()


def test_termination_finishes_an_answer_and_a_program_is_served_beside_it(tiny):
    program = Path(__file__).parents[2] / "exla/examples/sum.mlir"
    with running(f"exla serve {program} --stream --model plain", tiny) as server:
        assert server.ask("/v2/models/model/ready")[0] == 200
        usage = {"stream_options": {"include_usage": True}}
        response = server.send(CHAT, ENDLESS | usage).getresponse()
        server.process.send_signal(signal.SIGTERM)
        *_, last, done = response.read().decode().strip().split("\n\n")
        assert done == "data: [DONE]"
        assert json.loads(last[6:])["usage"]["completion_tokens"] == ENDLESS["max_tokens"]
        assert server.process.wait() == 0
