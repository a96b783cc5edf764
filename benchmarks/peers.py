"""The fastest other programs for our jobs, as functions, and as a command that starts afresh.

python benchmarks/peers.py PEER MODEL_FOLDER TEXT_FILE...

Each imports only what it needs, so that its start-up is its own.
"""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

Peer = Callable[[list[str]], object]
_MAX_TOKENS = 256


def convert_for_ctranslate2(folder: str, converted: str, dtype: str = "float32") -> str:
    """Writes a BERT model with its tokenizer in CTranslate2's format, and returns that folder."""
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(folder).convert(converted, quantization=dtype)
    shutil.copy(f"{folder}/tokenizer.json", converted)
    return converted


def ctranslate2_encoder(
    converted: str, dtype: str = "int8", device: str = "cpu", batch_size: int = 32
) -> Callable[[list[str]], np.ndarray]:
    """Loads a converted LaBSE, which then encodes texts in order of length."""
    # CTranslate2 would import these, if they are installed, for its converters alone.
    absent = [name for name in ("torch", "transformers") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent))
    import ctranslate2
    import tokenizers

    for name in absent:
        del sys.modules[name]
    tokenizer = tokenizers.Tokenizer.from_file(f"{converted}/tokenizer.json")
    tokenizer.enable_truncation(_MAX_TOKENS)
    encoder = ctranslate2.Encoder(
        converted, device, compute_type=dtype, intra_threads=os.cpu_count()
    )

    def encode(texts: list[str]) -> np.ndarray:
        sequences = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        order, batches = np.argsort([len(sequence) for sequence in sequences]), []
        for start in range(0, len(order), batch_size):
            batch = [sequences[index] for index in order[start : start + batch_size]]
            # BERT's pooler is LaBSE's dense layer.
            pooled = encoder.forward_batch(batch).pooler_output
            batches.append(np.array(pooled.to_device(ctranslate2.Device.cpu)))
        return np.concatenate(batches)[np.argsort(order)]

    return encode


def model2vec_encoder(folder: str) -> Peer:
    """Loads a static model in model2vec."""
    from model2vec import StaticModel
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    (embedding_matrix,) = load_file(f"{folder}/model.safetensors").values()
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    return StaticModel(embedding_matrix, tokenizer, normalize=True).encode


def opusfilter_rules(_: str) -> Peer:
    """Builds OpusFilter's usual rules for English and French, which need no encoder.

    They take the English sides and then the French ones, as one list.
    """
    from opusfilter import filters, lid
    from opusfilter.pipeline import FilterPipeline

    pipeline = FilterPipeline(
        [
            filters.LengthFilter(),
            filters.LengthRatioFilter(),
            filters.LongWordFilter(),
            filters.HtmlTagFilter(),
            filters.CharacterScoreFilter(scripts=["Latin", "Latin"]),
            filters.TerminalPunctuationFilter(),
            filters.NonZeroNumeralsFilter(),
            lid.Cld2Filter(languages=["en", "fr"]),
        ]
    )

    def run(texts: list[str]) -> object:
        half = len(texts) // 2
        return list(pipeline.filter(zip(texts[:half], texts[half:], strict=True)))

    return run


PEERS: dict[str, Callable[[str], Peer]] = {
    "CTranslate2": ctranslate2_encoder,
    "model2vec": model2vec_encoder,
    "OpusFilter": opusfilter_rules,
}

if __name__ == "__main__":
    peer, folder, *paths = sys.argv[1:]
    PEERS[peer](folder)([x for path in paths for x in Path(path).read_text("utf-8").split("\n")])
