"""Students of LaBSE for German and Chinese: their accuracy, their speed, and screening with them.

python benchmarks/student.py DATA CACHE_FOLDER {pairs,plain,speed,memory,screening,auto,planted}

`pairs` makes the student that `speed`, `memory` and `screening` use.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from threshold import Side, bucc, outcome
from timing import hardware, measured, run_command

import labse_jax
from labse_jax.display.tables import plain_table
from labse_jax.evaluation import bucc as bucc_tasks
from labse_jax.evaluation.retrieval import retrieval_accuracy
from labse_jax.formats.lines import read_lines
from labse_jax.formats.source_rows import read_in_place

Rows = Iterator[dict[str, object]]
NEWS = {"de": "wmt-news-train/eng-deu.tsv.gz", "zh": "wmt-news-train/eng-zho.tsv.gz"}
OTHERS = {
    "de": ("libreoffice-train/eng-deu.tsv.gz",),
    "zh": ("libreoffice-train/eng-cmn_Hans.tsv.gz", "manythings-train/eng-cmn.tsv.gz"),
}
FLORES = {"de": "deu_Latn", "zh": "zho_Hans", "en": "eng_Latn"}
# A language of NTREX, how many of its lines have their English, and the other English lines.
PLANTED = (
    ("zho-CN", 400, 13000),
    ("tam", 200, 13000),
    ("tam", 0, 13000),
    ("tam", 1997, 1000),
    ("bak", 200, 13000),
)
_PEER = """import sys, numpy, sentence_transformers as st
lines = open(sys.argv[2], encoding="utf-8").read().split("\\n")
numpy.save(sys.argv[3], st.SentenceTransformer(sys.argv[1]).encode(lines, batch_size=1024))"""


def written(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path


def scores(data: Path, code: str, encode: Callable[[list[str]], np.ndarray]) -> dict[str, object]:
    sides = (
        Side.of(data / f"flores-half/{FLORES[x]}.txt.gz", encode).vectors for x in (code, "en")
    )
    paths, firsts, gold = bucc(data, code)
    mined = outcome(
        *(Side.of(x, encode).take(own) for x, own in zip(paths, firsts, strict=True)), gold
    )
    return {"flores": retrieval_accuracy(*sides)[0], "bucc_f": mined["best"]}


def trained(data: Path, folder: Path, precision: str, **text: list[str]) -> Rows:
    start, bindings = time.perf_counter(), [f"Distilling.teacher_in_int8 = {precision == 'int8'}"]
    model = labse_jax.train(
        "distil.gin", folder, bindings=bindings, skip_bad_rows=True, **text
    ).model
    minutes, encode = (time.perf_counter() - start) / 60, labse_jax.SentenceEncoder(model).encode
    for code in NEWS:
        yield {"language": code, **scores(data, code, encode), "minutes": minutes}


def pairs(data: Path, cache: Path, precision: str) -> Rows:
    specs = [f"en-{code}={data / name}" for code in NEWS for name in (NEWS[code], *OTHERS[code])]
    return trained(data, cache / "pairs", precision, pairs=specs)


def plain(data: Path, cache: Path, precision: str) -> Rows:
    """The English is from other years than the rest, so that no text has its translation."""
    rows = [row.split("\t") for row in read_lines(str(data / NEWS["de"]))]
    english = written(cache / "plain.en", (row[0] for row in rows[: len(rows) // 2]))
    german = written(cache / "plain.de", (row[1] for row in rows[len(rows) // 2 :]))
    specs = [f"en={english}", f"de={german}", f"zh={data / NEWS['zh']}:2"]
    return trained(data, cache / "plain", precision, mono=specs)


def speed(data: Path, cache: Path, precision: str) -> Rows:
    """Whole commands, from file to file. Each line is made distinct by its number."""
    news = [x for row in read_lines(str(data / NEWS["de"])) for x in row.split("\t")]
    student, output = cache / "pairs/model", cache / "speed.npy"
    for name, size in (
        ("teacher", 1500),
        ("student", 150_000),
        ("peer", 150_000),
        ("student", 1_500_000),
    ):
        lines = (f"{news[n * 7 % len(news)]} {n}" for n in range(size))
        path = written(cache / "speed.txt", lines)
        flags = ["--precision", precision] if name == "teacher" else ["--model", student]
        seconds, peak = (
            measured([sys.executable, "-c", _PEER, student, path, output])
            if name == "peer"
            else run_command("embed", path, "--output", output, *flags)
        )
        yield {"model": name, "lines": size, "per_second": round(size / seconds), "peak_gb": peak}
    output.unlink()


def memory(data: Path, cache: Path, precision: str) -> Rows:
    rows = read_lines(str(data / OTHERS["zh"][1]))
    short, output = [row.split("\t")[0] for row in rows], cache / "memory.npy"
    for size in (250_000, 5_000_000):
        path = written(cache / "memory.txt", (f"{short[n % len(short)]} {n}" for n in range(size)))
        peak = run_command("embed", path, "--output", output, "--model", cache / "pairs/model")[1]
        yield {"lines": size, "peak_gb": peak}
    output.unlink()


def auto(data: Path, cache: Path, precision: str) -> Rows:
    """Whole `mine --screen auto` commands on BUCC, making the student included.

    The time in float32 is that of only embedding a fortieth of the lines, times 40.
    """
    teacher, output = labse_jax.SentenceEncoder(precision="float32"), cache / "screened.tsv"
    for code in NEWS:
        paths = bucc(data, code)[0]
        sample = [text for path in paths for text in [*read_in_place(str(path))][::40]]
        teacher.encode(sample[:200])
        start = time.perf_counter()
        teacher.encode(sample)
        float32_seconds = 40 * (time.perf_counter() - start)
        flags = "--screen", "auto", "--ids", "--precision", precision, "--output", output
        seconds, peak = run_command("mine", *paths, *flags)
        true = {tuple(line.split()) for line in read_lines(str(paths[0].with_suffix(".gold")))}
        ids = [line.split("\t")[3:] for line in read_lines(str(output))]
        right = sum(
            any(x in true for x in itertools.product(*(c.split(",") for c in row))) for row in ids
        )
        yield {
            "language": code,
            "f": 200 * right / (len(ids) + len(true)),
            "seconds": seconds,
            "times_as_fast": float32_seconds / seconds,
            "peak_gb": peak,
        }


def planted(data: Path, cache: Path, precision: str) -> Rows:
    """NTREX in one language is mined against some of its English, among BUCC's other sentences."""

    def ntrex(name: str) -> list[str]:
        return list(read_lines(str(min((data / "ntrex").rglob(f"newstest2019-{name}.txt*")))))

    task = next(x for x in bucc_tasks.read(str(data / "bucc2018")) if x.pair == "zh-en")
    paired = {source for source, _ in task.gold}
    chinese = [text for number, text in enumerate(task.sources) if number not in paired]
    english = ntrex("src.eng")
    order = np.random.default_rng(1).permutation(len(english))
    for name, translated, fillers in PLANTED:
        sources = ntrex(f"ref.{name}")
        true = {(sources[line], english[line]) for line in order[:translated]}
        if name == "zho-CN":
            sources += chinese
        targets = [*(english[line] for line in order[:translated]), *task.targets[:fillers]]
        paths = written(cache / "planted.xx", sources), written(cache / "planted.en", targets)
        row: dict[str, object] = {"language": name, "translated": translated}
        for label, screen in (("teacher", None), ("screened", "auto")):
            output = cache / "planted.tsv"
            facts = labse_jax.jobs.mine(
                *paths, screen=screen, full_depth=True, precision=precision, ids=True, output=output
            ).facts
            ids = [line.split("\t")[3:] for line in read_lines(str(output))]
            lines = [[int(cell.split(",")[0]) - 1 for cell in cells] for cells in ids]
            right = sum((sources[a], targets[b]) in true for a, b in lines)
            row[f"{label}_written"] = len(lines)
            row[f"{label}_f"] = 200 * right / max(len(lines) + len(true), 1)
        total = facts["Distinct source sentences"] + facts["Distinct target sentences"]
        yield {**row, "percent_encoded": 100 * facts["Sentences encoded by the teacher"] / total}


def rated_rows(data: Path, language: str) -> list[list[str]]:
    """Reads the cells of ParaCrawl's rated rows for English and one language."""
    path = min((data / "paracrawl-rated").glob(f"en-{language}*"))
    return [line.split("\t") for line in read_lines(str(path))]


def screening(data: Path, cache: Path, precision: str) -> Rows:
    """`filter --screen auto` beside the teacher alone, on 2,000 rated rows of three languages.

    The default share is named, since so few rows would otherwise all go to the teacher.
    """
    teacher = labse_jax.SentenceEncoder(precision=precision)
    for language in ("cs", "hu", "pt"):
        rows = rated_rows(data, language)
        pairs, labels = [row[2:4] for row in rows], np.array([row[7] for row in rows])
        kept = []
        for options in ({}, {"screen": "auto", "screen_share": 0.27}):
            verdicts = labse_jax.judge(pairs, ("en", language), teacher, **options)
            kept.append(np.array([verdict.keep for verdict in verdicts]))
            yield {
                "language": language,
                "screen": options.get("screen", ""),
                "valid_kept": f"{kept[-1][labels == 'V'].mean():.1%}",
                "wrong_kept": f"{kept[-1][np.isin(labels, ['A', 'L'])].mean():.1%}",
                "teachers_verdicts": f"{np.mean(kept[-1] == kept[0]):.1%}",
            }


def screening_speed(data: Path, cache: Path, precision: str) -> Rows:
    """`filter --screen auto` on 100,000 rows: 50 copies of the rated Czech ones, each numbered.

    The time in float32 is that of a loaded model on 500 of them, times 200.
    """
    rows = rated_rows(data, "cs")
    pairs = [(f"{row[2]} {copy}", f"{row[3]} {copy}") for copy in range(50) for row in rows]
    teacher = labse_jax.SentenceEncoder(precision="float32")
    labse_jax.judge(pairs[:100], ("en", "cs"), teacher)
    start = time.perf_counter()
    labse_jax.judge(pairs[: len(rows) : 4], ("en", "cs"), teacher)
    float32_seconds = 200 * (time.perf_counter() - start)
    path = written(cache / "crawl.tsv", map("\t".join, pairs))
    flags = "--screen", "auto", "--precision", precision, "--output", cache / "screened.tsv"
    seconds, peak = run_command("filter", f"en-cs={path}", *flags)
    yield {"seconds": seconds, "times_as_fast": float32_seconds / seconds, "peak_gb": peak}


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (pairs, plain, speed, memory, screening, screening_speed, auto, planted)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--precision", default="auto", help="the teacher's")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    print(hardware())
    print(plain_table(list(parts[args.part](args.data, args.cache, args.precision))))
