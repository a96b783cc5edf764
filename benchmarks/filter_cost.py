"""`filter`'s time over `score`'s, and its time and memory on millions of rows.

python benchmarks/filter_cost.py DATA STUDENT

The student, which is that of student.py, makes the large runs short and hides no memory.
"""

import argparse
import functools
import tempfile
from pathlib import Path

from student import NEWS, written
from timing import hardware, in_turn, run_command, with_spread

from labse_jax import SentenceEncoder, jobs
from labse_jax.formats.lines import read_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("student")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--student_rows", type=int, nargs="+", default=[20_000, 5_000_000])
    args = parser.parse_args()
    news = list(read_lines(str(args.data / NEWS["de"])))
    rated = read_lines(str(min((args.data / "paracrawl-rated").glob("en-de*"))))
    crawl = ["\t".join(row.split("\t")[2:4]) for row in rated]
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        path, output, model = Path(scratch, "in.tsv"), f"{scratch}/out.tsv", SentenceEncoder()
        for name, rows in (("clean", news), ("crawled", crawl)):
            written(path, rows[: args.rows])
            runs = {
                job.__name__: functools.partial(job, f"en-de={path}", output=output, model=model)
                for job in (jobs.filter, jobs.score)
            }
            seconds = in_turn(runs, 3)
            print(f"{name}, over score's time: {with_spread(seconds['filter'] / seconds['score'])}")
        for size in args.student_rows:
            marked = (news[n % len(news)].replace("\t", f" {n}\t") + f" {n}" for n in range(size))
            flags = "--output", output, "--model", args.student
            time, peak = run_command("filter", f"en-de={written(path, marked)}", *flags, quiet=True)
            print(f"{size:,} rows with the student: {size / time:,.0f} a second, {peak:.2f} GB")


if __name__ == "__main__":
    main()
