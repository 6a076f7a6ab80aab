"""Writes down what Python's libraries give, for tests/models/reference.rs: python main.py FOLDER EXTENT

The models are small and random, but for a few from the hub. With `all`, more come from there.
With `pack`, there are only the random ones, which a machine without a network can take along.
"""

import json
import sys
from pathlib import Path

import decoders
import encoders
import ggufs
import torch
import transformers

if __name__ == "__main__":
    folder, extent = Path(sys.argv[1]), sys.argv[2]
    torch.manual_seed(0)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with torch.no_grad():
        (folder / "decoders.json").write_text(json.dumps(list(decoders.cases(folder, extent))))
        (folder / "encoders.json").write_text(json.dumps(list(encoders.cases(folder, extent))))
        if extent != "pack":
            ggufs.write_blocks(folder / "blocks.safetensors")
