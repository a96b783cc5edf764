import gzip
import itertools
import json

import jax
import numpy as np
import pytest

from labse_jax.data.shards import Prepared, read_shard
from labse_jax.inference.folder_reader import load_model
from labse_jax.objectives.masked_words import MaskedWords
from labse_jax.parallel.layout import Layout
from labse_jax.text.packing import MaskedShape, RowPacker, stack
from tests.processes import run_command

pytestmark = pytest.mark.long

BINDINGS = {
    "Run.stages": ["pretrain"],
    "Run.evaluate_every": 10_000,
    "Run.checkpoint_every": 10_000,
    "Corpus.held_out_fraction": 0.03,
    "Vocabulary.size": 1000,
    "Encoder.width": 64,
    "Encoder.layers": 2,
    "Encoder.feed_forward": 256,
    "Pretraining.steps": [1500, 1000],
    "Pretraining.learning_rates": [5e-3, 3e-3],
    "Pretraining.batch_size": 32,
    "Pretraining.tlm_share": 0.7,
}


@pytest.fixture(scope="module")
def trained(public_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretraining")
    with gzip.open(public_data / "manythings-train" / "eng-fra.tsv.gz") as file:
        (folder / "pairs.tsv").write_bytes(b"".join(itertools.islice(file, 40_000)))
    run_command(
        *("train", "--gin_file=cpu_small.gin", f"--pairs=en-fr={folder}/pairs.tsv"),
        *(f"--workdir={folder}/run", *(f"--gin_bindings={k} = {v}" for k, v in BINDINGS.items())),
    )
    return folder / "run"


def loss_on_one_masked_word(model, sentences, contexts):
    """Masks each sentence's middle token. Gives the mean loss, and the tokens that were masked."""
    tokenizer, packer = model.tokenizer, RowPacker(len(sentences), 64)
    middles = [len(ids[:30]) // 2 for ids in sentences]
    labels = np.array([ids[at] for ids, at in zip(sentences, middles, strict=True)])
    for ids, at, context in zip(sentences, middles, contexts, strict=True):
        masked = [*ids[:at], tokenizer.mask_id, *ids[at + 1 : 30], tokenizer.end_id]
        after = [*context[:30], tokenizer.end_id] if context else []
        assert packer.add([tokenizer.start_id, *masked, *after])
    rows = stack([packer.packed(len(sentences), tokenizer.pad_id)])
    batch = {"rows": rows._replace(starts=rows.starts + middles + 1), "labels": labels[None]}
    layout = Layout.create(devices=jax.devices()[:1])
    objective = MaskedWords(model.config, layout, MaskedShape(len(sentences), 64, 1))
    return float(jax.jit(objective.loss)(model.params, batch, None)[0]), labels


def test_mlm_beats_a_unigram_model_and_tlm_reads_the_translation(trained):
    model, data = load_model(str(trained)), Prepared.read(f"{trained}/data/en-fr")
    english, french = map(model.tokenizer.ids, zip(*data.held_out, strict=True))
    assert len(english) > 500

    alone, labels = loss_on_one_masked_word(model, english, [None] * len(english))
    seen = np.concatenate([read_shard(path)["source"].values for path, _ in data.shards("train")])
    counts = np.bincount(seen, minlength=model.tokenizer.size) + 0.1
    unigram = -np.log(counts[labels] / counts.sum()).mean()
    beside_true, _ = loss_on_one_masked_word(model, english, french)
    beside_shuffled, _ = loss_on_one_masked_word(model, english, french[1:] + french[:1])
    print(f"{unigram=:.2f} {alone=:.2f} {beside_true=:.2f} {beside_shuffled=:.2f}")
    assert alone < unigram - 0.5
    assert beside_true < beside_shuffled - 0.3
    results = json.loads((trained / "results.json").read_text())["held_out"]
    assert [row["objective"] for row in results] == ["mlm", "tlm"]
