"""Contrastive data selection (Wang et al., 2018).

A translation model is trained on the noisy pairs, and a copy is fine-tuned on trusted ones. A pair
(x, y) scores what the fine-tuning adds to its target's log-probability, per token:

    (log p_tuned(y | x) - log p_base(y | x)) / |y|
"""

import dataclasses
import functools
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from labse_jax import storage
from labse_jax.config.gin_files import load_settings
from labse_jax.config.settings import Settings
from labse_jax.errors import UserError, require
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source
from labse_jax.hardware.processors import resolve_precision
from labse_jax.inference.likelihood import Likelihood
from labse_jax.jobs.bitext.job import Workspace
from labse_jax.jobs.bitext.options import WorkOptions, WrittenPairs
from labse_jax.jobs.scoring.corpora import PairCorpus
from labse_jax.jobs.scoring.run import score_and_select
from labse_jax.jobs.selection.options import GIN_FILE, TOP_FRACTION, SelectOptions
from labse_jax.languages import UNKNOWN
from labse_jax.model_folders.translation_model import load_translation_model
from labse_jax.objectives.translation import TranslationObjective
from labse_jax.recipes.run import run_training
from labse_jax.recipes.workdir import read_record
from labse_jax.sharding.layout import Layout
from labse_jax.tasks.stages import Advance, Stage, key_of

_TOKENS_ON_A_DEVICE = 4096
# From the config that a run has saved, if any: its settings, and the config to save.
Configure = Callable[[dict[str, Any] | None], tuple[Settings, dict[str, Any]]]

log = logging.getLogger(__name__)


class _Contrast:
    """The base and the fine-tuned model of one language pair. `key` is a hash of both."""

    def __init__(self, folder: str, precision: str) -> None:
        base, tuned = (load_translation_model(f"{folder}/{n}/model") for n in ("base", "tuned"))
        config = dataclasses.replace(base.config, dtype=resolve_precision(precision))
        layout = Layout.create(devices=jax.local_devices())
        rows = max(1, _TOKENS_ON_A_DEVICE // config.max_positions)
        self._objective, self._pieces = TranslationObjective(config, layout, rows), base.pieces
        self._params = [layout.place(m.params, layout.replicated) for m in (base, tuned)]
        self.key = key_of(base.fingerprint(), tuned.fingerprint(), config.dtype)

    def __call__(self, pairs: Sequence[Sequence[str]]) -> np.ndarray:
        """Returns each pair's contrastive score, from a forward pass of both models."""
        likelihood = Likelihood(self._objective, self._pieces, pairs)
        if likelihood.cut_pairs:
            length = self._objective.config.max_positions
            log.warning(
                "%d pair(s) were scored by their first %d tokens", likelihood.cut_pairs, length
            )
        base, tuned = map(likelihood.log_probabilities, self._params)
        return (tuned - base) / likelihood.tokens


@dataclass(frozen=True)
class _Scores:
    """The task that scores one batch. It holds the loaded models, so it runs in this process."""

    contrast: _Contrast
    pairs: Callable[[], list[tuple[str, str]]]
    output: str
    size: int

    def run(self, advance: Advance) -> None:
        """Writes the scores as raw float32."""
        storage.write_bytes(self.output, self.contrast(self.pairs()).astype("<f4").tobytes())
        advance(self.size)


def _of_pair(specs: Sequence[str], languages: tuple[str, ...]) -> list[str]:
    """Keeps the arguments that name this language pair, in either direction."""
    return [spec for spec in specs if {*parse_source(spec, 2).languages} == {*languages}]


@dataclass(frozen=True)
class ContrastScorer:
    """The `PairScorer` of `corpus select`.

    Attributes:
        noisy: The arguments that name the pairs to score.
        trusted: Those of the pairs that are known to be good. Without any, the models must exist.
        models: The folder that holds the two training runs of each language pair.
        configure: Gives the settings of those runs.
        encodings: As `--encoding`.
    """

    noisy: Sequence[str]
    trusted: Sequence[str]
    models: str
    configure: Configure
    encodings: Sequence[str] = ()
    name: str = "contrastive score"
    is_directed: bool = False

    def __call__(self, corpora: Sequence[PairCorpus], workspace: Workspace) -> None:
        """Trains or resumes each corpus's two models, and sets its scores with them."""
        for corpus in corpora:
            self.check(corpus.languages)
        for corpus in corpora:
            if self.trusted:
                try:
                    self._train(corpus.languages)
                except UserError as error:
                    raise UserError(str(error).replace("--workdir", "--models")) from None
            contrast = _Contrast(self._folder(corpus.languages), workspace.options.precision)
            tasks = []
            for rows in corpus.complete_batches():
                pairs = functools.partial(corpus.pairs, rows)
                key = key_of(contrast.key, json.dumps(pairs()))
                tasks.append(_Scores(contrast, pairs, f"{workspace.folder}/{key}.raw", len(rows)))
            workspace.run([Stage("Scoring", " pairs", tasks)])
            corpus.set_scores([np.frombuffer(storage.read_bytes(t.output), "<f4") for t in tasks])

    def _folder(self, languages: tuple[str, ...]) -> str:
        """Returns the folder of one language pair's runs."""
        return f"{storage.absolute(self.models)}/{'-'.join(languages)}"

    def check(self, languages: tuple[str, ...]) -> None:
        """Refuses a language pair without trusted pairs or models, before any slow training."""
        name = "-".join(languages)
        if not self.trusted:
            require(
                storage.exists(f"{self._folder(languages)}/tuned/model/config.json"),
                f"{self.models} holds no models for {name}; give --trusted PAIRS to train them",
            )
            return
        sources = [parse_source(spec, 2) for spec in _of_pair(self.trusted, languages)]
        reading = Reading(encodings=self.encodings)
        require(
            sum(1 for source in sources for _ in read_source(source, reading)),
            f"--trusted has no pairs for {name}; name its languages as those of PAIRS are named",
        )

    def _train(self, languages: tuple[str, ...]) -> None:
        """Trains the base model on the noisy pairs, and fine-tunes a copy on the trusted ones."""
        folder = self._folder(languages)
        settings, config = self.configure((read_record(f"{folder}/base") or {}).get("config"))
        log.info("Training the base model for %s", "-".join(languages))
        base = settings.changed(
            {
                "Corpus.pairs": _of_pair(self.noisy, languages),
                # Only a row with an empty side can have come this far.
                "Corpus.skip_bad_rows": True,
                "Corpus.encoding": self.encodings,
                "Corpus.held_out_fraction": 0,
                "Translation.selected": (),
                "Translation.selected_steps": 0,
            }
        )
        run_training(base, f"{folder}/base", config)
        log.info("Tuning a copy on the trusted pairs")
        tuned = base.changed(
            {
                "Run.init": f"{folder}/base/model",
                "Corpus.pairs": _of_pair(self.trusted, languages),
                "Translation.steps": settings.translation.trusted_steps,
                "Translation.learning_rate": settings.translation.trusted_learning_rate,
            }
        )
        run_training(tuned, f"{folder}/tuned", config)


def select(options: SelectOptions) -> WrittenPairs:
    """Runs the `corpus select` command."""
    if options.threshold is None and options.top_fraction is None and not options.rated:
        options = dataclasses.replace(options, top_fraction=TOP_FRACTION)
    files = options.gin_file or [GIN_FILE]
    configure = functools.partial(load_settings, files, options.gin_bindings, {})
    settings, _ = configure(None)
    require(
        settings.run.stages == ("translate",),
        "corpus select needs a translation model's gin file, such as select_small.gin",
    )
    models = options.models or f"{options.output.partition(',')[0]}.models"
    scorer = ContrastScorer(options.pairs, options.trusted, models, configure, options.encoding)
    # Where the languages are named, a mistake is found before the pairs are read.
    for source in (parse_source(spec, 2) for spec in options.pairs):
        if UNKNOWN not in source.languages:
            scorer.check(source.languages)
    return score_and_select(
        options, WorkOptions(precision=options.precision), scorer, options.trusted
    )
