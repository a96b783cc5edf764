"""`filter`'s time over `score`'s, and its time and memory on millions of rows.

python benchmarks/filter_cost.py DATA STUDENT

The student, such as that of student.py, makes the large runs short and hides no memory.
"""

import argparse
import functools
import tempfile
from pathlib import Path

from student import NEWS, rated_rows, written
from timing import hardware, in_turn, run_command, with_spread

from labse_jax import SentenceEncoder, jobs
from labse_jax.formats.lines import read_lines


def beside_score(data: Path, scratch: Path, size: int) -> None:
    """Prints the time of `filter` over that of `score`, with LaBSE, on news and on a crawl."""
    news = list(read_lines(str(data / NEWS["de"])))
    crawl = ["\t".join(row[2:4]) for row in rated_rows(data, "de")]
    output, model = scratch / "out.tsv", SentenceEncoder()
    for name, rows in (("clean", news), ("crawled", crawl)):
        path = written(scratch / "in.tsv", rows[:size])
        runs = {
            job.__name__: functools.partial(job, f"en-de={path}", output=output, model=model)
            for job in (jobs.filter, jobs.score)
        }
        seconds = in_turn(runs, 3)
        print(f"{name}, over score's time: {with_spread(seconds['filter'] / seconds['score'])}")


def with_student(pairs: Path, scratch: Path, student: str, size: int) -> None:
    """Prints the speed and memory of `filter` on repeated pairs, each made distinct by a number."""
    rows = list(read_lines(str(pairs)))
    marked = (rows[n % len(rows)].replace("\t", f" {n}\t") + f" {n}" for n in range(size))
    path = written(scratch / "in.tsv", marked)
    flags = "--output", scratch / "out.tsv", "--model", student
    seconds, peak = run_command("filter", f"en-de={path}", *flags, quiet=True)
    print(f"{size:,} rows of {pairs.parent.name}: {size / seconds:,.0f} a second, {peak:.2f} GB")


def main() -> None:
    """Runs both measurements."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("student")
    parser.add_argument("--rows", type=int, default=200, help="for LaBSE; 0 skips it")
    parser.add_argument("--student_rows", type=int, nargs="+", default=[20_000, 5_000_000])
    parser.add_argument("--student_pairs", default=NEWS["de"], help="English and German, in DATA")
    args = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        if args.rows:
            beside_score(args.data, Path(scratch), args.rows)
        for size in args.student_rows:
            with_student(args.data / args.student_pairs, Path(scratch), args.student, size)


if __name__ == "__main__":
    main()
