"""The time and memory of `corpus harvest` on one site of more and more pages.

python benchmarks/harvest_scaling.py DATA STUDENT [PAGES ...]

Each page has three sentences of WMT's news. The student makes the runs short, and hides no cost.
"""

import argparse
import html
import random
import tempfile
from pathlib import Path

from timing import hardware, run_command

from labse_jax.formats.lines import read_lines


def write_site(folder: Path, news: list[list[str]], pages: int) -> None:
    """Writes half the pages in each language, of which a fifth have no translation."""
    generator = random.Random(0)
    for number in range(round(0.6 * pages)):
        rows = generator.sample(news, 3)
        for side in (0, 1):
            if number % 6 != side:
                text = "".join(f"<p>{html.escape(row[side])}</p>" for row in rows)
                name = f"{generator.getrandbits(64)}_{number}.html"
                (folder / name).write_text(f"<!DOCTYPE html><meta charset=utf-8>{text}", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("student")
    parser.add_argument("pages", type=int, nargs="*", default=[5_000, 50_000])
    args = parser.parse_args()
    news = [x.split("\t") for x in read_lines(f"{args.data}/wmt-news-train/eng-deu.tsv.gz")]
    print(hardware())
    for pages in args.pages:
        with tempfile.TemporaryDirectory() as site, tempfile.TemporaryDirectory() as output:
            write_site(Path(site), news, pages)
            flags = "--languages=en,de", f"--model={args.student}", f"--output={output}/pairs"
            seconds, peak = run_command("corpus", "harvest", site, *flags)
            print(f"{pages:,} pages: {seconds:.0f} s, {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
