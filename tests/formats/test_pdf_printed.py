"""Text that Chromium and LibreOffice print during the test. It needs them, and the Noto fonts."""

import random
import shutil
import subprocess

import pytest

from benchmarks.pdf import (
    LANGUAGES,
    PRINTERS,
    ntrex_paragraphs,
    percent_in_order,
    read_with_labse_jax,
)
from tests.formats.test_pdf import VOCABULARY, random_paragraphs

pytestmark = pytest.mark.slow
COMMANDS = {"Chromium": "chromium", "LibreOffice": "soffice"}
# For the scripts that a machine's default fonts are most likely to lack.
FONTS = ("Noto Sans Arabic", "Noto Sans Bengali", "Noto Sans Thai", "Noto Sans CJK JP")


@pytest.fixture(params=PRINTERS)
def printed_and_read(request, tmp_path):
    if not (shutil.which(COMMANDS[request.param]) and shutil.which("fc-list")):
        pytest.skip(f"{request.param} is not installed")
    families = subprocess.run(["fc-list", ":", "family"], capture_output=True, text=True).stdout
    if not all(font in families for font in FONTS):
        pytest.skip("the Noto fonts are not installed")

    def round_trip(paragraphs, **options):
        PRINTERS[request.param](paragraphs, tmp_path / "printed.pdf", **options)
        return read_with_labse_jax(tmp_path / "printed.pdf")

    return round_trip


@pytest.mark.parametrize("script", VOCABULARY)
def test_random_text_comes_back_in_order(printed_and_read, script):
    space = "" if script == "japanese" else " "
    paragraphs = [space.join(x) for x in random_paragraphs(random.Random(script), script, 20)]
    # In a fallback font, LibreOffice 7.4 prints the word لا at the wrong place.
    found = printed_and_read(paragraphs, font="Noto Sans Arabic" if script == "arabic" else "")
    assert percent_in_order("\n".join(paragraphs), found) == 100


def test_random_vertical_text_comes_back_in_order(printed_and_read):
    paragraphs = ["".join(x) for x in random_paragraphs(random.Random(0), "japanese", 20)]
    found = printed_and_read(paragraphs, vertical=True)
    assert percent_in_order("\n".join(paragraphs), found) == 100


@pytest.mark.parametrize("language", LANGUAGES)
def test_news_returns_99_percent_of_its_words(printed_and_read, public_data, language):
    paragraphs = ntrex_paragraphs(public_data, language, 120)
    assert percent_in_order("\n".join(paragraphs), printed_and_read(paragraphs)) >= 99
