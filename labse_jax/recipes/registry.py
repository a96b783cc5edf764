"""The recipes, and which of them a run's stages select."""

from typing import Any, Protocol

from labse_jax.config.settings import Run, Settings
from labse_jax.errors import require
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.reader import load_model
from labse_jax.model_folders.translation_model import TranslationModel, load_translation_model
from labse_jax.recipes.context import Context, StagePlan
from labse_jax.recipes.outcome import Outcome


class Recipe(Protocol):
    """A module with these four functions.

    In each, `settings` is the recipe's own section, and `start` is the model of `--init` or None.
    """

    def plan_stages(self, context: Context, settings: Any, start: Any) -> dict[str, StagePlan]:
        """Builds each training stage's objective, by the stage's name, without reading any text."""

    def check(self, context: Context, settings: Any, start: Any) -> None:
        """Raises a `UserError` for flags and settings that do not go together, before any work."""

    def prepare_text(self, context: Context, settings: Any, start: Any) -> object:
        """Does the restartable work that comes before training, such as writing shards."""

    def run(self, context: Context, settings: Any, start: Any) -> Outcome:
        """Prepares the text, trains or resumes every stage, and evaluates the model."""


def select_recipe(settings: Settings) -> tuple[Recipe, Any]:
    """Looks up the recipe for `Run.stages`, and returns it with its section of the settings."""
    # Imported here, so that a wrong flag is reported without waiting for TensorFlow to load.
    from labse_jax.recipes.disentangle import recipe as disentangle
    from labse_jax.recipes.distil import recipe as distil
    from labse_jax.recipes.encoder import recipe as encoder
    from labse_jax.recipes.finetune import recipe as finetune
    from labse_jax.recipes.translate import recipe as translate

    encoder_settings = encoder.EncoderSettings(settings.pretraining, settings.ranking)
    by_first_stage: dict[str, tuple[Recipe, Any]] = {
        "pretrain": (encoder, encoder_settings),
        "rank": (encoder, encoder_settings),
        "finetune": (finetune, settings.finetuning),
        "disentangle": (disentangle, settings.disentangling),
        "distil": (distil, settings.distilling),
        "translate": (translate, settings.translation),
    }
    return by_first_stage[settings.run.stages[0]]


def load_starting_model(run: Run) -> Model | TranslationModel | None:
    """Loads `Run.init`, if it is set, as the kind of model that the run's recipe starts from."""
    if not run.init:
        return None
    if "translate" in run.stages:
        return load_translation_model(run.init)
    model = load_model(run.init)
    require(
        "distil" in run.stages or not model.is_static,
        f"{run.init} is a static model, which only distil.gin can start from",
    )
    return model
