"""`corpus harvest` on a translated manual, against the correspondence of its own paragraphs.

python benchmarks/harvest.py MANUAL SCRATCH en-US de-DE ja-JP ...

MANUAL has a folder of HTML pages for each language, with the same names and structure in all, as
Debian's handbook and installation guide have. They go into a WARC under addresses that tell
nothing, without a fifth of each language's pages. Nothing but the text links two pages.
"""

import argparse
import hashlib
import io
import random
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

import labse_jax
from labse_jax.display.tables import plain_table
from labse_jax.formats.lines import read_lines

_BLOCKS = "div p li dt dd td th caption h1 h2 h3 h4 h5 h6 pre body".split()
# Menus and code need not be found, though a menu's translation is a right pair.
_NAVIGATION = ".docnav, .navheader, .navfooter, #banner, pre"


def squeezed(text: str) -> str:
    """Keeps letters alone, since readers differ in spacing, list marks and superscripts."""
    return "".join(filter(str.isalpha, text))


def paragraphs(path: Path, without: str) -> list[str]:
    """Lists the text that each block element holds itself, in the order of the markup."""
    page = LexborHTMLParser(path.read_bytes().decode())
    for node in page.css(without)[::-1]:
        node.decompose()
    texts = {node.mem_id: "" for node in page.css(", ".join(_BLOCKS))}
    for node in page.body.traverse(include_text=True):
        if node.is_text_node:
            block = node.parent
            while block.tag not in _BLOCKS:
                block = block.parent
            texts[block.mem_id] += node.text_content
    return list(texts.values())


def is_translated(source: str, target: str) -> bool:
    """Tells a translated paragraph: under half of its words are the source's."""
    own, theirs = (re.findall(r"[a-z]+|[^\W\da-z_]{1,3}", x.lower()) for x in (target, source))
    return 2 * sum(word in {*theirs} for word in own) < len(own)


def write_crawl(manual: Path, folders: list[str], path: Path) -> dict[str, Path]:
    """Writes the WARC, and returns the file of each address."""
    generator, files = random.Random(0), {}
    for folder in folders:
        pages = sorted((manual / folder).glob("*.html"))
        for page in generator.sample(pages, round(0.8 * len(pages))):
            name = hashlib.sha256(f"{folder}/{page.name}".encode()).hexdigest()[:12]
            files[f"https://example.org/{name}"] = page
    with path.open("wb") as file:
        writer = WARCWriter(file, gzip=True)
        headers = StatusAndHeaders("200 OK", [("Content-Type", "text/html")], "HTTP/1.1")
        for address in sorted(files):
            content = io.BytesIO(re.sub(rb' (xml:)?lang="[^"]*"', b"", files[address].read_bytes()))
            writer.write_record(
                writer.create_warc_record(address, "response", content, http_headers=headers)
            )
    return files


def corresponding(source: Path, target: Path, without: str) -> Iterator[tuple[str, str]]:
    """Pairs two pages' paragraphs by their places, if their structure is the same."""
    sides = paragraphs(source, without), paragraphs(target, without)
    if len(sides[0]) == len(sides[1]):
        yield from (pair for pair in zip(*sides, strict=True) if squeezed("".join(pair)))


def measure(rows: list[list[str]], files: dict[str, Path], source: str, target: str) -> dict:
    """Scores one language's rows. Pages whose structure differs count only as pairs of pages."""
    present = [{x.name: x for x in files.values() if x.parent.name == y} for y in (source, target)]
    gold, translated, by_page = set(), set(), {}
    for name in present[0].keys() & present[1].keys():
        pairs = list(corresponding(present[0][name], present[1][name], _NAVIGATION))
        own = {(squeezed(a), squeezed(b)) for a, b in pairs if is_translated(a, b)}
        with_menus = corresponding(present[0][name], present[1][name], "pre")
        by_page[name] = [(squeezed(a), squeezed(b)) for a, b in with_menus]
        translated |= own
        if own or not pairs:
            gold.add((present[0][name], present[1][name]))
    found = {(files[row[3]], files[row[4]]) for row in rows}
    hits = {(a, b) for a, b in found if a.name == b.name and (a, b) in gold}
    # A page that is all but untranslated may still yield a heading, which is no mistake.
    found -= {(a, b) for a, b in found - hits if (a, b) == tuple(x.get(a.name) for x in present)}

    right, judged, covered = 0, 0, defaultdict(set)
    for row in rows:
        names = {files[address].name for address in row[3:]}
        pairs = by_page.get(min(names), []) if len(names) == 1 else []
        if len(names) == 1 and not pairs:
            continue
        one, other = squeezed(row[0]), squeezed(row[1])
        spans = [pairs[at : at + 3] for at in range(len(pairs))]
        joined = (("".join(a for a, _ in x), "".join(b for _, b in x)) for x in spans)
        is_right = any(one in a and other in b for a, b in pairs)
        if not is_right and not any(one in a for a, _ in pairs):
            is_right = any(one in a and other in b for a, b in joined)
        judged += 1
        if is_right:
            right += 1
            covered[other[:8]].add(other)
    return {
        "pages": len(gold),
        "page_f": round(200 * len(hits) / (len(found) + len(gold)), 1),
        "pairs": len(rows),
        "right": round(100 * right / judged, 1),
        "text_found": round(100 * _coverage({b for _, b in translated}, covered), 1),
    }


def _coverage(texts: set[str], written: dict[str, set[str]]) -> float:
    """Returns the share of the texts' letters in the written sides, listed by their start."""
    found = 0
    for text in texts:
        is_covered = [False] * len(text)
        for at in range(len(text)):
            sides = written.get(text[at : at + 8], ())
            for side in (x for x in sides if x.startswith(text[at:]) or text.startswith(x, at)):
                is_covered[at : at + len(side)] = [True] * len(text[at : at + len(side)])
        found += sum(is_covered)
    return found / sum(map(len, texts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manual", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()
    args.scratch.mkdir(exist_ok=True)
    files = write_crawl(args.manual, args.folders, args.scratch / "crawl.warc.gz")
    codes, start = [folder[:2] for folder in args.folders], time.perf_counter()
    result = labse_jax.jobs.corpus_harvest(
        args.scratch / "crawl.warc.gz",
        languages=codes,
        output=args.scratch / "out",
        workdir=args.scratch / "work",
        precision=args.precision,
    )
    print(result, f"\n{time.perf_counter() - start:.0f} s\n")
    table = []
    for folder, path in zip(args.folders[1:], result.outputs, strict=True):
        rows = [line.split("\t") for line in read_lines(path)][1:]
        table.append({"language": folder, **measure(rows, files, args.folders[0], folder)})
    print(plain_table(table))


if __name__ == "__main__":
    main()
