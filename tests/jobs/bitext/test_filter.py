import gzip
from pathlib import Path

import numpy as np
import pytest

import labse_jax
from labse_jax.bitext.judging.model import shipped_model
from labse_jax.bitext.judging.scorer import ScoredBatch, default_threshold
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.jobs.bitext import embedding
from tests.samples import CASES, cipher_pairs

PAIRS = cipher_pairs(60)
ROWS = ["\t".join(pair) for pair in PAIRS]
NOISY = [line.split("\t") for line in (CASES / "noisy-pairs.tsv").read_text("utf-8").splitlines()]
BY_RULE = {
    "dup": "duplicate",
    "wrong-lang-fr": "wrong_language",
    "wrong-lang-nl": "wrong_language",
    "swapped": "swapped",
    "copy": "copy",
    "near-copy": "copy",
    "mojibake": "mojibake",
    "markup": "markup",
    "number": "numbers",
    "number2": "numbers",
}


@pytest.fixture
def verdicts(command, monkeypatch):
    """What --scores says about each row."""
    monkeypatch.setattr(embedding, "PAIRS_AT_ONCE", 16)

    def run(*arguments):
        status, _, errors = command("filter", "--scores=scores", *arguments)
        assert status == 0, errors
        lines = (line.split("\t") for line in Path("scores").read_text().splitlines())
        return [(float(score), reason) for score, reason in lines]

    return run


@pytest.fixture
def embedded(monkeypatch):
    """The texts that any model is given."""
    texts, tokenised = [], TextEmbedder.tokenised
    monkeypatch.setattr(
        TextEmbedder,
        "tokenised",
        lambda self, x, *more: texts.extend(x) or tokenised(self, x, *more),
    )
    return texts


def test_rules_name_their_faults_and_cost_no_embedding(verdicts, embedded):
    found = verdicts(f"en-de={CASES}/noisy-pairs.tsv:2,3", "--threshold=0")
    assert [reason for _, reason in found] == [BY_RULE.get(row[0], "") for row in NOISY]
    assert NOISY[0][2] in embedded
    assert not {row[2] for row in NOISY[2:] if row[0] in BY_RULE} & {*embedded}


@pytest.mark.parametrize("rule", ["duplicate", "wrong_language", "mojibake", "markup", "copy"])
def test_a_rule_can_be_switched_off(verdicts, rule):
    found = verdicts(f"en-de={CASES}/noisy-pairs.tsv:2,3", "--threshold=0", f"--without={rule}")
    assert rule not in {reason for _, reason in found} and found[0][1] == ""


@pytest.mark.parametrize(
    ("language", "pair"),
    [
        ("de", ("Angela Merkel in Paris", "Angela Merkel zu Gast in Paris")),
        ("fr", ("Contact", "Nous contacter")),
        ("kab", ("I do not know what he wants.", "Ur ẓriɣ ara d acu i yebɣa.")),
        (
            "ja",
            ("Microsoft Windows Server is ready.", "Microsoft Windows Server の準備ができました。"),
        ),
    ],
)
def test_names_titles_and_unknown_languages_break_no_rule(model_folder, language, pair):
    assert labse_jax.judge([pair], ("en", language), model_folder, threshold=0)[0].keep


def test_kept_rows_keep_their_bytes_and_their_header(verdicts):
    head, again = b"url;English;German\r\n", b"c;THE SHOP is open;Der Laden ist offen!\r\n"
    first = b'a;"The shop is open.";  Der Laden ist offen.\r\n'
    second = b'b;"We say ""yes""\r\nto all of it.";Wir sagen ja zu allem.\r\n'
    Path("in.csv.gz").write_bytes(gzip.compress(head + first + again + second))
    flags = ("--threshold=0", "--output=kept.csv", "--rejected=gone.tsv")
    assert [reason for _, reason in verdicts("en-de=in.csv.gz", *flags)] == ["", "duplicate", ""]
    assert Path("kept.csv").read_bytes() == head + first + second
    gone = Path("gone.tsv").read_text().rstrip("\n").split("\t")
    assert gone[1:] == ["THE SHOP is open", "Der Laden ist offen!", "duplicate", "c"]


def test_every_row_has_a_score_in_its_place(verdicts, write):
    sides = write("a", ["abc def", "", "gha bcd"]), write("b", ["pqr stu", "vwp", "qrs tuv"])
    found = verdicts(",".join(sides), "--threshold=0", "--output=c,d")
    assert [reason for _, reason in found] == ["", "empty", ""]
    assert Path("d").read_text() == "pqr stu\nqrs tuv\n"
    table = write("table.tsv", [*ROWS[:2], "one cell", *ROWS[2:4]])
    found = verdicts(table, "--threshold=0", "--skip_bad_rows")
    assert [reason for _, reason in found] == ["", "", "unreadable", "", ""]


def test_budgets_keep_the_best_rows_in_their_order(verdicts, write):
    scores = np.array(
        [score for score, _ in verdicts(write("in.tsv", ROWS), "--top_fraction=0.25")]
    )
    best = np.argsort(-scores, kind="stable")
    assert Path("out.tsv").read_text().splitlines() == [ROWS[at] for at in sorted(best[:15])]
    words = np.cumsum([len(PAIRS[at][0].split()) for at in best])
    verdicts("in.tsv", "--max_words=50")
    assert Path("out.tsv").read_text().splitlines() == [ROWS[x] for x in sorted(best[words <= 50])]


def test_ratings_teach_it_the_users_standard_without_reading_the_corpus_again(
    verdicts, write, embedded
):
    def spoiled(pairs):
        return [f"{a}\t{b}" + f" {b}" * 3 * (n % 2) for n, (a, b) in enumerate(pairs)]

    corpus = write("in.tsv", spoiled(PAIRS))
    verdicts(corpus, "--workdir=work")
    embedded.clear()
    sample = enumerate(spoiled(cipher_pairs(120, seed=1)))
    rated = write("rated.tsv", [row + ("\tbad", "\tgood")[n % 2] for n, row in sample])
    found = verdicts(corpus, "--workdir=work", f"--rated={rated}")
    assert np.mean([(reason == "") == n % 2 for n, (_, reason) in enumerate(found)]) > 0.9
    assert embedded and PAIRS[0][0] not in embedded
    assert "<svg" in Path("out.tsv.report.html").read_text()


@pytest.mark.parametrize("job", ["filter", "score"])
def test_ratings_are_reported_at_the_cut_of_a_budget(job, model_folder, write):
    rows = [f"{a}\t{b}" + f" {b}" * 3 * (n % 2) for n, (a, b) in enumerate(PAIRS)]
    rated = write("rated.tsv", [row + ("\tgood", "\tbad")[n % 2] for n, row in enumerate(rows)])
    options = {"model": model_folder, "output": "out.tsv", "rated": rated}
    options |= {"target_precision": 0.3} if job == "score" else {}
    facts = getattr(labse_jax.jobs, job)(write("in.tsv", rows), top_fraction=0.2, **options).facts
    assert float(facts["Recall on them"].removesuffix("%")) < 60


def test_only_a_large_corpus_without_junk_lowers_the_threshold():
    def threshold(junk, rows, breaking_rules=0):
        scores = np.repeat([0.0, 0.9, 0.0], [junk, rows - junk, breaking_rules])
        return default_threshold(
            shipped_model("labse"), [ScoredBatch(scores, None, np.arange(len(scores)) < rows, None)]
        )

    assert threshold(1, 10) == threshold(200, 2000) == 0.22
    assert threshold(20, 2000) == threshold(20, 2000, breaking_rules=1000) == 0.02
    assert 0.02 < threshold(100, 2000) < 0.22


def test_the_report_shows_text_as_text(verdicts, write):
    verdicts(write("in.tsv", [*ROWS, "abc\t<script>alert(1)</script>"]))
    page = Path("out.tsv.report.html").read_text()
    assert "<mark>&lt;script&gt;</mark>alert(1)" in page and "<script>alert" not in page
    assert "labse-jax filter in.tsv" in page


@pytest.mark.peers
def test_labse_sees_omissions_negations_and_misalignments():
    found = labse_jax.judge([row[1:] for row in NOISY], ("en", "de"))
    reasons = {row[0]: verdict.reason for row, verdict in zip(NOISY, found, strict=True)}
    learned = {"truncated": "omission", "negation": "meaning", "misaligned": "misaligned"}
    assert reasons == {"good": "", **BY_RULE, **learned}
