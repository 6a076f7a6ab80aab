"""Writes down what Python's libraries give, for tests/models/reference.rs: python main.py FOLDER [--all]

The models are small and random, but for a few from the hub. With --all, more come from there.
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
    folder, wants_all = Path(sys.argv[1]), "--all" in sys.argv
    torch.manual_seed(0)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with torch.no_grad():
        ggufs.write_blocks(folder / "blocks.safetensors")
        (folder / "decoders.json").write_text(json.dumps(list(decoders.cases(folder, wants_all))))
        (folder / "encoders.json").write_text(json.dumps(list(encoders.cases(folder, wants_all))))
