"""onnxruntime's side of embedding sentences: python onnx_sentences.py FOLDER THREADS

It reads a list of texts in JSON, and answers with the microseconds for each and the last vector.
The first list also finds the fastest session and size of batch.
"""

import json
import sys
import time
from itertools import batched, product

import numpy as np
from numpy.typing import NDArray
from onnx_rows import open_sessions
from onnxruntime import InferenceSession
from tokenizers import Tokenizer


def embed(
    texts: list[str], tokenizer: Tokenizer, session: InferenceSession, batch_size: int
) -> tuple[float, NDArray[np.float32]]:
    start = time.perf_counter()
    tokens = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
    order = sorted(range(len(texts)), key=lambda number: len(tokens[number]))
    vectors = np.empty((len(texts), 384), np.float32)
    for batch in batched(order, batch_size):
        ids = np.zeros((len(batch), len(tokens[batch[-1]])), np.int64)
        for row, number in zip(ids, batch, strict=True):
            row[: len(tokens[number])] = tokens[number]
        mask = (ids != 0).astype(np.int64)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        (hidden,) = session.run(None, feed)
        vectors[list(batch)] = np.einsum("btw,bt->bw", hidden, mask.astype(np.float32))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return (time.perf_counter() - start) * 1e6 / len(texts), vectors[-1]


def main(folder: str, threads: str) -> None:
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    ways = list(product(open_sessions(f"{folder}/model.onnx", int(threads)).values(), [8, 32]))
    for line in sys.stdin:
        texts = json.loads(line)
        tried = [(*embed(texts, tokenizer, *way), way) for way in ways]
        each, vector, fastest = min(tried, key=lambda outcome: outcome[0])
        ways = [fastest]
        print(json.dumps([each, vector.tolist()]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
