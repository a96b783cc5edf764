"""Score sentence pairs, and filter them if asked. The same command again resumes it."""

import argparse

from labse_jax.cli import bitext_options, options
from labse_jax.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pairs", metavar="PAIRS", nargs="+", help="as en-de=pairs.tsv, en-de=a.en,a.de or a.tmx"
    )
    bitext_options.add_job(parser)
    bitext_options.add_margin(parser, "absolute")
    bitext_options.add_copies(parser, "drop when filtering, else keep")
    parser.add_argument(
        "--keep_columns", action="store_true", help="write each row's other columns after the pair"
    )
    filters = parser.add_argument_group("filters; without one, every row is written")
    lowest = filters.add_mutually_exclusive_group()
    lowest.add_argument("--threshold", type=options.number(float), help="the lowest score to keep")
    lowest.add_argument(
        "--rated",
        metavar="PAIRS",
        help="find the threshold from pairs whose last column is good or bad",
    )
    filters.add_argument(
        "--target_precision",
        type=options.number(float, 0.01, 1),
        metavar="SHARE",
        help="with --rated: how many of the kept pairs must be good (default: 0.8)",
    )
    filters.add_argument(
        "--top_fraction",
        type=options.number(float, 0, 1),
        metavar="SHARE",
        help="keep this share of each language pair's rows",
    )
    filters.add_argument(
        "--max_per_language",
        type=options.number(int, 1),
        metavar="N",
        help="keep at most this many rows of each language pair",
    )


def run(args: argparse.Namespace) -> None:
    from labse_jax.mining.selection import Selection
    from labse_jax.text.sources import parse_source
    from labse_jax.workflows.bitext.score import Scoring, score

    require(args.rated or not args.target_precision, "--target_precision needs --rated")
    sources = [parse_source(spec, 2) for spec in args.pairs]
    how = Scoring(
        args.margin,
        Selection(args.threshold, args.top_fraction, args.max_per_language),
        parse_source(args.rated, 2) if args.rated else None,
        args.target_precision or 0.8,
        args.copies,
        args.keep_columns,
    )
    facts = score(sources, how, bitext_options.search(args), bitext_options.request(args))
    bitext_options.print_facts(facts)
