import dataclasses
import inspect
import re

import jax
import pytest

from labse_jax import UserError
from labse_jax.config.gin_files import SHIPPED, load_settings
from labse_jax.config.settings import SECTIONS
from labse_jax.corpus.settings import Cleaning
from labse_jax.recipes.context import Context
from labse_jax.recipes.encoder import pretrain, rank
from labse_jax.recipes.registry import select_recipe
from labse_jax.sharding.layout import Layout
from labse_jax.training.optimizer import Schedule, build_optimizer
from labse_jax.training.step import compiled_step, state_spec
from tests.samples import ROOT, tiny_model


def settings_of(*files, bindings=()):
    return load_settings(files, bindings, {})[0]


def plan_stages(settings):
    recipe, section = select_recipe(settings)
    context = Context.from_settings(settings, Layout.create())
    return recipe.plan_stages(context, section, tiny_model() if settings.run.init else None)


@pytest.mark.parametrize("name", sorted(path.name for path in SHIPPED.glob("*.gin")))
def test_every_shipped_config_traces_its_train_step(name):
    settings = settings_of(name)
    layout = Layout.create()
    stages = plan_stages(settings)
    deepest = {name.partition("_")[0]: stage for name, stage in stages.items()}
    assert tuple(deepest) == settings.run.stages
    for objective, _, frozen in deepest.values():
        optimizer = build_optimizer(Schedule(10, 1e-3))
        state = state_spec(objective, optimizer, layout)
        step = compiled_step(objective, optimizer, layout, seed=0)
        after, metrics = step.eval_shape(state, frozen, objective.batch_spec())
        assert jax.tree.structure(after) == jax.tree.structure(state)
        assert metrics["loss"].shape == ()


def test_the_papers_configs_hold_the_papers_numbers():
    settings = settings_of("paper.gin")
    context = Context.from_settings(settings, Layout.create())
    config = context.new_encoder_config(settings.vocabulary.size)
    stages = pretrain.plan_stacking_stages(context, settings.pretraining, config)
    assert [(o.config.layers, s.steps, o.shape) for _, o, s in stages] == [
        (layers, steps, (8192 // 8, 512, 80))
        for layers, steps in [(3, 400_000), (6, 800_000), (12, 1_800_000)]
    ]
    objective = rank.build_objective(context, settings.ranking, config)
    schedule = rank.build_schedule(settings.ranking)
    assert 8 * objective.shape.chunks * objective.shape.pairs == 2048
    assert (objective.margin, objective.scale, objective.shape.length) == (0.3, 100, 64)
    assert (schedule.steps, schedule.learning_rate, config.vocab_size) == (50_000, 1e-5, 501_153)


ABLATIONS = sorted({path.stem for path in SHIPPED.glob("ablations/*.gin")} - {"baseline"})


CHOICES = {
    "hard_negatives": "hard_negatives",
    "local_negatives": "negatives",
    **dict.fromkeys(("margin_0", "margin_0.1", "margin_0.2"), "margin"),
    "mlm_only": "tlm_share",
    "multilingual_bert": "stages init learning_rate table_learning_rate",
    "no_pretraining": "stages",
    "no_stacking": "stacking",
    **dict.fromkeys(("noisy", "noisy_selected"), "pairs"),
}


@pytest.mark.parametrize("base", ["paper.gin", "ablations/baseline.gin"])
def test_each_ablation_changes_one_choice_of_the_paper(base):
    baseline = dataclasses.asdict(settings_of(base))
    for name in ABLATIONS:
        sections = dataclasses.asdict(settings_of(base, f"ablations/{name}.gin")).items()
        changed = [key for x, own in sections for key in own if own[key] != baseline[x][key]]
        if name == "multilingual_bert":
            # Released weights need their own rates.
            assert "init" in changed and {*changed} <= {*CHOICES[name].split()}
        else:
            assert changed == CHOICES[name].split(), name


@pytest.mark.parametrize(
    ("name", "binding", "stages", "steps"),
    [
        ("cpu_small.gin", "", "rank", None),
        ("cpu_small.gin", "Corpus.mono = ['de=text.de']", "pretrain rank", (200, 200, 200)),
        ("cpu_small.gin", "Pretraining.steps = [200, 200, 200]", "pretrain rank", (200, 200, 200)),
        ("cpu_small.gin", "Run.stages = ['pretrain']", "pretrain", (200, 200, 200)),
        ("demo.gin", "", "pretrain rank", (100, 100, 100)),
    ],
)
def test_a_small_run_pretrains_on_unpaired_text_or_when_asked(name, binding, stages, steps):
    bindings = settings_of(name, bindings=[binding]).bindings()
    assert bindings["Run.stages"] == tuple(stages.split())
    assert bindings.get("Pretraining.steps") == steps


def test_without_stacking_every_stage_has_the_full_depth():
    stages = plan_stages(settings_of("paper_pretrain.gin", "ablations/no_stacking.gin")).values()
    assert [stage.objective.config.layers for stage in stages] == [12, 12, 12]


def test_translate_big_is_transformer_big_in_two_phases():
    stages = plan_stages(settings_of("translate_big.gin")).values()
    assert [stage.steps for stage in stages] == [120_000, 80_000]
    shapes = jax.eval_shape(next(iter(stages)).objective.init, jax.random.key(0))
    # Vaswani et al. count 213M weights, with 37,000 subwords.
    weights = sum(leaf.size for leaf in jax.tree.leaves(shapes)) + (37_000 - 32_768) * 1024
    assert weights == pytest.approx(213e6, rel=0.01)


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("Ranking.stpes = 5", "Did you mean Ranking.steps"),
        ("Rankng.steps = 5", "Did you mean Ranking.steps"),
        ("Ranking.steps = -5", "greater than 0"),
        ("Encoder.pooling = 'max'", "'cls' or 'mean'"),
        ("Encoder.pooling = mean", "gin: "),
        ("train/Ranking.steps = 5", "has a scope"),
        ("Pretraining.steps = [5]", "one entry for each stage"),
    ],
)
def test_a_wrong_binding_is_explained(binding, message):
    with pytest.raises(UserError, match=message):
        settings_of("cpu_small.gin", bindings=[binding])


def test_a_users_file_includes_a_shipped_one_and_bindings_win(tmp_path):
    text = 'include "cpu_small.gin"\r\nRanking.steps = 7\r\nRanking.margin = 0.1\r\n'
    (tmp_path / "mine.gin").write_text(text, "utf-8-sig")
    settings = settings_of(str(tmp_path / "mine.gin"), bindings=["Ranking.steps = 9"])
    assert (settings.ranking.steps, settings.ranking.margin, settings.encoder.width) == (
        9,
        0.1,
        128,
    )


def test_a_saved_config_outranks_a_shipped_file_that_has_changed():
    _, saved = load_settings(["cpu_small.gin"], [], {})
    saved["text"] = re.sub(r"Encoder.width = \d+", "Encoder.width = 64", saved["text"])
    assert load_settings(["cpu_small.gin"], [], {}, saved)[0].encoder.width == 64
    assert load_settings(["demo.gin"], [], {}, saved)[0].encoder.width == 128


def test_the_docs_list_every_setting_and_no_other():
    page = (ROOT / "docs" / "settings.md").read_text("utf-8")
    assert set(re.findall(r"^\| `([A-Z]\w+\.\w+)`", page, re.MULTILINE)) == {
        f"{section.__name__}.{name}"
        for section in (*SECTIONS, Cleaning)
        for name in section.__annotations__
    }


@pytest.mark.parametrize("section", SECTIONS)
def test_a_sections_docstring_describes_each_of_its_settings(section):
    described = re.findall(r"^ {4}(\w+): ", inspect.getdoc(section), re.MULTILINE)
    assert described == [field.name for field in dataclasses.fields(section)]
