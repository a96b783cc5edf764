"""A whole run: checks, the work directory, its recipe and its outcome."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from labse_jax import storage
from labse_jax.config.settings import Run, Settings
from labse_jax.data.groups import Group, gather_groups
from labse_jax.errors import require
from labse_jax.evaluation.figures import draw_curves
from labse_jax.formats.sources import parse_either, parse_source
from labse_jax.hardware.process import keep_compiled_programs, return_large_buffers
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.reader import load_model
from labse_jax.model_folders.translation_model import TranslationModel, load_translation_model
from labse_jax.recipes import workdir as workdirs
from labse_jax.sharding import hosts
from labse_jax.sharding.layout import Layout
from labse_jax.tasks.beam import Beam
from labse_jax.training.metrics import read_metrics

if TYPE_CHECKING:
    from labse_jax.recipes.context import Context, Planned
    from labse_jax.recipes.outcome import Outcome

_LARGE_WIDTH = 512


class Recipe(Protocol):
    """A module. `settings` is its own section, and `start` the kind of model that it trains."""

    def planned(self, context: "Context", settings: Any, start: Any) -> "dict[str, Planned]": ...

    def check(self, context: "Context", settings: Any, start: Any) -> None: ...

    def prepare_text(self, context: "Context", settings: Any, start: Any) -> object: ...

    def run(self, context: "Context", settings: Any, start: Any) -> "Outcome": ...


def recipe_of(settings: Settings, layout: Layout, *place: Any) -> "tuple[Recipe, Context, Any]":
    """The recipe, its context and its own section. `place` is the rest of the context."""
    from labse_jax.recipes.context import Context
    from labse_jax.recipes.disentangle import recipe as disentangle
    from labse_jax.recipes.distil import recipe as distil
    from labse_jax.recipes.encoder import recipe as encoder
    from labse_jax.recipes.finetune import recipe as finetune
    from labse_jax.recipes.translate import recipe as translate

    own: dict[str, tuple[Recipe, Any]] = {
        "finetune": (finetune, settings.finetuning),
        "disentangle": (disentangle, settings.disentangling),
        "distil": (distil, settings.distilling),
        "translate": (translate, settings.translation),
    }
    paper = encoder, encoder.Phases(settings.pretraining, settings.ranking)
    recipe, section = own.get(settings.run.stages[0], paper)
    shared = settings.run, settings.corpus, settings.vocabulary, settings.encoder
    return recipe, Context(*shared, layout, *place), section


def load_start(run: Run) -> Model | TranslationModel | None:
    load = load_translation_model if "translate" in run.stages else load_model
    start = load(run.init) if run.init else None
    require(
        "distil" in run.stages or not (isinstance(start, Model) and start.is_static),
        f"{run.init} is a static model, which only distil.gin can start from",
    )
    return start


def run_training(
    settings: Settings,
    workdir: str,
    config: dict[str, Any],
    prepare_only: bool = False,
    beam: Beam | None = None,
) -> "Outcome | None":
    """Returns the outcome, or None after `prepare_only`. `config` is kept in the run's record."""
    groups = gather_groups(settings.corpus.pairs, settings.corpus.mono)
    require(
        "translate" in settings.run.stages or not settings.translation.selected,
        "--selected is for a translation model's second phase",
    )
    require(
        not settings.ranking.miner
        or ("rank" in settings.run.stages and settings.ranking.hard_negatives),
        "--miner is for ranking with hard negatives: add --gin_file ablations/hard_negatives.gin",
    )
    require(
        not settings.corpus.validation or {"rank", "finetune"} & {*settings.run.stages},
        "--validation is for ranking, finetune.gin and adapt.gin",
    )
    development = gather_groups(pairs, ()) if (pairs := settings.corpus.validation) else []
    keep_compiled_programs()
    layout = Layout.create(settings.run.model_shards)
    start = load_start(settings.run)
    if (start.config if start else settings.encoder).width >= _LARGE_WIDTH:
        return_large_buffers()
    # Only now, so that a wrong path is reported without waiting for TensorFlow.
    from labse_jax.recipes.damage import with_damage
    from labse_jax.recipes.held_out import validation_sample
    from labse_jax.recipes.outcome import publish
    from labse_jax.recipes.preparation import reading_of

    validation = [validation_sample(group, reading_of(settings.corpus)) for group in development]
    recipe, context, section = recipe_of(settings, layout, workdir, groups, beam, validation)
    if beam:
        beam.check(workdir, *(path for group in groups for x in group.sources for path in x.paths))
    recipe.check(context, section, start)
    inputs = _inputs(settings, groups, start)
    with workdirs.locked(workdir):
        workdirs.claim(workdir, settings.bindings(), inputs, config)
        if prepare_only:
            recipe.prepare_text(context, section, start)
            return None
        try:
            outcome = recipe.run(context, section, start)
        finally:
            # Also after a stop: a run that has diverged is the one whose curves are wanted.
            if hosts.is_first() and (metrics := read_metrics(workdir)):
                draw_curves(metrics, f"{workdir}/curves.png")
        if isinstance(start, Model) and hosts.is_first():
            outcome = with_damage(start, outcome)
        publish(context, settings.bindings(), outcome)
    return outcome


def _inputs(
    settings: Settings, groups: Sequence[Group], start: Model | TranslationModel | None
) -> dict[str, Any]:
    inputs: dict[str, Any] = {f"{g.name} text": workdirs.describe_text(g.sources) for g in groups}
    if settings.corpus.replay:
        inputs["replay text"] = workdirs.describe_text(map(parse_either, settings.corpus.replay))
    more = {"validation": settings.corpus.validation, "selected": settings.translation.selected}
    for kind, specs in more.items():
        if specs:
            inputs[f"{kind} text"] = workdirs.describe_text(parse_source(spec, 2) for spec in specs)
    if settings.vocabulary.file:
        inputs["vocabulary"] = storage.fingerprint(settings.vocabulary.file)
    miner = load_model(settings.ranking.miner) if settings.ranking.miner else None
    for name, model in {"miner": miner, "starting model": start}.items():
        if model:
            inputs[name] = model.sampled_fingerprint()
            inputs[name + workdirs.IN_FULL] = model.fingerprint()
    return inputs
