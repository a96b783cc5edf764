import shutil

import numpy as np
import pytest

import labse_jax
from labse_jax.bitext import screened_mining
from labse_jax.bitext.screened_mining import NO_TOKEN, TokenMatcher, Yield
from labse_jax.bitext.threshold import screened_probabilities
from labse_jax.formats import vector_files
from labse_jax.jobs.bitext import auto_student
from labse_jax.jobs.mining import screening
from labse_jax.model_folders.static import static_model
from labse_jax.model_folders.writer import save_model
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer
from tests.bitext.plain import unit

WORDS, SIDE = 600, 2000
ENCODED = "Sentences encoded by the teacher"


@pytest.fixture(autouse=True)
def small_inputs_are_screened(monkeypatch):
    monkeypatch.setattr(screened_mining, "MIN_CHECKED", 150)
    monkeypatch.setattr(screened_mining, "_MIN_ROUND", 60)
    monkeypatch.setattr(screening, "_MIN_SAMPLE", 50)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Static models that give the words a0 and b0 one embedding, and so on, but for some noise."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("screened")
    tokenizer = Tokenizer.from_pieces([*RESERVED, *(f"{x}{n}" for x in "ab" for n in range(WORDS))])
    rows = random.normal(size=(WORDS, 48))
    table = np.vstack([np.zeros((len(RESERVED), 48)), rows, rows])
    for name, noise in {"teacher": 0.2, "student": 0.6, "poor": 1.6}.items():
        own = np.float32(table + noise * random.normal(size=table.shape))
        save_model(static_model(own, tokenizer), str(folder / name))
    return folder


def sides(translated, sources=SIDE):
    """The first `translated` sentences of each side translate each other."""
    random = np.random.default_rng(1)
    meanings = [random.integers(WORDS, size=random.integers(6, 14)) for _ in range(2 * SIDE)]
    own = meanings[:sources], meanings[:translated] + meanings[SIDE + translated :]
    return [
        [" ".join(f"{letter}{word}" for word in meaning) for meaning in side]
        for letter, side in zip("ab", own, strict=True)
    ]


@pytest.fixture
def mine(models, write):
    """Gives each written pair of line numbers with its score, and the facts."""

    def run(texts, **options):
        options = {"model": models / "teacher", "output": "out.tsv", "ids": True, **options}
        result = labse_jax.jobs.mine(write("a", texts[0]), write("b", texts[1]), **options)
        with open("out.tsv", encoding="utf-8") as file:
            rows = [line.rstrip("\n").split("\t") for line in file]
        return {(int(row[3]), int(row[4])): float(row[0]) for row in rows}, result.facts

    return run


def right(pairs, translated):
    return sum(source == target <= translated for source, target in pairs)


def test_the_teacher_encodes_its_share_and_gives_the_scores(mine, models):
    rule = {"margin": "absolute", "threshold": 0.9}
    whole, _ = mine(sides(150), **rule)
    screened, facts = mine(sides(150), screen=models / "student", screen_share=0.15, **rule)
    assert len(whole) > 140 and screened == pytest.approx(whole, abs=1e-5)
    assert 0.13 * 2 * SIDE < facts[ENCODED] <= 0.15 * 2 * SIDE


@pytest.mark.parametrize("student", ["student", "auto"])
def test_the_teachers_share_follows_the_yield(mine, models, student):
    encoded = []
    for translated in (0, 60, 250):
        screen = student if student == "auto" else models / student
        pairs, facts = mine(sides(translated), screen=screen)
        assert len(pairs) - 2 <= right(pairs, translated) >= 0.98 * translated
        encoded.append(facts[ENCODED])
    assert max(encoded[:2]) < encoded[2] < 1.2 * SIDE


@pytest.mark.parametrize(("student", "translated"), [("student", 1600), ("poor", 300)])
def test_the_teacher_encodes_everything_if_pairs_keep_coming(mine, models, student, translated):
    screened, facts = mine(sides(translated), screen=models / student)
    assert facts[ENCODED] == 2 * SIDE
    assert screened == pytest.approx(mine(sides(translated))[0], abs=1e-5)


def test_a_small_side_is_looked_up_in_a_large_one(mine, models):
    pairs, facts = mine(sides(30, sources=40), screen=models / "student", threshold=0.2)
    assert right(pairs, 30) == len(pairs) == 30 and facts[ENCODED] < SIDE / 3


def test_a_small_input_is_left_to_the_teacher(mine):
    texts = [side[:200] for side in sides(50)]
    assert mine(texts, screen="auto") == mine(texts)


def test_sides_of_many_parts_give_the_same_pairs(mine, models, monkeypatch):
    options = {"screen": models / "student", "threshold": 0.2}
    in_one_part, _ = mine(sides(60), **options)
    monkeypatch.setattr(vector_files, "PART_ROWS", 700)
    assert mine(sides(60), **options)[0] == pytest.approx(in_one_part, abs=1e-5)
    assert right(in_one_part, 60) == 60


def test_text_that_the_model_cannot_read_gives_no_pairs(mine):
    texts = [[f"{letter} ж{number}" for number in range(500)] for letter in "xy"]
    assert mine(texts, screen="auto")[0] == {}


def random_words():
    """Two sides for the tiny encoder, whose first 20 lines are the same."""
    letters = np.random.default_rng(0).choice(list("abcdefgh"), (1400, 12))
    texts = ["".join(row) for row in letters]
    return texts[:700], texts[:20] + texts[720:]


def test_a_student_with_layers_proposes_by_its_cosines(mine, model_folder):
    options = {"model": model_folder, "precision": "float32", "threshold": -1.0}
    whole, _ = mine(random_words(), **options)
    # The student is the teacher, so the best pairs must be the first that it proposes.
    screened, facts = mine(random_words(), screen=model_folder, screen_share=0.3, **options)
    copies = {(source, target) for source, target in list(whole)[:100] if source == target <= 20}
    assert copies and copies <= set(screened) and facts[ENCODED] <= 0.3 * 1400


def test_a_run_repeats_and_resumes_and_keeps_its_student(mine, model_folder, tmp_path, monkeypatch):
    texts = random_words()
    options = {"model": model_folder, "screen": "auto", "screen_share": 0.3, "threshold": -1.0}
    first = mine(texts, workdir="work", **options)
    assert len(first[0]) > 100 and mine(texts, **options) == first
    (student,) = (tmp_path / "work/students").iterdir()
    assert labse_jax.SentenceEncoder(student).encode(texts[0][:2]).std(axis=0).all()

    shutil.rmtree(tmp_path / "work/neighbours")
    min((tmp_path / "work/studied").glob("*.safetensors")).write_bytes(b"cut short")
    studied, study = [], auto_student.encode_and_sum_states
    monkeypatch.setattr(
        auto_student, "encode_and_sum_states", lambda *given: studied.append(1) or study(*given)
    )
    assert mine(texts, workdir="work", **options) == first and len(studied) == 1


@pytest.mark.parametrize("seed", range(3))
def test_token_matches_are_those_of_a_plain_loop(seed):
    random = np.random.default_rng(seed)
    embeddings = np.float32(random.normal(size=(30, 8)) * random.uniform(size=(30, 1)))
    tokens = random.integers(30, size=(5, 4, 6))
    tokens[np.arange(6) >= random.integers(7, size=(5, 4, 1))] = NO_TOKEN

    def plain(first, second):
        first, second = embeddings[first[first >= 0]], embeddings[second[second >= 0]]
        if not (len(first) and len(second)):
            return 0
        cosines = unit(first) @ unit(second).T
        recall = np.average(cosines.max(axis=1), weights=np.linalg.norm(first, axis=1))
        precision = np.average(cosines.max(axis=0), weights=np.linalg.norm(second, axis=1))
        return (recall + precision) / 2

    expected = [[plain(row[0], candidate) for candidate in row[1:]] for row in tokens]
    found = TokenMatcher(embeddings)(tokens[:, 0], tokens[:, 1:])
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_yield_is_judged_by_the_later_half_of_the_proposals():
    checked = np.array([1000, 2000, 1000])
    assert Yield(checked, np.array([900, 40, 5])).found_in_second_half == 25
    assert not Yield(checked, np.array([900, 40, 5])).has_dried_up(10_000)
    assert Yield(checked, np.array([900, 10, 1])).has_dried_up(10_000)
    assert not Yield(checked, np.array([900, 10, 1])).has_dried_up(10_000_000)


def test_the_best_false_matches_do_not_pass_for_translations():
    random = np.random.default_rng(0)
    scores, decoys = random.gumbel(size=10_000), random.gumbel(size=1000)
    chosen = scores[np.argsort(-scores - random.normal(0, 2, len(scores)))[:1000]]
    assert screened_probabilities(np.sort(chosen)[::-1], decoys, 0.1).sum() < 50
    mixed = np.sort([*chosen[:800], *random.normal(13, 2, 200)])[::-1]
    assert screened_probabilities(mixed, decoys, 0.1).sum() == pytest.approx(200, rel=0.1)
