"""Prints a vector for each sentence: python embed.py ADDRESS SENTENCE..."""

import sys

from transformers import AutoTokenizer
from tritonclient.http import InferenceServerClient, InferInput

address, *sentences = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained("minilm")
tokens = tokenizer(sentences, padding=True, truncation=True, max_length=256, return_tensors="np")

inputs = []
for name in ("input_ids", "attention_mask"):
    inputs.append(InferInput(name, tokens[name].shape, "INT64").set_data_from_numpy(tokens[name]))
answer = InferenceServerClient(address).infer("minilm", inputs)
for vector in answer.as_numpy("output_0"):
    print(vector.tolist())
