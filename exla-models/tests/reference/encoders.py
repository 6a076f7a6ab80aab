"""Vectors and scores from sentence-transformers."""

import torch
from samples import AWKWARD, PROSE, random_model
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
from tokenizers import ByteLevelBPETokenizer
from tokenizers.processors import RobertaProcessing
from transformers import AutoModel, AutoModelForSequenceClassification, PreTrainedTokenizerFast

TEXTS = [*AWKWARD, "", "A cat <pad> sleeps. ", PROSE[:700], PROSE[:4000]]
QUERY = "May I copy this work?"
SMALL = {
    "vocab_size": 600,
    "hidden_size": 48,
    "intermediate_size": 70,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 202,
    "num_labels": 1,
}
EMBEDDERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]


def listed(model):
    """A saved one goes by its folder's name, so that it can travel."""
    return getattr(model, "name", model)


def embedded(name):
    vectors = SentenceTransformer(str(name)).encode(TEXTS, batch_size=2)
    return {"model": listed(name), "texts": TEXTS, "vectors": vectors.tolist()}


def ranked(name):
    model = CrossEncoder(str(name), activation_fn=torch.nn.Identity())
    logits = model.predict([(QUERY, text) for text in TEXTS], batch_size=2)
    return {
        "model": listed(name),
        "query": QUERY,
        "texts": TEXTS,
        "vectors": logits[:, None].tolist(),
    }


def small_tokenizer():
    trained = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>"]
    trained.train_from_iterator([PROSE], 600, special_tokens=special, show_progress=False)
    trained.post_processor = RobertaProcessing(("</s>", 2), ("<s>", 0))
    return PreTrainedTokenizerFast(
        tokenizer_object=trained._tokenizer, pad_token="<pad>", model_max_length=200
    )


def cases(scratch, extent):
    tokenizer = small_tokenizer()

    def saved(name, auto_class, kind):
        random_model(auto_class, kind, SMALL).save_pretrained(scratch / name)
        tokenizer.save_pretrained(scratch / name)
        return scratch / name

    yield embedded(saved("MPNet", AutoModel, "mpnet"))
    yield ranked(saved("XLM-R", AutoModelForSequenceClassification, "xlm-roberta"))
    modules = [
        Transformer(str(saved("RoBERTa", AutoModel, "roberta")), max_seq_length=100),
        Pooling(48, ["cls", "max", "mean_sqrt_len_tokens", "lasttoken"]),
    ]
    pooled = SentenceTransformer(modules=modules, prompts={"q": "Q: "}, default_prompt_name="q")
    pooled.save(str(scratch / "pooled"), create_model_card=False)
    yield embedded(scratch / "pooled")
    if extent == "pack":
        return

    yield ranked("cross-encoder/ms-marco-MiniLM-L6-v2")
    yield from map(embedded, EMBEDDERS if extent == "all" else EMBEDDERS[:1])
