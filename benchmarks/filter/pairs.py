"""The labelled pairs that the filter is fitted to and measured on."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.filter.spoiling import Language, Texts, minimal_pairs, spoil
from labse_jax.formats.lines import read_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source
from labse_jax.languages import UNKNOWN, language_or_none

# NTREX's lines from here on are for fitting, and those before it for measuring.
NTREX_SPLIT = 1000
# DEMETR's kinds that change the meaning, and our name for the fault.
CRITICAL = {
    "numbers_replaced": "numbers",
    "ne_replaced": "names",
    "negation": "meaning",
    "antonym": "meaning",
    "addition": "omission",
    "noun_removed": "omission",
    "ne_removed": "omission",
}
_WITHOUT_ENGLISH = """dan-nob ces-slk spa-glg por-spa hrv-bos ind-msa rus-ukr bul-mkd nld-afr
swe-dan jpn-hin arb-fra tha-zho-CN deu-fra kor-jpn rus-kaz fra-wol spa-cat tur-deu heb-rus
vie-zho-CN ita-fin hin-ben fas-pus""".split()


class Pair(NamedTuple):
    """One labelled pair.

    Attributes:
        source: The data set.
        label: `valid`, a fault's name, or one of ParaCrawl's letters: A misaligned, L wrong
            language, E translation error, MT machine translation, T tokenisation, F free.
        original: For an edited pair, the clean one.
        kind: A data set's own finer label, or for ParaCrawl its Bicleaner score.
    """

    source: str
    languages: tuple[str, ...]
    texts: Texts
    label: str
    original: Texts | None = None
    kind: str = ""


def code_of(name: str) -> str:
    return language_or_none(name) or UNKNOWN


def _table(path: Path) -> list[list[str]]:
    return [[cell.strip() for cell in line.split("\t")] for line in read_lines(str(path))]


def read_pairs(spec: str) -> list[Texts]:
    return list(dict.fromkeys(read_source(parse_source(spec, 2), Reading(True, is_quiet=True))))


def ntrex_lines(data: Path) -> dict[str, list[str]]:
    paths = (x for x in sorted(data.glob("ntrex/*/newstest2019-*")) if "ref-2" not in x.name)
    return {x.name.split(".")[1]: [line.strip() for line in read_lines(str(x))] for x in paths}


def paracrawl(data: Path) -> Iterator[Pair]:
    for path in sorted(data.glob("paracrawl-rated/en-*")):
        for cells in _table(path):
            label = "valid" if cells[7] == "V" else cells[7]
            yield Pair(
                "paracrawl", ("en", path.name[3:5]), (cells[2], cells[3]), label, kind=cells[6]
            )


def refresd(data: Path) -> Iterator[Pair]:
    for verdict, kind, english, french in _table(data / "refresd/sentence_labels.tsv")[1:]:
        label = "valid" if verdict == "equivalent" else "A"
        yield Pair("refresd", ("en", "fr"), (english, french), label, kind=kind)


def demetr(data: Path) -> Iterator[Pair]:
    """The sound pairs, those with the critical errors of `CRITICAL`, and those with minor ones."""
    seen = set()
    for number, language, name, source, _, sound, changed in _table(data / "demetr/demetr.tsv.gz")[
        1:
    ]:
        (severity, _, kind), original = name.split("_", 2), (source, sound)
        if number not in seen:
            seen.add(number)
            yield Pair("demetr", (language, "en"), original, "valid", kind="sound")
        if kind in CRITICAL and changed != sound:
            yield Pair(
                "demetr", (language, "en"), (source, changed), CRITICAL[kind], original, kind
            )
        elif severity == "minor":
            yield Pair("demetr", (language, "en"), (source, changed), "valid", original, "minor")


def _with_spoiled(
    source: str,
    languages: tuple[str, ...],
    pairs: Sequence[Texts],
    count: int,
    spoiled: float,
    english: Sequence[str] | None = None,
) -> Iterator[Pair]:
    """Samples `count` clean pairs, `spoiled` edited ones for each, and some misaligned ones."""
    chance = random.Random(repr((source, languages)))
    english = english or [pair[0] for pair in pairs]
    sides = [
        Language([pair[side] for pair in pairs], None if code == "en" else english, chance)
        for side, code in enumerate(languages)
    ]
    start = chance.randrange(max(len(pairs) - count, 1))
    # Runs of news keep their neighbours, which make the hardest misalignments.
    sample = (
        pairs[start:][:count] if source == "ntrex" else chance.sample(pairs, min(count, len(pairs)))
    )
    by_length = sorted(sample, key=lambda pair: len(pair[0]))
    for at, pair in enumerate(sample):
        yield Pair(source, languages, pair, "valid")
        for _ in range(int(spoiled + chance.random())):
            if made := spoil(pair, sides, chance):
                yield Pair(source, languages, *made, pair)
        if chance.random() < 0.2:
            other = chance.choice([sample[at - 1], by_length[by_length.index(pair) - 1]])
            if other[0] != pair[0] and other[1] != pair[1]:
                yield Pair(source, languages, (pair[0], other[1]), "misaligned")
        if chance.random() < 0.06:
            changed = tuple(map(Language.harmless, sides, pair))
            yield Pair(source, languages, changed, "valid")
    if source == "tatoeba":
        crossed = list(minimal_pairs(pairs, sides[0]))
        for true, wrong, fault in chance.sample(crossed, min(len(crossed), count // 2)):
            yield Pair(source, languages, true, "valid")
            yield Pair(source, languages, wrong, fault, true)


def clean_and_spoiled(data: Path) -> Iterator[Pair]:
    """Clean pairs in 180 languages and several kinds of text, with edited and crossed ones."""
    for code in ("deu", "fra", "zho"):
        pairs = read_pairs(f"{data}/wmt-news-train/eng-{code}.tsv.gz")
        yield from _with_spoiled("news", ("en", code_of(code)), pairs, 1200, 2)
    for code in ("fr", "ru", "zh", "ne", "lg"):
        pairs = read_pairs(f"en-{code}={data}/tico19/all.en-{code}.tmx.zip")
        yield from _with_spoiled("tico", ("en", code), pairs, 200, 1)
    for path in sorted(data.glob("libreoffice-train/eng-*")):
        languages = "en", code_of(path.name[4:].partition(".")[0])
        yield from _with_spoiled("interface", languages, read_pairs(str(path)), 500, 0.5)
    for path in sorted(data.glob("tatoeba-challenge-train/eng-*")):
        code, pairs = code_of(path.name[4:].partition(".")[0]), read_pairs(str(path))
        # That file's sentences are mostly Slovak.
        if code not in ("sl", UNKNOWN):
            count = min(max(len(pairs) // 12, 100), 500)
            yield from _with_spoiled("tatoeba", ("en", code), pairs, count, 0.6)
    for code in ("bam_Latn", "dzo_Tibt", "fur_Latn", "knc_Latn", "shn_Mymr"):
        pairs = read_pairs(f"{data}/oldi-seed/eng_Latn.txt.gz,{data}/oldi-seed/{code}.txt.gz")
        yield from _with_spoiled("wikipedia", ("en", code_of(code)), pairs, 120, 0.3)
    lines = {code: own[NTREX_SPLIT:] for code, own in ntrex_lines(data).items()}
    directions = [("eng", code) for code in lines if not code.startswith("eng")]
    for codes in (*directions, *(name.split("-", 1) for name in _WITHOUT_ENGLISH)):
        rows = [row for row in zip(*(lines[x] for x in (*codes, "eng")), strict=False) if all(row)]
        pairs, english = [row[:2] for row in rows], [row[2] for row in rows]
        yield from _with_spoiled("ntrex", tuple(map(code_of, codes)), pairs, 80, 1, english)
