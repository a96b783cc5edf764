"""Sentence boundaries in NTREX's documents, each joined into one paragraph, beside other splitters.

Its lines end sentences, but some hold two, so precision has a ceiling below 1. Lines without a
final mark, such as headlines, end a paragraph. A peer that is not installed is left out.

    python -m benchmarks.splitting --data DATA
"""

import argparse
import contextlib
import itertools
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import regex
import sentencex

from labse_jax.corpus.sentences import split_sentences
from labse_jax.display.tables import plain_table
from labse_jax.formats.lines import read_lines
from labse_jax.formats.punctuation import ends_with_mark
from labse_jax.formats.spacing import joined
from labse_jax.languages import canonical_language

# Gives the sentences of a paragraph in a language.
Splitter = Callable[[str, str], list[str]]
_LAST_WORD = regex.compile(r"(?r)(\w+)\.\s*$")


def installed_peers() -> Iterator[tuple[str, Splitter]]:
    """Yields the name and the function of each other splitter that can be imported."""
    yield "sentencex", lambda text, language: sentencex.segment(language, text)
    with contextlib.suppress(ImportError):
        import icu

        def split_with_icu(text: str, language: str) -> list[str]:
            breaks = icu.BreakIterator.createSentenceInstance(icu.Locale(f"{language}@ss=standard"))
            # ICU's positions count UTF-16 units, so its own string type is sliced.
            utf16 = icu.UnicodeString(text)
            breaks.setText(utf16)
            return [str(utf16[start:stop]) for start, stop in itertools.pairwise([0, *breaks])]

        yield "ICU with CLDR", split_with_icu
    with contextlib.suppress(ImportError):
        import pysbd

        def split_with_pysbd(text: str, language: str) -> list[str]:
            is_known = language in pysbd.languages.LANGUAGE_CODES
            return pysbd.Segmenter(language if is_known else "en").segment(text)

        yield "pySBD", split_with_pysbd


def read_paragraphs(path: Path, language: str) -> list[list[str]]:
    """Groups one language's lines into paragraphs, which end with a document or a headline."""
    document_ids = read_lines(str(path.parents[1] / "DOCUMENT_IDS.tsv"))
    lines = zip(document_ids, map(str.strip, read_lines(str(path))), strict=True)
    paragraphs: list[list[str]] = []
    for _, document in itertools.groupby(lines, key=lambda id_and_line: id_and_line[0]):
        paragraphs.append([])
        for _, line in document:
            paragraphs[-1].append(line)
            if language not in ("th", "lo") and not ends_with_mark(line):
                paragraphs.append([])
    return [paragraph for paragraph in paragraphs if paragraph]


def boundaries(sentences: list[str]) -> dict[int, str]:
    """Maps each inner boundary, counted in non-space characters, to the sentence before it."""
    ends = itertools.accumulate(len("".join(sentence.split())) for sentence in sentences)
    return dict(zip(ends, sentences[:-1], strict=False))


def guess_abbreviations(texts: list[str]) -> set[str]:
    """Finds numbers, single letters, and short words that have a full stop nearly everywhere."""
    text = " ".join(texts)
    counts = Counter(regex.findall(r"\w+", text))
    abbreviations = set()
    for word, dotted in Counter(regex.findall(r"(\w+)\.", text)).items():
        is_usually_dotted = len(word) <= 4 and dotted >= max(2, 0.8 * counts[word])
        if word.isdigit() or len(word) == 1 or is_usually_dotted:
            abbreviations.add(word)
    return abbreviations


def score_splitter(split: Splitter, paragraphs: list[list[str]], language: str) -> dict[str, float]:
    """Joins each paragraph's lines and splits them again, and scores the boundaries and speed."""
    texts = [joined(lines) for lines in paragraphs]
    start = time.perf_counter()
    results = [split(text, language) for text in texts]
    seconds = time.perf_counter() - start

    abbreviations = guess_abbreviations(texts)
    counts: Counter[str] = Counter()
    for lines, sentences in zip(paragraphs, results, strict=True):
        gold = boundaries(lines)
        predicted = boundaries([sentence for sentence in sentences if sentence.strip()])
        counts["gold"] += len(gold)
        counts["predicted"] += len(predicted)
        counts["correct"] += len(gold.keys() & predicted)
        for wrong in predicted.keys() - gold:
            last_word = _LAST_WORD.search(predicted[wrong])
            if last_word and last_word[1] in abbreviations:
                counts["after_abbreviation"] += 1
    return {
        "precision": 100 * counts["correct"] / max(counts["predicted"], 1),
        "recall": 100 * counts["correct"] / counts["gold"],
        "cuts_after_abbreviations": counts["after_abbreviation"],
        "MB_per_second": sum(len(text.encode()) for text in texts) / seconds / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    ntrex = parser.parse_args().data / "ntrex"
    splitters = {"labse-jax": split_sentences, **dict(installed_peers())}
    scores_by_splitter: dict[str, list[dict[str, float]]] = {name: [] for name in splitters}
    rows = []
    for path in sorted(ntrex.glob("NTREX-128/newstest*.txt")):
        language = canonical_language(path.suffixes[-2][1:]).partition("_")[0]
        paragraphs = read_paragraphs(path, language)
        for name, split in splitters.items():
            scores = score_splitter(split, paragraphs, language)
            scores_by_splitter[name].append(scores)
            rows.append({"language": language, "splitter": name, **scores})
    for name, all_scores in scores_by_splitter.items():
        means = {key: statistics.fmean(row[key] for row in all_scores) for key in all_scores[0]}
        rows.append({"language": "mean", "splitter": name, **means})
    print(plain_table(rows))


if __name__ == "__main__":
    main()
