"""Follows the manual's page from the hub to a client, and compares the result with PyTorch's."""

import json
import re
import shlex
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/exporting.md").read_text()
# The installation, which `cargo xtask python` has done, and then the way to a client.
INSTALL, STEPS = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)[:2]


def embed_in_pytorch(sentence):
    """The model's own recipe, on one sentence without padding."""
    tokenizer = AutoTokenizer.from_pretrained("minilm")
    tokens = tokenizer(sentence, truncation=True, max_length=256, return_tensors="pt")
    with torch.no_grad():
        mean = AutoModel.from_pretrained("minilm")(**tokens).last_hidden_state[0].mean(0)
    return (mean / mean.norm()).numpy()


def output_of(line):
    return subprocess.run(line, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_pinned_versions_are_those_that_run():
    project = tomllib.loads((ROOT / "python/pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for pin in project["dependencies"] + extras["torch"] + extras["manual"]:
        name, pinned = re.fullmatch(r"([\w-]+)(?:\[.*\])?==(.*)", pin).groups()
        assert version(name).partition("+")[0] == pinned
    assert f"pytorch-cpu={version('torch').partition('+')[0]}" in INSTALL


def test_the_page_shows_the_script_that_runs():
    shown = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    assert shown in (ROOT / "python/examples/export_minilm.py").read_text()


def test_the_page_leads_to_pytorchs_vectors(start):
    Path("python").symlink_to(ROOT / "python")
    *preparation, server, client = STEPS.replace("\\\n", "").splitlines()
    for line in preparation:
        output_of(line)
    address = start(server.removesuffix("&"))
    program, default_address, sentences = client.partition("127.0.0.1:8000")
    assert default_address

    def embed(sentences):
        lines = output_of(f"{program} {address} {shlex.join(sentences)}").splitlines()
        return [json.loads(line) for line in lines]

    requests = [
        shlex.split(sentences),
        ["A sentence that goes on. " * 15, ""],
        ["One that is cut off. " * 100],
        [f"Sentence number {number} of many." for number in range(41)],
    ]
    with ThreadPoolExecutor(len(requests)) as threads:
        answers = list(threads.map(embed, requests))
    for request, vectors in zip(requests, answers, strict=True):
        expected = [embed_in_pytorch(sentence) for sentence in request]
        np.testing.assert_allclose(vectors, expected, atol=2e-6, rtol=0)
