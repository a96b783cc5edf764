"""The `labse-jax` command."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from labse_jax import __version__
from labse_jax.cli import (
    align,
    compare,
    corpus,
    embed,
    evaluate,
    mine,
    options,
    plan,
    score,
    train,
    translate,
    vocab,
)
from labse_jax.errors import Preempted, UserError

_COMMANDS = {
    "train": train,
    "plan": plan,
    "compare": compare,
    "embed": embed,
    "eval": evaluate,
    "mine": mine,
    "score": score,
    "align": align,
    "translate": translate,
    "corpus": corpus,
    "vocab": vocab,
}
_QUIET_LIBRARIES = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "HF_HUB_VERBOSITY": "error",
    # Otherwise Orbax's path library would load TensorFlow to reach a bucket.
    "EPATH_USE_TF": "0",
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "labse-jax", description="Train and use language-agnostic sentence embeddings."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = options.add_action(commands, name, module.__doc__ or "")
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(arguments)
    for name, value in _QUIET_LIBRARIES.items():
        os.environ.setdefault(name, value)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results quote sentences in any script, whatever the terminal can show.
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("labse_jax")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        args.run(args)
    except BrokenPipeError:
        return 141
    except Preempted as stop:
        log.warning("%s", stop)
        return 128 + signal.SIGTERM
    except (UserError, OSError) as error:
        print(f"labse-jax: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("labse-jax: interrupted", file=sys.stderr)
        return 130
    return 0
