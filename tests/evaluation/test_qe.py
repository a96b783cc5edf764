import json

import numpy as np
import pytest
from scipy import stats

from labse_jax import SentenceEncoder, UserError
from labse_jax.evaluation import qe
from labse_jax.evaluation.language_identity import probe_accuracy
from labse_jax.model_folders.meaning import frozen_encoder, with_head
from labse_jax.model_folders.writer import save_model
from tests.samples import cipher_pairs, tiny_model


def write_set(folder, codes, rows, newline="\n"):
    """Writes a test set with rows of a source, a translation and a rating."""
    lines = ["index\toriginal\ttranslation\tz_mean", *("\t".join(map(str, (0, *r))) for r in rows)]
    (folder / f"test20.{codes}.df.short.tsv").write_bytes(newline.join(lines).encode("utf-8-sig"))


def test_correlations_intervals_and_the_comparison_follow_scipy(cli, model_folder, tmp_path):
    random = np.random.default_rng(0)
    head = {"kernel": random.normal(size=(16, 16)), "bias": random.normal(size=16)}
    save_model(with_head(frozen_encoder(tiny_model(), 0), head, None), str(tmp_path / "head"))
    encoders = [SentenceEncoder.load(f, "float32") for f in (tmp_path / "head", model_folder)]
    expected = []
    for seed, codes in enumerate(("ende", "roen")):
        sources, translations = zip(*cipher_pairs(300, seed), strict=True)
        sources = [f'"{text}' for text in sources]
        cosines = [e.similarity(sources, translations).diagonal() for e in encoders]
        ratings = stats.zscore(cosines[0]) + random.normal(size=300)
        write_set(tmp_path, codes, zip(sources, translations, ratings, strict=True), "\r\n\r\n")
        expected.append([stats.pearsonr(own, ratings) for own in cosines])
    status, output, _ = cli(
        *("eval", "qe", f"--data={tmp_path}", f"--model={tmp_path}/head", "--json"),
        *(f"--against={model_folder}", f"--plot={tmp_path}/qe.png"),
    )
    tables = json.loads(output)["tables"]
    assert status == 0 and (tmp_path / "qe.png").stat().st_size
    for row, compared, (own, other) in zip(*list(tables.values())[:2], expected, strict=False):
        assert row["r"] == pytest.approx(own.statistic, abs=1e-4)
        assert (row["low"], row["high"]) == pytest.approx(own.confidence_interval(), abs=0.05)
        assert compared["gain"] == pytest.approx(own.statistic - other.statistic, abs=1e-4)
    mean = np.mean([own.statistic for own, _ in expected])
    assert tables["correlation"][-1]["r"] == pytest.approx(mean, abs=1e-4)
    probed = [row["vectors"] for row in tables["language identity"]]
    assert probed == ["original", "meaning", "language"]


def test_a_model_against_itself_gains_nothing_in_any_sample():
    random = np.random.default_rng(0)
    texts, vectors = list(map(str, range(100))), random.normal(size=(100, 4))
    sets = [qe.RatedTranslations("en-de", texts[:50], texts[50:], random.normal(size=50))]
    report, _ = qe.evaluate(sets, lambda _: {"embedding": vectors}, lambda _: vectors)
    assert {row[key] for row in report.tables["comparison"] for key in ("low", "high")} == {0}


def test_the_probe_finds_a_language_that_is_there_and_no_other():
    languages, noise = np.repeat([0, 1, 2], 400), np.random.default_rng(0).normal(size=(1200, 50))
    assert probe_accuracy(noise, languages) == pytest.approx(33, abs=5)
    assert probe_accuracy(noise + 8 * np.eye(50)[languages], languages) == 100


def test_a_shifted_row_is_named(tmp_path):
    write_set(tmp_path, "ende", [("a", "b", 1), ("a", "b\tc", 2)])
    with pytest.raises(UserError, match="line 3: expected 4 columns"):
        qe.read(str(tmp_path))


def test_the_public_files_give_the_published_correlations_of_their_model_scores(public_data):
    published = [0.208, 0.257, 0.486, 0.483, 0.647, 0.401]
    for rated, r in zip(qe.read(str(public_data / "mlqe-pe")), published, strict=True):
        (path,) = public_data.glob(f"mlqe-pe/*/test/{rated.pair}/*.tsv")
        scores = [float(line.split(b"\t")[-1]) for line in path.read_bytes().splitlines()[1:]]
        assert len(rated.sources) == 1000
        assert qe.pearson(np.array(scores), rated.ratings) == pytest.approx(r, abs=6e-4)
