"""Small models with random weights, and templates in the forms of Qwen's and Llama 3's."""

from pathlib import Path

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

CONTEXT = 4096
SIZES = {"vocab_size": 400, "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
TURNS = """
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}
{%- for call in message.tool_calls %}CALL{% endfor %}<|im_end|>
{% endfor %}<|im_start|>assistant
{% if enable_thinking is false %}Quickly: {% endif %}"""
TOOLS = "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
NAME = '{"name": "{{ call.function.name }}", '
ARGUMENTS = "{{ call.function.arguments | tojson }}}"
QWEN_CALL = f'<tool_call>\n{NAME}"arguments": {ARGUMENTS}\n</tool_call>'
TEMPLATES = {
    "qwen": TOOLS + TURNS.replace("CALL", QWEN_CALL),
    "llama": TOOLS + "ipython" + TURNS.replace("CALL", f'{NAME}"parameters": {ARGUMENTS}'),
    "plain": TURNS,
}


def save_all(folder):
    torch.manual_seed(0)
    trained = ByteLevelBPETokenizer()
    text = (Path(__file__).parents[2] / "LICENSE-MIT").read_text()
    special = ["<|im_start|>", "<|im_end|>", "<|python_tag|>"]
    trained.train_from_iterator([text], 390, special_tokens=special, show_progress=False)
    trained.add_tokens(["<tool_call>", "</tool_call>", '{"name": '])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=trained._tokenizer, eos_token="<|im_end|>"
    )

    sizes = SIZES | {"num_hidden_layers": 1, "initializer_range": 0.3}
    config = transformers.LlamaConfig(**sizes, max_position_embeddings=CONTEXT, eos_token_id=1)
    decoder = transformers.LlamaForCausalLM(config)
    encoder = transformers.BertConfig(**sizes, max_position_embeddings=64, num_labels=1)
    models = dict.fromkeys(TEMPLATES, decoder) | {
        "embedder": transformers.BertModel(encoder),
        "reranker": transformers.BertForSequenceClassification(encoder),
    }
    for name, model in models.items():
        model.save_pretrained(folder / name)
        tokenizer.chat_template = TEMPLATES.get(name)
        tokenizer.save_pretrained(folder / name)
