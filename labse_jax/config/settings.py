"""Everything a run can be told. Each class is a gin name, and each field one of its parameters."""

import dataclasses
import logging
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from labse_jax.errors import UserError, require

Count = Annotated[int, Field(gt=0)]
Natural = Annotated[int, Field(ge=0)]
Length = Annotated[int, Field(ge=8)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]
_BRIEF_PRETRAINING = (200, 200, 200)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    stages: tuple[
        Literal["pretrain", "rank", "finetune", "disentangle", "translate", "distil"], ...
    ] = (
        "pretrain",
        "rank",
    )
    init: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    remat: bool = False
    model_shards: Count = 1
    log_every: Count = 100
    evaluate_every: Count = 1000
    checkpoint_every: Count = 1000
    profile_step: Count | None = None


@dataclass(frozen=True)
class Corpus:
    pairs: tuple[str, ...] = ()
    mono: tuple[str, ...] = ()
    replay: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()
    skip_bad_rows: bool = False
    encoding: tuple[str, ...] = ()
    max_pairs: Count | None = 100_000_000
    max_sentences: Count | None = None
    temperature: Positive = 3.33
    held_out_fraction: BelowOne = 0.01
    min_shards: Count = 4


@dataclass(frozen=True)
class Vocabulary:
    size: Annotated[int, Field(ge=16)] = 501_153
    smoothing: Share = 0.3
    max_characters: Count = 50_000
    file: str | None = None


@dataclass(frozen=True)
class Encoder:
    width: Count = 768
    layers: Natural = 12
    heads: Count = 12
    feed_forward: Count = 3072
    max_positions: Length = 512
    pooling: Literal["cls", "mean"] = "cls"
    dropout: BelowOne = 0.1
    dense_layers: tuple[Count, ...] = ()


@dataclass(frozen=True)
class Pretraining:
    steps: tuple[Count, ...] = (400_000, 800_000, 1_800_000)
    learning_rates: tuple[Positive, ...] = (8e-4, 5.5e-4, 3e-4)
    warmup_fraction: BelowOne = 0.01
    weight_decay: Weight = 0.01
    batch_size: Count = 8192
    length: Length = 512
    mask_rate: Annotated[float, Field(gt=0, lt=1)] = 0.2
    max_masked: Count = 80
    tlm_share: Share = 0.5
    stacking: bool = True


@dataclass(frozen=True)
class Ranking:
    steps: Count = 50_000
    learning_rate: Positive = 1e-5
    table_learning_rate: Positive | None = None
    warmup_fraction: BelowOne = 0.0
    weight_decay: Weight = 0.01
    batch_size: Count = 2048
    chunk_size: Count | None = None
    length: Length = 64
    margin: Weight = 0.3
    scale: Positive = 100.0
    negatives: Literal["global", "local"] = "global"
    whole_table: bool = False
    hard_negatives: Annotated[int, Field(ge=0, le=64)] = 0
    miner: str | None = None


@dataclass(frozen=True)
class Finetuning:
    new_pieces: Natural = 30_000
    retraining_ratio: Positive | None = None
    train_layers: bool = False
    epochs: Positive = 4.0
    learning_rate: Positive = 2e-5
    table_learning_rate: Positive = 3e-3
    map_learning_rate: Positive = 5e-4
    warmup_fraction: BelowOne = 0.05
    batch_size: Count = 128
    length: Length = 64
    margin: Weight = 0.1
    scale: Positive = 20.0
    anchor_weight: Weight = 10.0
    replay_share: BelowOne = 0.5
    max_replay: Count = 20_000
    replay_ratio: Positive | None = None
    both_cases: bool = False


@dataclass(frozen=True)
class Disentangling:
    method: Literal["residual", "dream", "meat"] = "residual"
    vectors: Literal["pooled", "embedding"] = "pooled"
    layers: Count | None = None
    pooling: Literal["cls", "mean"] | None = None
    start: Literal["random", "closed_form"] = "random"
    without: tuple[str, ...] = ()
    learning_rate: Positive = 1e-4
    batch_size: Count = 512
    patience: Count = 5
    max_epochs: Natural = 1000
    cache: str | None = None


@dataclass(frozen=True)
class Translation:
    steps: Count = 120_000
    learning_rate: Positive = 7e-4
    warmup_fraction: BelowOne = 0.04
    weight_decay: Weight = 0.01
    batch_size: Count = 1280
    length: Annotated[int, Field(ge=8, le=4096)] = 256
    label_smoothing: BelowOne = 0.1
    selected: tuple[str, ...] = ()
    selected_steps: Natural = 0
    selected_learning_rate: Positive = 2e-4
    trusted_steps: Count = 200
    trusted_learning_rate: Positive = 5e-5


@dataclass(frozen=True)
class Distilling:
    width: Count = 256
    epochs: Positive = 6.0
    learning_rate: Positive = 4e-3
    table_learning_rate: Positive = 2e-3
    batch_size: Count = 1024
    length: Length = 64
    margin: Weight = 0.3
    scale: Positive = 12.0
    token_dropout: BelowOne = 0.15
    teacher_in_int8: bool = False
    studied_pairs: Natural = 0


def checked(section: type, values: dict[str, Any]) -> Any:
    """The section with these values, or an error that names the first wrong one as gin does."""
    try:
        return pydantic.TypeAdapter(section).validate_python(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        raise UserError(f"{section.__name__}.{key} = {values[key]!r}: {first['msg']}") from None


def _with_pretraining_decided(bindings: dict[str, Any]) -> dict[str, Any]:
    """Brief pretraining on the pairs alone gains nothing, so `"auto"` leaves that out."""
    if bindings.get("Pretraining.steps") != "auto":
        return bindings
    decided = bindings | {"Pretraining.steps": _BRIEF_PRETRAINING}
    has_both = checked(Run, _section(bindings, Run)).stages == ("pretrain", "rank")
    if has_both and not bindings.get("Corpus.mono"):
        log.info("Ranking without pretraining, as there is no --mono; Pretraining.steps adds it")
        decided["Run.stages"] = ("rank",)
    return decided


def _section(bindings: dict[str, Any], section: type) -> dict[str, Any]:
    own = f"{section.__name__}."
    return {name.removeprefix(own): x for name, x in bindings.items() if name.startswith(own)}


@dataclass(frozen=True)
class Settings:
    run: Run = Run()
    corpus: Corpus = Corpus()
    vocabulary: Vocabulary = Vocabulary()
    encoder: Encoder = Encoder()
    pretraining: Pretraining = Pretraining()
    ranking: Ranking = Ranking()
    finetuning: Finetuning = Finetuning()
    disentangling: Disentangling = Disentangling()
    translation: Translation = Translation()
    distilling: Distilling = Distilling()

    @classmethod
    def from_bindings(cls, bindings: dict[str, Any]) -> "Settings":
        """Checks values that are named as in gin, such as `Ranking.steps`."""
        bindings = _with_pretraining_decided(bindings)
        settings = cls(
            **{
                section.__name__.lower(): checked(section, _section(bindings, section))
                for section in SECTIONS
            }
        )
        settings._check()
        return settings

    def bindings(self) -> dict[str, Any]:
        """The values of the sections that this run's stages use, by their gin names."""
        unused = {
            section for stage, section in OWN_SECTIONS.items() if stage not in self.run.stages
        }
        return {
            f"{section.title()}.{key}": value
            for section, values in dataclasses.asdict(self).items()
            for key, value in values.items()
            if section not in unused
        }

    def changed(self, bindings: dict[str, Any]) -> "Settings":
        return self.from_bindings(self.bindings() | bindings)

    def _check(self) -> None:
        require(
            self.run.stages == ("pretrain", "rank") or len(self.run.stages) == 1,
            "Run.stages is ['pretrain', 'rank'], or one stage alone",
        )
        require(
            0 < len(self.pretraining.steps) == len(self.pretraining.learning_rates),
            "Pretraining.steps and Pretraining.learning_rates need one entry for each stage",
        )
        require(
            self.encoder.layers or self.run.init or self.run.stages == ("rank",),
            "Encoder.layers = 0 is for ranking alone: Run.stages = ['rank']",
        )


SECTIONS = (
    Run,
    Corpus,
    Vocabulary,
    Encoder,
    Pretraining,
    Ranking,
    Finetuning,
    Disentangling,
    Translation,
    Distilling,
)
OWN_SECTIONS = {
    "pretrain": "pretraining",
    "rank": "ranking",
    "finetune": "finetuning",
    "disentangle": "disentangling",
    "translate": "translation",
    "distil": "distilling",
}
