"""Sixty pairs of news sentences, saved in each format by LibreOffice, and aligned again.

python benchmarks/documents.py DATA FOLDER
"""

import argparse
import html
import itertools
import subprocess
import textwrap
from collections.abc import Iterator
from pathlib import Path

import labse_jax
from labse_jax.display.tables import plain_table
from labse_jax.formats.lines import read_lines
from labse_jax.formats.registry import FORMATS

SIZE = 60
# Narrow, hyphenated pages with a running header and a page number.
_OFFICE = """<?xml version="1.0" encoding="UTF-8"?>
<office:document xmlns:office="{0}office:1.0" xmlns:text="{0}text:1.0" xmlns:style="{0}style:1.0"
 xmlns:fo="{0}xsl-fo-compatible:1.0" office:mimetype="application/vnd.oasis.opendocument.text">
<office:automatic-styles><style:page-layout style:name="L"><style:page-layout-properties
 fo:page-width="12cm" fo:page-height="14cm" fo:margin="1.5cm"/><style:header-style>
<style:header-footer-properties fo:margin-bottom="0.6cm"/></style:header-style></style:page-layout>
<style:style style:name="P" style:family="paragraph"><style:paragraph-properties
 fo:margin-bottom="0.3cm"/><style:text-properties fo:hyphenate="true"/></style:style>
</office:automatic-styles><office:master-styles>
<style:master-page style:name="Standard" style:page-layout-name="L">
<style:header><text:p>The Daily Sample</text:p></style:header>
<style:footer><text:p><text:page-number/></text:p></style:footer></style:master-page>
</office:master-styles><office:body><office:text>{1}</office:text></office:body></office:document>"""


def save(paragraphs: list[str], path: Path) -> None:
    escaped = [html.escape(text, quote=False) for text in paragraphs]
    lines = [
        line for text in paragraphs for line in textwrap.wrap(text, 70, break_on_hyphens=False)
    ]
    times = [f"00:{n // 60:02}:{n % 60:02}" for n in range(len(lines))]
    cues = "".join(
        f"{n + 1}\n{at},000 --> {at},900\n{line}\n\n"
        for n, (at, line) in enumerate(zip(times, lines, strict=True))
    )
    body = "".join(f'<text:p text:style-name="P">{text}</text:p>' for text in escaped)
    contents = {
        ".html": "<style>p { color: red }</style><script>go()</script><p>" + "<p>".join(escaped),
        ".md": "```\nmake all\n```\n\n" + "\n\n".join(map(textwrap.fill, paragraphs)),
        ".srt": cues,
        ".vtt": "WEBVTT\n\n" + cues.replace(",000 ", ".000 ").replace(",900\n", ".900\n"),
        ".fodt": _OFFICE.format("urn:oasis:names:tc:opendocument:xmlns:", body),
    }
    for ending, content in contents.items():
        path.with_suffix(ending).write_text(content, "utf-8")
    for kind in ("docx", "odt", "pdf"):
        command = ["soffice", "--headless", "--convert-to", kind, f"{path.name}.fodt"]
        subprocess.run(command, cwd=path.parent, check=True, capture_output=True)


def rows(data: Path, folder: Path) -> Iterator[dict[str, object]]:
    paths = (data / f"ntrex/NTREX-128/newstest2019-{x}.txt" for x in ("src.eng", "ref.deu"))
    lines = zip(*(map(str.strip, read_lines(str(path))) for path in paths), strict=True)
    # One whole sentence on each side, so that a line is the only right answer.
    plain = (
        x for x in lines if all(t.endswith(".") and t.count(".") == 1 and "?" not in t for t in x)
    )
    pairs = [tuple(" ".join(text.split()) for text in x) for x in itertools.islice(plain, SIZE)]
    folder.mkdir(parents=True, exist_ok=True)
    for code, texts in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
        save([" ".join(texts[at : at + 4]) for at in range(0, SIZE, 4)], folder / code)
    encoder, output = labse_jax.SentenceEncoder(), folder / "pairs.tsv"
    extensions = [x for entry in FORMATS if entry.read_document for x in entry.extensions]
    endings = [x for x in extensions if (folder / f"en{x}").exists()]
    for left, right in (*zip(endings, endings, strict=True), (".pdf", ".docx")):
        sides = f"en={folder}/en{left}", f"de={folder}/de{right}"
        labse_jax.jobs.align(*sides, output=output, model=encoder, workdir=folder / "work")
        found = [tuple(line.split("\t")[1:]) for line in read_lines(str(output))]
        right_ones = len({*found} & {*pairs})
        f1 = 200 * right_ones / (len(found) + SIZE)
        yield {"formats": f"{left} {right}", "f1": f"{f1:.1f}", "others": len(found) - right_ones}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    print(plain_table(list(rows(**vars(parser.parse_args())))))
