"""The settings of a training run. Each class is a gin name, and each field one of its parameters.

The defaults of `Vocabulary`, `Encoder`, `Pretraining` and `Ranking` follow Feng et al., "Language-
agnostic BERT Sentence Embedding" (arXiv:2007.01852), where that paper gives a value. In the names,
a "table" is the embedding matrix, and a "piece" is a subword.
"""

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
StageName = Literal["pretrain", "rank", "finetune", "disentangle", "translate", "distil"]

# What `Pretraining.steps = "auto"` stands for. In the ablations of docs/results.md, these 600 steps
# come near to no pretraining, and 300 do more harm.
_AUTO_PRETRAINING_STEPS = (200, 200, 200)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """What to train, on which mesh, and how often to log and save.

    Attributes:
        stages: `("pretrain", "rank")`, or any one stage.
        init: The model to start from, which brings its own vocabulary and architecture.
        seed: Seeds the initial weights, shuffling, masking and dropout.
        precision: The type of the operands of matrix multiplications. "auto" is bfloat16 where
            the hardware supports it. Weights and accumulators are always float32.
        remat: Whether to recompute each layer in the backward pass (gradient checkpointing).
        model_shards: The size of the mesh's model-parallel axis.
        log_every: Steps between lines of metrics.
        evaluate_every: Steps between evaluations on held-out text.
        checkpoint_every: Steps between checkpoints.
        profile_step: The step of each stage to trace for TensorBoard's profiler.
        deterministic: Whether a GPU uses only operations that repeat bit for bit, which are slower.
        auto_size: Whether the sizes and rates of fine-tuning, or of ranking from `init`, follow the
            text and the devices. A value that the user has set stays.
    """

    stages: tuple[StageName, ...] = ("pretrain", "rank")
    init: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    remat: bool = False
    model_shards: Count = 1
    log_every: Count = 100
    evaluate_every: Count = 1000
    checkpoint_every: Count = 1000
    profile_step: Count | None = None
    deterministic: bool = False
    auto_size: bool = False


@dataclass(frozen=True)
class Corpus:
    """The training text, and how it is sampled.

    Attributes:
        pairs: Parallel text, as `--pairs`.
        mono: Monolingual text, as `--mono`.
        replay: For fine-tuning: text whose embeddings must not change, as `--replay`.
        validation: Development pairs that choose the best checkpoint, as `--validation`.
        skip_bad_rows: Whether to count and skip unusable rows, instead of stopping at the first.
        encoding: Character encodings of the files, as `--encoding`.
        max_pairs: The most pairs of each language pair; a uniform sample is kept.
        max_sentences: The most sentences of each monolingual language.
        temperature: Of temperature sampling: a language or pair is drawn in proportion to
            `size ** (1 / temperature)`. The default is the inverse of the paper's exponent 0.3.
        held_out_fraction: The share of the text that is never trained on.
        min_shards: The fewest shards for each language or pair.
    """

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
    """The subword vocabulary of a run from random weights.

    Attributes:
        size: The most subwords.
        smoothing: The exponent on each language's share of all words; 1 is no smoothing.
        max_characters: The most distinct characters.
        file: A `tokenizer.json` to use instead of learning one.
    """

    size: Annotated[int, Field(ge=16)] = 501_153
    smoothing: Share = 0.3
    max_characters: Count = 50_000
    file: str | None = None


@dataclass(frozen=True)
class Encoder:
    """The Transformer's architecture. A run from `Run.init` takes only `dropout` from here.

    Attributes:
        width: The hidden size, which is also the size of the sentence embedding.
        layers: The number of layers. With 0, the model is a deep averaging network.
        heads: The number of attention heads.
        feed_forward: The inner size of the feed-forward blocks.
        max_positions: The longest input, in tokens.
        pooling: Whether a sentence is the state of `[CLS]`, or the mean of its tokens' states.
        dropout: The dropout probability during training.
        dense_layers: The sizes of further dense layers, between the pooling and the last one.
    """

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
    """Masked and translation language modelling (MLM and TLM), with progressive stacking.

    Attributes:
        steps: The steps of each stacking stage. Each stage doubles the number of layers.
        learning_rates: Each stage's peak learning rate. The paper gives none, so the defaults
            are those of Gong et al.'s progressive stacking.
        warmup_fraction: The share of a stage in which the learning rate rises to its peak.
        weight_decay: AdamW's weight decay, on matrices only.
        batch_size: Packed rows in a global batch. A row holds as many examples as fit.
        length: Tokens in a packed row.
        mask_rate: The share of a row's tokens to predict.
        max_masked: The most tokens to predict in a row.
        tlm_share: The share of examples that are translation pairs; 0 is MLM alone.
        stacking: If false, every stage has the final number of layers.
    """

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
    """Translation ranking: a dual encoder under the additive-margin softmax loss.

    Attributes:
        steps: The number of training steps.
        learning_rate: The peak learning rate.
        table_learning_rate: Another peak learning rate for the embedding matrix.
        warmup_fraction: The share of the steps in which the learning rate rises to its peak.
        weight_decay: AdamW's weight decay, on matrices only.
        batch_size: Pairs in a global batch.
        chunk_size: Pairs that a device encodes at once. A value below the device's share of the
            batch turns on gradient caching.
        length: The tokens that a sentence is truncated to.
        margin: Subtracted from the cosine of each true pair.
        scale: Multiplies the cosines, after the margin, to give the logits.
        negatives: Whether in-batch negatives come from all devices, or from the same one.
        whole_table: With `Run.init`, whether to train the whole embedding matrix, and not only
            the embeddings of the tokens that occur in the text.
        hard_negatives: Mined hard negatives for each source sentence.
        miner: The model that mines them, as `--miner`.
    """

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
    """Adding a language or a domain to a trained model. `finetune.gin` changes several defaults.

    Attributes:
        new_pieces: The most subwords to add to the vocabulary, for all languages together.
        retraining_ratio: Also train the old subwords that a language uses this many times as
            often as their rank in the vocabulary predicts. None trains no old subword.
        train_layers: Whether to train the Transformer's layers too, which moves all languages.
        epochs: Passes over the new pairs.
        learning_rate: The peak learning rate of the layers.
        table_learning_rate: The peak learning rate of the character n-gram embeddings.
        map_learning_rate: That of the affine map which all trained subwords share.
        warmup_fraction: The share of the steps in which the learning rates rise to their peaks.
        batch_size: Sentences in a global batch.
        length: The tokens that a sentence is truncated to.
        margin: The additive margin of the ranking loss.
        scale: Multiplies the cosines, after the margin, to give the logits.
        anchor_weight: The weight, beside the ranking loss, of the cosine distance to the anchor:
            the starting model's embedding of the sentence's translation.
        replay_share: If the layers train, the share of a batch that is replayed text.
        max_replay: If the layers train, the most sentences to replay.
        replay_ratio: Train a subword that occurs in replayed text if the pairs use it this many
            times as often. None trains no such subword.
        both_cases: Whether to add each new word both capitalised and in lower case.
    """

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
    """A head that splits embeddings into meaning and language. Defaults are Fukushima et al.'s.

    Attributes:
        method: The residual head, or one of its baselines DREAM and MEAT.
        vectors: The head's input: the pooled states, or the model's final sentence embedding.
        layers: Pool after this many layers, and drop the rest.
        pooling: A pooling in place of the model's own.
        start: The head's initialisation. "closed_form" projects out the language means.
        without: The names of loss terms to leave out.
        learning_rate: Adam's constant learning rate.
        batch_size: Pairs in a global batch.
        patience: Epochs without a lower held-out loss, after which training stops.
        max_epochs: The most epochs. With 0, the head keeps its initialisation.
        cache: The folder for the encoder's embeddings, in place of `WORKDIR/vectors`.
    """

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
    """An encoder-decoder translation model. Its architecture comes from `Encoder`.

    Attributes:
        steps: The steps of the first phase, on all pairs.
        learning_rate: The peak learning rate of that phase.
        warmup_fraction: The share of each phase in which the learning rate rises to its peak.
        weight_decay: AdamW's weight decay, on matrices only.
        batch_size: Packed rows of each side in a global batch.
        length: Tokens in a packed row, and so in the longest sentence.
        label_smoothing: The probability mass that is spread over the whole vocabulary.
        selected: The pairs of the second phase, as `--selected`.
        selected_steps: The steps of the second phase.
        selected_learning_rate: The peak learning rate of the second phase.
        trusted_steps: For `corpus select`: the steps of fine-tuning on the trusted pairs.
        trusted_learning_rate: The peak learning rate of that fine-tuning.
    """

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
    """Distillation into a static student, which averages token embeddings and has no layers.

    Attributes:
        width: The size of the student's embeddings, at most the teacher's hidden size.
        epochs: Passes over the text.
        learning_rate: The peak learning rate of the projections, which all tokens share.
        table_learning_rate: The peak learning rate of each token's own correction.
        batch_size: Pairs or sentences in a global batch.
        length: The tokens that a sentence is truncated to in training.
        margin: The additive margin of the ranking loss.
        scale: Multiplies the cosines, after the margin, to give the logits.
        token_dropout: The probability that a token is left out of its sentence in a step.
        teacher_in_int8: Whether the teacher runs in int8, whatever `Run.precision` is.
        studied_pairs: About how many pairs of each language pair the teacher encodes, so that
            its hidden states initialise the student. With 0, its embedding matrix alone does.
    """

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
# The gin name of the section that only this stage reads.
SECTION_OF_STAGE = {
    "pretrain": "Pretraining",
    "rank": "Ranking",
    "finetune": "Finetuning",
    "disentangle": "Disentangling",
    "translate": "Translation",
    "distil": "Distilling",
}


@dataclass(frozen=True)
class Settings:
    """All sections. A "binding" below is a value under its gin name, such as `Ranking.steps`."""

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
        """Builds settings from bindings, and raises a `UserError` if any is invalid."""
        bindings = _resolve_auto_pretraining(bindings)
        sections = {
            section.__name__.lower(): validate_section(section, _values_of(section, bindings))
            for section in SECTIONS
        }
        settings = cls(**sections)
        settings._check_consistency()
        return settings

    def bindings(self) -> dict[str, Any]:
        """Returns the bindings of the sections that this run's stages use."""
        unused = {name for stage, name in SECTION_OF_STAGE.items() if stage not in self.run.stages}
        return {
            f"{section.title()}.{key}": value
            for section, values in dataclasses.asdict(self).items()
            for key, value in values.items()
            if section.title() not in unused
        }

    def changed(self, bindings: dict[str, Any]) -> "Settings":
        """Returns a copy in which these bindings replace the present values."""
        return self.from_bindings(self.bindings() | bindings)

    def _check_consistency(self) -> None:
        """Raises a `UserError` for values that are valid alone, but do not go together."""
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


def default_bindings() -> dict[str, Any]:
    """Returns the default of every setting, by its gin name."""
    return {
        f"{section.__name__}.{field.name}": field.default
        for section in SECTIONS
        for field in dataclasses.fields(section)
    }


def validate_section(section: type, values: dict[str, Any]) -> Any:
    """Builds a section from its values, after checking their types and ranges.

    Raises:
        UserError: Naming the first invalid value by its gin name.
    """
    try:
        return pydantic.TypeAdapter(section).validate_python(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        raise UserError(f"{section.__name__}.{key} = {values[key]!r}: {first['msg']}") from None


def _values_of(section: type, bindings: dict[str, Any]) -> dict[str, Any]:
    """Returns the bindings of one section, by the names of its fields."""
    prefix = f"{section.__name__}."
    return {
        name.removeprefix(prefix): value
        for name, value in bindings.items()
        if name.startswith(prefix)
    }


def _resolve_auto_pretraining(bindings: dict[str, Any]) -> dict[str, Any]:
    """Replaces `Pretraining.steps = "auto"` by a brief pretraining, or by none.

    Before ranking, brief pretraining on the pairs alone gains nothing. So it is dropped unless
    there is monolingual text.
    """
    if bindings.get("Pretraining.steps") != "auto":
        return bindings
    resolved = bindings | {"Pretraining.steps": _AUTO_PRETRAINING_STEPS}
    stages = validate_section(Run, _values_of(Run, bindings)).stages
    if stages == ("pretrain", "rank") and not bindings.get("Corpus.mono"):
        log.info("Ranking without pretraining, as there is no --mono; Pretraining.steps adds it")
        resolved["Run.stages"] = ("rank",)
    return resolved
