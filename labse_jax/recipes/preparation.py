"""Prepares a run's tokenizer and shards. The first host makes each once; a restart reuses it."""

import logging
from collections.abc import Sequence

import jax

from labse_jax import storage
from labse_jax.config.settings import Corpus
from labse_jax.data.groups import Group
from labse_jax.data.shards import CHUNK_ROWS, Featurize, PreparedGroup, ShardWriter
from labse_jax.recipes.context import Context
from labse_jax.recipes.corpus_reading import max_rows_of
from labse_jax.recipes.shard_tasks import StoredTokenFeaturizer, WriteShardsTask
from labse_jax.recipes.vocabulary import learn_vocabulary
from labse_jax.sharding import hosts
from labse_jax.tasks.scratch import scratch_folder
from labse_jax.tasks.stages import Stage, run_stages
from labse_jax.tokens.tokenizer import Tokenizer

log = logging.getLogger(__name__)


def prepare_tokenizer(context: Context) -> Tokenizer:
    """Returns the run's tokenizer: copied from `Vocabulary.file`, or learnt as WordPiece."""
    path = f"{context.workdir}/vocabulary/tokenizer.json"

    def write_tokenizer() -> None:
        """Copies or learns the tokenizer, and stores it in the work directory."""
        if context.vocabulary.file:
            tokenizer = Tokenizer.read(context.vocabulary.file)
        else:
            scratch = f"{context.workdir}/beam"
            tokenizer = learn_vocabulary(
                context.groups, context.corpus, context.vocabulary, context.beam, scratch
            )
        storage.write_bytes(path, tokenizer.definition.encode())

    hosts.once(path, write_tokenizer)
    return Tokenizer.read(path)


def prepare_shards(
    context: Context, group: Group, featurize: Featurize, chunk_rows: int = CHUNK_ROWS
) -> PreparedGroup:
    """Writes a group's tokenised, shuffled shards unless they exist, and reads their manifest.

    Args:
        context: The run.
        group: The text of one language or pair.
        featurize: Turns rows of text into the shards' columns.
        chunk_rows: The rows in each call of `featurize`.
    """
    task = _shard_task(context, group, featurize, chunk_rows)
    hosts.once(task.output, task.run)
    prepared = PreparedGroup.read(task.folder)
    unit = "pairs" if group.is_parallel else "sentences"
    sizes = f"{prepared.size:,} {unit} to train on, {len(prepared.held_out):,} held out"
    if prepared.skipped_rows:
        sizes += f", {prepared.skipped_rows:,} bad row(s) skipped"
    log.info("%s: %s", group.name, sizes)
    return prepared


def prepare_shards_on_beam(
    context: Context, groups: Sequence[Group], tokenizer: Tokenizer, max_tokens: int
) -> None:
    """Writes shards with a Beam task for each group, so that `prepare_shards` finds them done.

    A group with a seqio task is left out, since that is registered in this process only.
    """
    if not hosts.is_first():
        return
    with scratch_folder(f"{context.workdir}/beam", keep=False) as folder:
        path = f"{folder}/tokenizer.json"
        storage.write_bytes(path, tokenizer.definition.encode())
        featurize = StoredTokenFeaturizer(path, tokenizer.prompt, tokenizer.lowercase, max_tokens)
        tasks = [
            _shard_task(context, group, featurize, CHUNK_ROWS)
            for group in groups
            if not any(source.task for source in group.sources)
        ]
        run_stages([Stage("Preparing shards", " languages", tasks)], context.beam)


def min_shard_count(corpus: Corpus) -> int:
    """Returns `Corpus.min_shards`, or the number of hosts if that is more: each needs a shard."""
    return max(corpus.min_shards, jax.process_count())


def _shard_task(
    context: Context, group: Group, featurize: Featurize, chunk_rows: int
) -> WriteShardsTask:
    """Builds the task that writes a group's shards to `data/NAME` in the work directory."""
    corpus = context.corpus
    writer = ShardWriter(
        featurize,
        held_out_fraction=corpus.held_out_fraction,
        max_rows=max_rows_of(group, corpus),
        min_shards=min_shard_count(corpus),
        seed=context.run.seed,
        chunk_rows=chunk_rows,
    )
    return WriteShardsTask(group, corpus, writer, f"{context.workdir}/data/{group.name}")
