import json
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from labse_jax import SentenceEncoder
from labse_jax.data.groups import gather_groups
from labse_jax.formats.reading import Reading
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.reader import load_model
from labse_jax.model_folders.vocabulary_edits import Pieces
from labse_jax.model_folders.writer import save_model
from labse_jax.models.encoder import init_params
from labse_jax.recipes.finetune.familiarity import measure_familiarity
from labse_jax.recipes.finetune.new_subwords import choose_distinctive_subwords
from labse_jax.recipes.finetune.ngram_embeddings import SubwordNgrams
from labse_jax.recipes.finetune.old_subwords import find_overused_subwords
from labse_jax.recipes.finetune.word_alignment import expected_alignment_counts
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer
from tests.processes import run_command
from tests.samples import cipher_pairs, letter_tokenizer, tiny_config, write_pairs

PAIRS = cipher_pairs(600)
KNOWN = [text for text, _ in cipher_pairs(50, seed=3)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the pairs, and a model that has the words of their first side only."""
    folder = tmp_path_factory.mktemp("finetune")
    words = sorted({word for text, _ in PAIRS for word in text.split()})
    tokenizer = Tokenizer.from_pieces([*RESERVED, *words])
    config = tiny_config(vocab_size=tokenizer.size, pooling="mean")
    params = jax.tree.map(np.asarray, init_params(config, jax.random.key(0), tokenizer.size))
    params["table"] = 20 * params["table"]
    save_model(Model(config, params, tokenizer, 64), str(folder / "start"))
    write_pairs(folder / "pairs.tsv", PAIRS)
    return folder


def finetune(folder, name, *flags):
    run_command(
        *("train", "--gin_file=finetune.gin", "--init", folder / "start"),
        *(f"--pairs=en-kab={folder}/pairs.tsv", "--workdir", folder / name, *flags),
        *("--gin_bindings=Finetuning.batch_size = 32", "--gin_bindings=Run.precision = 'float32'"),
    )
    (result,) = json.loads((folder / name / "results.json").read_text())["held_out"]
    old, new = (SentenceEncoder.load(folder / n, "float32").encode(KNOWN) for n in ("start", name))
    return result, np.abs(old - new).max()


def test_a_new_language_is_learnt_and_the_old_vectors_do_not_move(folder):
    result, drift = finetune(folder, "rows")
    assert result["before"] < 30 < 90 < result["after"]
    assert drift == 0
    lines = (folder / "rows" / "metrics.jsonl").read_text().splitlines()
    distances = [row["anchor_distance"] for row in map(json.loads, lines) if "loss" in row]
    assert distances[-1] < 0.8 * distances[0]
    # The saved embeddings are the sums that training saw.
    encoder = SentenceEncoder.load(folder / "rows", "float32")
    known, new = (encoder.encode(list(side)) for side in zip(*PAIRS, strict=True))
    assert 1 - np.diag(encoder.similarity(known, new)).mean() == pytest.approx(
        distances[-1], rel=0.3
    )


@pytest.mark.slow
@pytest.mark.parametrize("ratio", [None, 2.0])
def test_a_stray_word_in_replay_is_protected_only_without_a_ratio(folder, ratio):
    stray, common = PAIRS[0][1].split()[:2]
    (folder / "relative.txt").write_text("\n".join([stray, *[common] * 500]))
    (folder / "empty.txt").write_text("\n")
    run_command(
        *("train", "--gin_file=finetune.gin", f"--init={folder}/start", "--prepare_only"),
        *(f"--pairs=en-kab={folder}/pairs.tsv", f"--workdir={folder}/ratio_{ratio}"),
        *(f"--replay={folder}/{name}.txt" for name in ("relative", "empty")),
        f"--gin_bindings=Finetuning.replay_ratio = {ratio}",
    )
    added = json.loads((folder / f"ratio_{ratio}/vocabulary/new_pieces.json").read_text())["pieces"]
    assert (stray in added, common in added) == (bool(ratio), False)


@pytest.mark.slow
def test_with_replay_the_layers_train_too(folder):
    (folder / "old.txt").write_text("\n".join(KNOWN))
    flags = (f"--replay=de={folder}/old.txt", "--gin_bindings=Finetuning.train_layers = True")
    result, drift = finetune(folder, "layers", *flags)
    assert result["after"] > 90
    assert 0 < drift < 0.05
    old, new = (load_model(str(folder / name)).params["table"] for name in ("start", "layers"))
    np.testing.assert_array_equal(new[: len(old)], old)


@pytest.mark.slow
@pytest.mark.parametrize("has_room", [True, False])
def test_many_languages_are_learnt_at_once_or_told_that_they_lack_subwords(folder, has_room):
    other = write_pairs(folder / "other.tsv", [(known, new[::-1].upper()) for known, new in PAIRS])
    workdir = folder / f"many_{has_room}"
    _, log = run_command(
        *("train", "--gin_file=finetune_many.gin", f"--init={folder}/start", "--workdir", workdir),
        *(f"--pairs=en-kab={folder}/pairs.tsv", f"--pairs=en-ber={other}"),
        *([] if has_room else ["--gin_bindings=Finetuning.new_pieces = 60", "--prepare_only"]),
    )
    assert ("raise Finetuning.new_pieces" in log) != has_room
    if has_room:
        rows = json.loads((workdir / "results.json").read_text())["held_out"]
        assert [row["pair"] for row in rows[:2]] == ["en-ber", "en-kab"]
        assert all(row["before"] < 30 < 90 < row["after"] for row in rows)


@pytest.mark.slow
def test_the_recipe_for_scarce_text_learns_words_in_a_case_that_it_never_saw(folder):
    run_command(
        *("train", "--gin_file=finetune_scarce.gin", f"--init={folder}/start"),
        *(f"--pairs=en-kab={folder}/pairs.tsv", f"--workdir={folder}/scarce"),
    )
    encoder = SentenceEncoder.load(folder / "scarce", "float32")
    known = encoder.encode([text for text, _ in PAIRS[:100]])
    titles = encoder.encode([text.title() for _, text in PAIRS[:100]])
    assert np.mean((titles @ known.T).argmax(axis=1) == np.arange(100)) > 0.8


@pytest.mark.slow
def test_adapting_corrects_the_words_of_a_domain_and_moves_no_other(folder):
    """The model has both languages, but this domain gives a quarter of the words other meanings."""
    lexicon = {a: b for pair in PAIRS for a, b in zip(*map(str.split, pair), strict=True)}
    tokenizer = Tokenizer.from_pieces([*RESERVED, *lexicon, *lexicon.values()])
    config = tiny_config(vocab_size=tokenizer.size, pooling="mean")
    params = jax.tree.map(np.array, init_params(config, jax.random.key(0), tokenizer.size))
    table = params["table"] = 20 * params["table"]
    table[45:] = table[5:45]
    table[75:] = np.roll(table[75:], 1, axis=0)
    save_model(Model(config, params, tokenizer, 64), str(folder / "both"))
    development = write_pairs(folder / "dev.tsv", cipher_pairs(200, seed=5))
    text = f"--init={folder}/both", f"--pairs=en-de={folder}/pairs.tsv"
    run_command(
        *("train", "--gin_file=adapt.gin", *text, f"--workdir={folder}/adapted"),
        f"--validation=en-de={development}",
    )
    results = json.loads((folder / "adapted" / "results.json").read_text())
    row = results["held_out"][-1]
    assert row["pair"] == "en-de validation" and 100 - row["after"] < (100 - row["before"]) / 2
    moved = {row["text"]: row["least_cosine"] for row in results["moved"]}
    assert moved["de"] < 0.99 < 0.9999 < moved["en"]
    np.testing.assert_array_equal(
        load_model(str(folder / "adapted")).params["table"][:45], table[:45]
    )


def test_each_recipe_names_the_other_for_a_language_that_suits_that_one(tmp_path, caplog):
    (group,) = gather_groups([f"en-de={write_pairs(tmp_path / 'pairs.tsv', PAIRS)}"], ())
    random = np.random.default_rng(0)
    perfect = {
        text: vector for pair in PAIRS for vector in [random.normal(size=64)] for text in pair
    }
    ignorant = {text: random.normal(size=64) for text in perfect}
    half_known = {text: perfect[text] + 0.8 * ignorant[text] for text in perfect}
    for vectors, adds_subwords, expected, advice in (
        (half_known, True, 0.6, ""),
        (perfect, True, 1, "use adapt.gin"),
        (ignorant, False, 0, "use finetune.gin"),
        (perfect, False, 1, ""),
        (ignorant, True, 0, ""),
    ):
        caplog.clear()
        model = SimpleNamespace(embed=lambda texts, x=vectors: [np.array([*map(x.get, texts)])])
        assert measure_familiarity(group, Reading(), model, adds_subwords) == pytest.approx(
            expected, abs=0.1
        )
        assert advice in caplog.text and bool(advice) == bool(caplog.text)


def test_word_alignment_finds_a_lexicon_whatever_the_word_order():
    random = np.random.default_rng(0)
    left = [random.integers(0, 30, random.integers(1, 9)) for _ in range(400)]
    links = expected_alignment_counts(
        left, [random.permutation(ids) + 30 for ids in left], 60
    ).toarray()
    assert links[:30].argmax(axis=1).tolist() == [*range(30, 60)]
    assert links[:30].max(axis=1).sum() > 0.9 * links.sum()


def test_only_old_subwords_that_the_text_overuses_and_nothing_protects_are_retrained():
    tokenizer = Tokenizer.from_pieces([*RESERVED, "a", "水", *(f"w{n}" for n in range(1, 2001))])
    # By Zipf's law, 1,000 words hold the 100th 0.8 times and the 1,000th 0.08 times.
    counts = {"a": 690, "w100": 4, "w1000": 4, "w1500": 101, "w1999": 1, "水": 200}
    # Much text in other languages hides no subword, and a few words are evidence of none.
    for others in ([], [{"a": 1000}] * 9, [{"w50": 2}]):
        # The pairs outweigh the replayed text in one subword, and not in the other.
        protected = {"w1000": 3, "w1500": 102}
        languages = [counts, *others]
        chosen = find_overused_subwords(
            tokenizer, Pieces(tokenizer), languages, 10, counts, protected
        )
        assert [*map(tokenizer.piece, chosen)] == ["水", "w1000"]


def test_a_script_without_spaces_gets_its_words_as_subwords():
    random, tokenizer = np.random.default_rng(0), letter_tokenizer()
    words = ["".join(random.choice(list("ၵၶၸၺၼၽၾႁႃႄ"), 4)) for _ in range(20)]
    phrases = {"".join(random.choice(words, 6)): 1 for _ in range(400)}
    pieces = Pieces(tokenizer)
    added = choose_distinctive_subwords(tokenizer, pieces, phrases, 1000, {})
    extended = pieces.tokenizer_with(range(tokenizer.size), added)
    (ids,) = extended.ids(["".join(words)])
    assert len({extended.piece(index).removeprefix("##") for index in ids} & {*words}) >= 15


def test_fitted_ngrams_find_a_cipher_and_reach_an_unseen_form_of_a_word():
    random = np.random.default_rng(0)
    table = random.normal(size=(20, 32)).astype(np.float32)
    words = ["".join(random.choice(list("abcdefghijklmnop"), 6)) for _ in range(20)]
    ngrams = SubwordNgrams(words + [f"{word.title()}en" for word in words])
    sentences = [random.integers(0, 20, 5) for _ in range(300)]
    pairs = ((ids, ids + 20) for ids in sentences)
    rows = ngrams.compose(ngrams.fit_embeddings(pairs, table, np.arange(20, 60)))
    assert (rows @ table.T).argmax(axis=1).tolist() == [*range(20)] * 2


def test_new_subwords_cover_unseen_words_and_leave_protected_ones_as_they_were():
    tokenizer, protected = letter_tokenizer(), ["tamarind", "azure"]
    pieces, counts = Pieces(tokenizer), {"tam": 9, "azul": 9, "ixeddem": 1, "txeddemḍ": 1}
    added = choose_distinctive_subwords(
        tokenizer, pieces, counts, 100, dict.fromkeys(protected, np.inf)
    )
    extended = pieces.tokenizer_with(range(tokenizer.size), added)
    assert extended.ids(protected) == tokenizer.ids(protected)
    cuts = [[*map(extended.piece, ids)] for ids in extended.ids(["azul", "nxeddemḍ"])]
    assert cuts == [["azul"], ["n", "##xeddem", "##ḍ"]]
    assert len(choose_distinctive_subwords(tokenizer, pieces, counts, 3, {})) == 3


def test_a_word_is_one_token_though_its_new_letter_only_starts_words():
    tokenizer = letter_tokenizer()
    pieces = Pieces(tokenizer)
    added = choose_distinctive_subwords(tokenizer, pieces, {"Ɣer": 2}, 100, {})
    extended = pieces.tokenizer_with(range(tokenizer.size), added)
    assert [*map(extended.piece, extended.ids(["Ɣer"])[0])] == ["Ɣer"]


@pytest.mark.parametrize("seed", range(10))
def test_no_new_subword_is_outweighed_by_the_protected_words_that_use_it(seed):
    random, tokenizer = np.random.default_rng(seed), letter_tokenizer()
    words = ["".join(random.choice(list("abc"), random.integers(2, 9))) for _ in range(600)]
    counts = {word: random.integers(1, 6) for word in words[:300]}
    protected = {word: random.choice([0.5, 2, np.inf]) for word in words[300:]}
    pieces = Pieces(tokenizer)
    added = choose_distinctive_subwords(tokenizer, pieces, counts, 1000, protected)
    extended = pieces.tokenizer_with(range(tokenizer.size), added)
    cuts = {word: {*map(extended.piece, extended.ids([word])[0])} for word in protected}
    harm = {x: sum(protected[word] for word in cuts if x in cuts[word]) for x in added}
    assert all(harm[piece] <= count for piece, count in added.items())
    assert any(harm.values())
