"""Static embedding models, which have only a tokenizer and an embedding matrix.

They are read in the layouts of sentence-transformers' `StaticEmbedding` and of Model2Vec.
"""

import dataclasses
from pathlib import Path

import numpy as np

from labse_jax.errors import require
from labse_jax.model_folders.digests import hash_file_metadata
from labse_jax.model_folders.hub import WEIGHTS_FILE
from labse_jax.model_folders.model import Model, StoredWeights, Usage
from labse_jax.model_folders.tensor_files import TensorFile
from labse_jax.models.config import EncoderConfig, Normalize
from labse_jax.tokens.tokenizer import Tokenizer

MODULE_KIND = "StaticEmbedding"
# The embedding matrix's name in sentence-transformers, and in Model2Vec.
EMBEDDING_MATRIX = "embedding.weight"
_MODEL2VEC_EMBEDDING_MATRIX = "embeddings"
# A static model has no limit of its own. This one, set by judgement, bounds the work on one line.
_MAX_TOKENS = 100_000


def static_model(
    embedding_matrix: np.ndarray, tokenizer: Tokenizer, normalizes: bool = True
) -> Model:
    """Builds a model whose sentence embedding is the mean of its token embeddings.

    Args:
        embedding_matrix: [vocabulary, dimension].
        tokenizer: If it adds start and end tokens, the model gets a copy that does not.
        normalizes: Whether sentence embeddings are L2-normalised.
    """
    vocab_size, width = embedding_matrix.shape
    head = (Normalize(),) if normalizes else ()
    config = EncoderConfig(vocab_size, width, layers=0, heads=1, pooling="mean", head=head)
    if tokenizer.adds_special_tokens:
        tokenizer = Tokenizer(tokenizer.definition, adds_special_tokens=False)
    return Model(config, {"table": embedding_matrix, "encoder": {}}, tokenizer, _MAX_TOKENS)


def read_static(
    folder: Path, later_modules: list[str], prompt: str, usage: Usage, card: str
) -> Model:
    """Reads a static model, with its embedding matrix memory-mapped unless it is quantised.

    Args:
        folder: The folder of the `StaticEmbedding` module.
        later_modules: The kinds of the modules that follow it in `modules.json`.
        prompt: Text to put before every sentence.
        usage: The model's settings for sentence-transformers.
        card: The text of its model card.
    """
    require(
        all(kind == "Normalize" for kind in later_modules),
        f"{folder}: after {MODULE_KIND}, only Normalize is supported",
    )
    embedding_matrix = _read_embedding_matrix(TensorFile(folder / WEIGHTS_FILE))
    tokenizer = Tokenizer.read(str(folder / "tokenizer.json"), prompt, adds_special_tokens=False)
    require(
        tokenizer.size <= len(embedding_matrix),
        f"{folder}: tokenizer.json has more subwords than the embedding matrix has rows",
    )
    model = static_model(embedding_matrix, tokenizer, normalizes=bool(later_modules))
    stored = StoredWeights(model.params, hash_file_metadata(folder.glob("*.*")))
    return dataclasses.replace(model, card=card, usage=usage, stored=stored)


def _read_embedding_matrix(file: TensorFile) -> np.ndarray:
    """Reads a row for each token, undoing Model2Vec's two kinds of quantisation.

    Its int8 rows have no stored scale, since that changes no cosine. In a quantised vocabulary,
    tokens share rows: `mapping` has each token's row, and `weights` its length.
    """
    tensors = file.tensors | file.integer_tensors
    name = EMBEDDING_MATRIX if EMBEDDING_MATRIX in tensors else _MODEL2VEC_EMBEDDING_MATRIX
    require(
        set(tensors) - {"mapping", "weights"} == {name} and tensors[name].ndim == 2,
        f"{file.path}: a static model must hold one embedding matrix, not {', '.join(tensors)}",
    )
    if set(tensors) == set(file.tensors) == {name}:
        return tensors[name]
    rows = tensors[name].astype(np.float32)
    if "mapping" in tensors:
        mapping = tensors["mapping"]
        require(
            "mapping" in file.integer_tensors
            and mapping.ndim == 1
            and ((mapping >= 0) & (mapping < len(rows))).all(),
            f"{file.path}: mapping must name a row of {name} for each token",
        )
        rows = rows[mapping]
    if "weights" in tensors:
        rows *= file.read("weights", len(rows))[:, None]
    return rows
