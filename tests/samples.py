"""Small models and made-up languages."""

import dataclasses
import string
from pathlib import Path

import jax
import numpy as np

from labse_jax.inference.batching import in_input_order, packed_batches
from labse_jax.model_folders.model import Model
from labse_jax.models.config import EncoderConfig, Normalize, Projection
from labse_jax.models.encoder import EncoderModule, init_params
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer

ROOT = Path(__file__).parents[1]
# Small inputs of kinds that real use showed. Their text and labels are model-written.
CASES = ROOT / "tests" / "cases"
TINY_GIN = ROOT / "tests" / "tiny.gin"


def tiny_config(**changes):
    head = (Projection(16), Normalize())
    config = EncoderConfig(100, 16, 2, 2, feed_forward=32, max_positions=96, dropout=0.0, head=head)
    return dataclasses.replace(config, **changes)


def lively_params(config, rows=None, seed=0, init=init_params):
    """Far larger than at the start of training, so that every weight shows in the result."""
    random = np.random.default_rng(seed)
    shapes = jax.eval_shape(lambda: init(config, jax.random.key(0), rows or config.vocab_size))

    def fill(path, shape):
        values = random.normal(size=shape.shape) * (0.3 if shape.ndim > 1 else 0.1)
        return (values + (path[-1].key == "scale")).astype(np.float32)

    return jax.tree.map_with_path(fill, shapes)


def letter_tokenizer():
    letters = string.ascii_letters
    return Tokenizer.from_pieces(
        [*RESERVED, *letters, *(f"##{c}" for c in letters), *".,", "the", "##ing"]
    )


def tiny_model(seed=0, **changes):
    tokenizer = letter_tokenizer()
    config = tiny_config(vocab_size=tokenizer.size, **changes)
    return Model(config, lively_params(config, seed=seed), tokenizer, max_length=80)


def random_sequences(random, count, longest=12, vocab_size=100):
    return [random.integers(5, vocab_size, random.integers(2, longest + 1)) for _ in range(count)]


def cipher_pairs(count, seed=0, words=40):
    """Sentences, and their word-for-word translations into a made-up language."""
    lexicon = np.random.default_rng(99)
    sides = [
        ["".join(lexicon.choice(list(letters), 4)) for _ in range(words)]
        for letters in ("abcdefgh", "pqrstuvw")
    ]
    random = np.random.default_rng(seed)
    sentences = [random.integers(0, words, random.integers(3, 7)) for _ in range(count)]
    return [
        tuple(" ".join(side[word] for word in sentence) for side in sides) for sentence in sentences
    ]


def write_pairs(path, pairs):
    path.write_text("".join("\t".join(pair) + "\n" for pair in pairs), "utf-8")
    return path


def weights_of(workdir):
    files = sorted(workdir.glob("model/**/*.safetensors"))
    assert files
    return [path.read_bytes() for path in files]


def embed_in_one_program(model, sequences):
    """Encodes with the whole Flax module, as training does, and not a layer at a time."""
    apply, variables = (
        jax.jit(EncoderModule(model.config).apply),
        {"params": model.params["encoder"]},
    )

    def forward(rows):
        return apply(variables, np.asarray(model.params["table"])[rows.tokens], rows)

    batches = packed_batches(sequences, 1, model.tokenizer.pad_id)
    return in_input_order(forward, batches, (len(sequences), model.config.dimension))
