"""The task that prepares a group's shards. Beam's workers import it, and not the trainer."""

import functools
from dataclasses import dataclass

from labse_jax.config.settings import Corpus
from labse_jax.data.groups import Group
from labse_jax.data.ragged import Columns
from labse_jax.data.shards import MANIFEST, Featurize, ShardWriter, token_featurizer
from labse_jax.formats.source_rows import Texts
from labse_jax.recipes.corpus_reading import new_reading, rows_with_progress
from labse_jax.tasks.stages import Advance
from labse_jax.tokens.tokenizer import Tokenizer


@dataclass(frozen=True)
class WriteShardsTask:
    """A restartable task that writes the shards of one language or pair to `folder`."""

    group: Group
    corpus: Corpus
    writer: ShardWriter
    folder: str
    size: int = 1

    @property
    def output(self) -> str:
        """The path of the manifest, which is written last and so marks the task as done."""
        return f"{self.folder}/{MANIFEST}"

    def run(self, advance: Advance = lambda _: None) -> None:
        """Reads the group's text, and writes it as tokenised, shuffled shards."""
        reading = new_reading(self.corpus)
        rows = rows_with_progress(self.group, reading)
        self.writer.write(self.folder, self.group.name, self.group.languages, rows, reading)


@dataclass(frozen=True)
class StoredTokenFeaturizer:
    """A `token_featurizer` that holds its tokenizer's path, so that it is small when pickled."""

    path: str
    prompt: str
    lowercase: bool
    max_tokens: int

    @functools.cached_property
    def _featurize(self) -> Featurize:
        """The real featurizer, whose tokenizer is read from `path` at the first use."""
        tokenizer = Tokenizer.read(self.path, self.prompt, self.lowercase)
        return token_featurizer(tokenizer, self.max_tokens)

    def __call__(self, rows: list[Texts]) -> Columns:
        """Tokenises each side of the rows into a column of at most `max_tokens` ids."""
        return self._featurize(rows)
