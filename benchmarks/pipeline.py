"""Times the input pipeline alone: from prepared shards, through seqio, to packed batches.

python benchmarks/pipeline.py PAIRS.tsv

It is compared with what a TPU host would take if its chips ran at their published peak.
"""

import argparse
import dataclasses
import itertools
import math
import tempfile
import time

import numpy as np
from timing import hardware, with_spread

from labse_jax.config.gin_files import load_settings
from labse_jax.data.groups import gather_groups
from labse_jax.hardware.chips import Slice
from labse_jax.recipes.context import Context
from labse_jax.recipes.encoder import rank
from labse_jax.recipes.encoder import recipe as encoder_recipe
from labse_jax.recipes.encoder.pretrain import Pretrainer
from labse_jax.sharding.layout import Layout
from labse_jax.training.flops import model_flops
from labse_jax.training.interfaces import Stream

# Slices of the size that one host feeds.
_HOSTS = ("v3-8", "v5litepod-4", "v6e-4")


def measure_throughput(stream: Stream, steps: int) -> tuple[float, float]:
    """Reads batches from the start of a stream, with no shard cached.

    Returns:
        The pairs a second, or for masked batches the tokens; and the longest wait in seconds for a
        batch after the first.
    """
    times = [time.perf_counter()]
    count = 0
    for batch, _ in itertools.islice(stream.batches({}), steps):
        count += np.sum(batch["valid"] if "valid" in batch else batch["rows"].segments > 0)
        times.append(time.perf_counter())
    return count / (times[-1] - times[0]), np.diff(times)[1:].max()


def main() -> None:
    """Prepares the pairs, times ranking's and pretraining's batches, and prints the rates."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    settings, _ = load_settings(
        ["paper_ranking.gin"], ["Corpus.min_shards = 4"], {"Vocabulary.size": 8000}
    )
    ranking = settings.ranking
    pretraining = load_settings(["paper.gin"], [], {})[0].pretraining
    with tempfile.TemporaryDirectory() as workdir:
        context = dataclasses.replace(
            Context.from_settings(settings, Layout.create()),
            workdir=workdir,
            groups=gather_groups([args.pairs], []),
        )
        sections = encoder_recipe.EncoderSettings(pretraining, ranking)
        config, tokenizer, groups = encoder_recipe.prepare_text(context, sections, None)
        _, stream = rank.build_objective_and_stream(context, ranking, config, tokenizer, groups)
        steps = math.ceil(groups[0].size / ranking.batch_size)
        rounds = np.array([measure_throughput(stream, steps) for _ in range(args.rounds)])
        pretrainer = Pretrainer(context, pretraining, config, tokenizer, groups)
        token_rate, token_wait = measure_throughput(pretrainer.training_stream(), 20)
    pair_rates, pair_waits = rounds.T
    print(f"{hardware()}\npairs a second: {with_spread(pair_rates)}")
    print(f"longest wait for a batch, after the first: {pair_waits.max():.3f} s")
    print(f"MLM and TLM: {token_rate:,.0f} tokens a second, longest wait {token_wait:.3f} s")
    objective = rank.build_objective(context, ranking, config)
    flops_per_pair = model_flops(objective, {}) / ranking.batch_size
    for tpu in map(Slice.parse, _HOSTS):
        needed = tpu.chips * tpu.chip.bfloat16_flops / flops_per_pair
        print(f"over the {needed:,.0f} of {tpu.name}: {with_spread(pair_rates / needed)}")


if __name__ == "__main__":
    main()
