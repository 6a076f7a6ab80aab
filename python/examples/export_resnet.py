"""Exports a ResNet with a new head, for the example `finetune`.

python export_resnet.py FOLDER CLASSES [MODEL]
"""

import sys

import torch
from transformers import AutoModelForImageClassification

from exla_export.from_torch import export

folder, classes, *rest = sys.argv[1:]
name = rest[0] if rest else "microsoft/resnet-50"
model = AutoModelForImageClassification.from_pretrained(
    name, num_labels=int(classes), ignore_mismatched_sizes=True
)
print(*export(model.eval(), {"pixel_values": torch.float32}, [(8, 3, 224, 224)], folder))
