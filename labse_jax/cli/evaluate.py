"""Score a model on one of the paper's benchmarks."""

import argparse
import dataclasses
import functools
import importlib
import json

from labse_jax.cli import options
from labse_jax.text.tables import plain_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("benchmark", choices=("tatoeba", "bucc", "un", "sts"))
    parser.add_argument("--data", required=True, help="the folder with the publisher's files")
    # Rounding flips a near tie now and then, and a score should not depend on the hardware.
    options.add_encoder(parser, precision="float32")
    parser.add_argument(
        "--languages",
        default="",
        help="only these, as de,fr; Tatoeba also takes the groups 14, 36, 82 and zero-shot",
    )
    options.add_json(parser)
    parser.add_argument("--plot", metavar="FILE", help="also draw the result: .png, .svg or .pdf")


def run(args: argparse.Namespace) -> None:
    from labse_jax import SentenceEncoder
    from labse_jax.evaluation import figures

    if args.plot:
        figures.picture_format(args.plot)
    benchmark = importlib.import_module(f"labse_jax.evaluation.{args.benchmark}")
    data = benchmark.read(args.data, args.languages.replace(",", " ").split())
    encoder = SentenceEncoder.load(args.model, args.precision, prompt=args.prompt)
    report = benchmark.evaluate(data, functools.partial(encoder.encode, progress=True))
    if args.json:
        print(json.dumps({"model": args.model, **dataclasses.asdict(report)}, indent=2))
    else:
        print(report.title)
        for name, rows in report.tables.items():
            print(f"\n{name.capitalize()}\n{plain_table(rows)}")
        print("", *report.notes, sep="\n")
    if args.plot:
        figures.draw_report(report, args.plot)
