"""Compares the rotary architectures with transformers, on tiny models with random weights."""

import json

import numpy as np
import pytest

from labse_jax import SentenceEncoder
from labse_jax.model_folders.reader import load_model
from labse_jax.models.encoder import MaskedLMHead
from tests.processes import run_command
from tests.rotary_models import MODELS, byte_tokenizer, config_entries
from tests.samples import cipher_pairs, write_pairs

pytestmark = pytest.mark.peers

# The last text is long enough for attention to run in blocks.
TEXTS = ["", "a", "Grüße, 世界!", *cipher_pairs(2)[0], "A longer text. " * 9, "Very long. " * 120]
POOLING = {
    "modernbert": "cls",
    "qwen3": "lasttoken",
    "embeddinggemma": "mean",
    "causal_gemma3": "lasttoken",
}


def save_checkpoint(name, folder, model_class="AutoModel", **options):
    """Has transformers make and save a model, with weights large enough that each one matters."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**config_entries(name))
    model = getattr(transformers, model_class).from_config(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder, **options)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=byte_tokenizer(name), pad_token="<pad>"
    )
    tokenizer.save_pretrained(folder)
    return model


def save_sentence_encoder(name, folder):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules as models

    save_checkpoint(name, folder / "checkpoint")
    modules = [
        models.Transformer(str(folder / "checkpoint")),
        models.Pooling(32, POOLING[name]),
        models.Dense(32, 24, bias=False),
    ]
    SentenceTransformer(modules=modules, device="cpu").save(str(folder / "start"))
    return folder / "start"


def assert_same_as_peer(folder):
    from sentence_transformers import SentenceTransformer

    ours = SentenceEncoder.load(folder, "float32").encode(TEXTS)
    theirs = SentenceTransformer(str(folder), device="cpu").encode(TEXTS)
    np.testing.assert_allclose(ours, theirs, atol=2e-4)
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert cosines.min() >= 0.9999
    return ours


@pytest.mark.parametrize("name", MODELS)
def test_vectors_equal_the_peers_with_a_config_of_either_version(name, tmp_path):
    folder = save_sentence_encoder(name, tmp_path)
    vectors = assert_same_as_peer(folder)
    written = load_model(str(folder)).config
    (folder / "config.json").write_text(json.dumps(config_entries(name)))
    assert load_model(str(folder)).config == written
    SentenceEncoder.load(folder).save(tmp_path / "ours")
    np.testing.assert_allclose(assert_same_as_peer(tmp_path / "ours"), vectors, atol=1e-5)


@pytest.mark.parametrize("name", ["modernbert", "qwen3", "embeddinggemma"])
def test_a_model_trains_on_8_devices_and_then_loads_in_the_peer(name, tmp_path):
    start = save_sentence_encoder(name, tmp_path)
    pairs = write_pairs(tmp_path / "pairs.tsv", cipher_pairs(400))
    bindings = (
        *("Ranking.steps = 20", "Ranking.learning_rate = 3e-3", "Ranking.batch_size = 32"),
        *(
            "Run.model_shards = 2",
            "Run.remat = True",
            "Run.log_every = 5",
            "Encoder.dropout = 0.02",
        ),
    )
    run_command(
        *("train", "--gin_file=from_pretrained.gin", f"--init={start}", f"--pairs=en-de={pairs}"),
        *(f"--workdir={tmp_path}/run", *(f"--gin_bindings={binding}" for binding in bindings)),
        devices=8,
    )
    rows = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    losses = [row["loss"] for row in rows if "loss" in row]
    assert losses[-1] < losses[0]
    assert_same_as_peer(tmp_path / "run/model")
    old, new = (load_model(str(x)).params["encoder"]["body"] for x in (start, tmp_path / "run"))
    assert not np.allclose(old["layer_0"]["qkv"]["kernel"], new["layer_0"]["qkv"]["kernel"])


@pytest.mark.parametrize(
    ("name", "model_class"),
    [("modernbert", "AutoModelForMaskedLM"), ("qwen3", "AutoModelForCausalLM")],
)
def test_a_sharded_language_model(name, model_class, tmp_path):
    import torch

    peer = save_checkpoint(name, tmp_path, model_class, max_shard_size="20KB")
    assert len([*tmp_path.glob("model-*.safetensors")]) > 2
    assert_same_as_peer(tmp_path)
    model = load_model(str(tmp_path))
    assert model.is_only_pretrained
    if name == "modernbert":
        states = np.random.default_rng(0).standard_normal((5, 32), np.float32)
        hidden = MaskedLMHead(model.config).apply({"params": model.params["mlm_head"]}, states)
        expected = peer.decoder(peer.head(torch.from_numpy(states))).detach().numpy()
        logits = hidden @ model.params["table"].T + model.params["mlm_bias"]
        np.testing.assert_allclose(logits, expected, atol=1e-4)
