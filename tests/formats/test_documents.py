"""The `island` files hold `paragraphs.txt`. LibreOffice saved the DOCX, ODT and PDF on small pages,
with hyphenation, a running header and page numbers."""

import pypdfium2
import pytest

from labse_jax import UserError, jobs
from labse_jax.formats.reading import Reading
from labse_jax.formats.registry import format_of
from tests.samples import CASES

FOLDER = CASES / "documents"
PARAGRAPHS = (FOLDER / "paragraphs.txt").read_text().splitlines()
PAGE = """<!doctype html><meta charset=windows-1252><style>p { color: red }</style>
<h1>Caf\xe9 guide</h1><script>go("now")</script><p>Open <b>the</b>
door.<!-- not this --></p><p hidden>Nor this.<pre>make all</pre>
<ul><li>One cup<li>Two cups</ul><table><tr><td>Left cell<td>Right cell</table>"""
MARKDOWN = """---\ntitle: none\n---\n# Café guide\n\nOpen **the**\n[door](http://a.example).\n
```\nmake all\n```\n\n- One cup\n- Two cups\n\n| Left cell | Right cell |\n|---|---|\n"""


def texts(path):
    return [unit.text for unit in format_of(str(path)).read_document(str(path), Reading())]


@pytest.mark.parametrize("ending", ["docx", "odt", "pdf"])
def test_paragraphs_come_back_and_nothing_else(ending):
    assert texts(FOLDER / f"island.{ending}") == PARAGRAPHS


@pytest.mark.parametrize("ending", ["srt", "vtt"])
def test_cues_are_joined_without_their_numbers_and_times(ending, tmp_path):
    saved = (FOLDER / f"island.{ending}").read_text().replace("\n", "\r\n")
    (tmp_path / f"a.{ending.upper()}").write_bytes(saved.encode("utf-8-sig"))
    found = texts(tmp_path / f"a.{ending.upper()}")
    assert " ".join(found) == " ".join(PARAGRAPHS) and all(text[-1] == "." for text in found)


@pytest.mark.parametrize(
    ("name", "content"), [("a.html", PAGE.encode("cp1252")), ("a.md", MARKDOWN.encode())]
)
def test_headings_items_and_cells_are_units_and_code_is_no_text(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    expected = ["Café guide", "Open the door.", "One cup", "Two cups", "Left cell", "Right cell"]
    assert texts(tmp_path / name) == expected


def test_a_scanned_or_encrypted_pdf_is_named_as_such(tmp_path):
    document = pypdfium2.PdfDocument.new()
    document.new_page(200, 200)
    document.save(tmp_path / "scan.pdf")
    with pytest.raises(UserError, match=r"scan\.pdf: .*scan"):
        texts(tmp_path / "scan.pdf")
    with pytest.raises(UserError, match=r"encrypted\.pdf: .*encrypted"):
        texts(FOLDER / "encrypted.pdf")


@pytest.mark.parametrize("ending", ["docx", "odt", "pdf"])
def test_a_damaged_file_in_a_folder_is_named_and_stops_nothing(
    ending, tmp_path, model_folder, caplog
):
    whole, folder = (FOLDER / f"island.{ending}").read_bytes(), tmp_path / "en"
    folder.mkdir()
    (folder / f"whole.{ending}").write_bytes(whole)
    (folder / f"cut.{ending}").write_bytes(whole[:900])
    sides = f"en={folder}", f"en={FOLDER}/island.srt"
    result = jobs.align(*sides, model=model_folder, output=tmp_path / "out.tsv")
    rows = [line.split("\t") for line in (tmp_path / "out.tsv").read_text().splitlines()]
    assert " ".join(row[1] for row in rows if row[1]) == " ".join(PARAGRAPHS)
    assert f"cut.{ending}" in caplog.text and "nreadable" in str(result)
