"""onnxruntime's side of the MiniLM rows: python onnx_rows.py MODEL.onnx THREADS

It reads a request in JSON, and answers with the microseconds of a run and the last row's vector.
"""

import json
import sys
import time

import numpy as np
import onnxruntime
from onnxruntime.transformers.optimizer import optimize_model


def open_sessions(path: str, threads: int) -> dict[str, onnxruntime.InferenceSession]:
    """As the hub has it, and after the fusions that onnxruntime offers for BERT."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    fused = optimize_model(path, "bert", num_heads=12, hidden_size=384, opt_level=0)
    models = {"plain": path, "fused": fused.model.SerializeToString()}
    return {way: onnxruntime.InferenceSession(model, options) for way, model in models.items()}


def main(path: str, threads: str) -> None:
    sessions = open_sessions(path, int(threads))
    for line in sys.stdin:
        request = json.loads(line)
        ids = np.array(request["ids"], np.int64).reshape(request["rows"], -1)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        session = sessions[request["way"]]
        session.run(None, feed)
        start = time.perf_counter()
        for _ in range(request["count"]):
            (tokens,) = session.run(None, feed)
        each = (time.perf_counter() - start) * 1e6 / request["count"]
        total = tokens[-1].sum(0)
        print(json.dumps([each, (total / np.linalg.norm(total)).tolist()]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
