import re
import shlex
from pathlib import Path

import pytest

from tests.dictionary import sentences

pytestmark = pytest.mark.slow

ROWS = sentences(300)
TRANSLATIONS = {row["en"]: row["de"] for row in ROWS}
HOSTILE = ' </script> onerror="alert(1)"'


def mine_arguments():
    Path("my text.en").write_text("\n".join(row["en"] + HOSTILE for row in ROWS[:200]), "utf-8")
    Path("text.de").write_text("\n".join(row["de"] for row in ROWS[100:]), "utf-8")
    return "mine", "en=my text.en", "de=text.de", "--retrieval=fwd", "--threshold=0.1"


def filter_arguments():
    rows = (f"{row['en']}\t{ROWS[at - at % 2]['de']}\n" for at, row in enumerate(ROWS))
    Path("pairs.tsv").write_text("".join(rows), "utf-8")
    return "filter", "en-de=pairs.tsv", "--top_fraction=0.7"


@pytest.mark.parametrize("aim", ["the best F", "80% precision"])
@pytest.mark.parametrize("arguments", [mine_arguments, filter_arguments])
def test_exported_ratings_set_the_threshold_that_the_page_showed(
    report, cli, dictionary_folder, arguments, aim
):
    assert cli(*arguments(), f"--model={dictionary_folder}", "--output=out.tsv")[0] == 0
    report.open("out.tsv.report.html")
    assert report.page.is_disabled("#export")
    for count in range(45):
        source, target = report.page.locator("#pair p").all_text_contents()
        report.press("g" if TRANSLATIONS[source.removesuffix(HOSTILE)] == target else "b")
        if count == 20:
            report.press("g u")
            report.page.reload()
    report.page.select_option("#target", label=aim)
    shown = re.search(r"Threshold (\S+): precision (\d+)%", report.page.inner_text("#verdict"))
    assert report.export("Export", "ratings.tsv").count(b"\n") == 46

    status, printed, errors = cli(*shlex.split(report.page.text_content("#command"))[1:])
    assert status == 0, errors
    assert float(re.search(r"Threshold +(\S+)", printed)[1]) == pytest.approx(
        float(shown[1]), abs=1e-5
    )
    precision = float(re.search(r"Precision on them +(\S+)%", printed)[1])
    assert precision == pytest.approx(int(shown[2]), abs=0.55)
