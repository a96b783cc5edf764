"""The `labse-jax` command."""

import argparse
import io
import json
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from labse_jax import __version__, storage
from labse_jax.display.progress import reporting
from labse_jax.errors import Preempted, UserError
from labse_jax.jobs.commands import COMMANDS
from labse_jax.jobs.flags import add_flags, from_flags

_OUTPUTS = ("output", "report", "rejected", "scores")
_FAMILIES = {
    "corpus": "Build text or pairs from crawls and dumps; select, split or measure a corpus.",
    "vocab": "Learn a vocabulary, or measure, trim or extend a model's.",
}


def _add_command(commands: Any, name: str, description: str | None) -> Any:
    """Adds a subcommand's parser."""
    # No abbreviations: a flag added later would make them ambiguous and break scripts.
    return commands.add_parser(name, help=description, description=description, allow_abbrev=False)


def build_parser() -> argparse.ArgumentParser:
    """Builds the parser of all commands from their registry."""
    parser = argparse.ArgumentParser(
        "labse-jax", description="Train and use language-agnostic sentence embeddings."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    families = {"": parser.add_subparsers(required=True, metavar="COMMAND")}
    for words, entry in COMMANDS.items():
        family, _, name = words.rpartition(" ")
        if family not in families:
            head = _add_command(families[""], family, _FAMILIES[family])
            families[family] = head.add_subparsers(required=True, dest="action")
        command = _add_command(families[family], name, entry.options.__doc__)
        add_flags(command, entry.options)
        command.set_defaults(command=entry)
        if hasattr(entry.result, "as_json"):
            command.add_argument("--json", action="store_true", help="print JSON instead of tables")
    return parser


def _writes_standard_output(options: Any) -> bool:
    """Tells whether a file goes to standard output, where the counts must then not go."""
    named = (getattr(options, name, None) or "" for name in _OUTPUTS)
    return any(path in (storage.STANDARD, "/dev/stdout") for x in named for path in x.split(","))


def _run(args: argparse.Namespace) -> None:
    """Runs the parsed command, and prints its result."""
    options = from_flags(args)
    options.claim_process()
    with reporting():
        result = args.command.run(options)
    text = json.dumps(result.as_json(), indent=2) if vars(args).get("json") else str(result)
    if text:
        print(text, file=sys.stderr if _writes_standard_output(options) else sys.stdout)
    if failure := getattr(result, "failure", None):
        raise UserError(failure)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status. A user's mistake prints one line."""
    args = build_parser().parse_args(arguments)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results quote sentences in any script, whatever the terminal can show.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(args)
    except BrokenPipeError:
        # Python would complain again when it flushes at exit.
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
        return 141
    except Preempted as stop:
        print(stop, file=sys.stderr)
        return 128 + signal.SIGTERM
    except (UserError, OSError) as error:
        print(f"labse-jax: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("labse-jax: interrupted", file=sys.stderr)
        return 130
    return 0
