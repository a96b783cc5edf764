import re
from html.parser import HTMLParser

import numpy as np
import pytest

from labse_jax.bitext.selection import RatedScores
from labse_jax.jobs.bitext.rating_sample import rating_sample
from labse_jax.jobs.bitext.report import ScoreReport, write_report

MARKUP = '</td><script>document.title = "x"</script><img src=x> &amp; {{ 7 * 7 }}'
ARABIC = "مرحبا بالعالم!"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def written(path, scores):
    scores = np.array(scores, np.float32)
    facts = {"Rows": len(scores), "File": MARKUP}
    report = ScoreReport(
        MARKUP, facts, "cosine", scores, scores > 0.6, lambda _: (MARKUP, ARABIC), 0.6
    )
    write_report(report, str(path))
    return Page(path)


@pytest.mark.parametrize(
    "scores", [[0.7], [0.5] * 9, [-1, 0.6, 80], np.random.default_rng(0).normal(0.6, 0.1, 5000)]
)
def test_every_pair_is_in_one_band_and_one_bar_and_text_stays_text(scores, tmp_path):
    page = written(tmp_path / "r.html", scores)
    assert not page.tags & {"script", "img"}
    assert MARKUP in page.texts and ARABIC in page.texts
    text = "\n".join(page.texts).replace(",", "")
    for pattern in (r"(\d+) in this band", r"to \S+: (\d+)"):
        assert sum(map(int, re.findall(pattern, text))) == len(scores)


def test_a_run_without_pairs_has_a_page_too(tmp_path):
    assert "There are no pairs to show." in written(tmp_path / "r.html", []).texts


def test_the_sample_to_rate_is_dense_at_the_threshold_and_its_estimate_is_unbiased():
    estimates, truths = [], []
    for seed in range(60):
        random = np.random.default_rng(seed)
        scores = random.exponential(0.1, 20_000).round(6)
        is_good = random.random(len(scores)) < scores * 2
        sample = rating_sample(scores, lambda at: (at, at), 0.3, "")
        first = sample["pairs"][:100]
        rows = np.array([pair["texts"][0] for pair in first])
        weights = np.array([sample["sizes"][pair["stratum"]] / 10 for pair in first])
        assert (abs(scores[rows] - 0.3) < 0.015).sum() >= 35 and weights.sum() == pytest.approx(
            20_000
        )
        rated = RatedScores(scores[rows], is_good[rows], np.ones(100, bool), weights)
        estimates.append(rated.precision_and_recall(0.25)[0])
        truths.append(is_good[scores >= 0.25].mean())
    assert np.mean(estimates) == pytest.approx(np.mean(truths), abs=0.02)
