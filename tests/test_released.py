"""`released.json` lists exactly the public names.

A new name must be added to it. Taking one out breaks users, and needs a line in the changelog.
"""

import argparse
import inspect
import json

import labse_jax
from labse_jax.cli.main import build_parser
from labse_jax.config.gin_files import SHIPPED
from labse_jax.config.settings import SECTIONS
from labse_jax.corpus.settings import Cleaning
from tests.samples import ROOT

RELEASED = json.loads((ROOT / "tests" / "released.json").read_text())


def _flags_by_command(parser, command=""):
    flags = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, child in action.choices.items():
                yield from _flags_by_command(child, f"{command} {word}".strip())
        elif not isinstance(action, argparse._HelpAction):
            for flag in action.option_strings:
                flags += [flag, *(f"{flag}={choice}" for choice in action.choices or ())]
    if flags:
        yield command, flags


def offered():
    functions = {name: getattr(labse_jax, name) for name in labse_jax.__all__}
    return {
        "commands": dict(_flags_by_command(build_parser())),
        "gin_names": {x.__name__: [*x.__dataclass_fields__] for x in (*SECTIONS, Cleaning)},
        "gin_files": {
            "shipped": sorted(x.relative_to(SHIPPED).as_posix() for x in SHIPPED.rglob("*.gin"))
        },
        "functions": {
            name: [*inspect.signature(function).parameters]
            for name, function in functions.items()
            if inspect.isfunction(function)
        },
    }


def test_the_list_has_every_public_name_and_no_other():
    found = {(kind, own, x) for kind, part in offered().items() for own in part for x in part[own]}
    listed = {
        (kind, own, x) for kind, part in RELEASED.items() for own in part for x in part[own].split()
    }
    assert not listed - found, "these were released, and are gone"
    assert not found - listed, "add these to released.json"


def test_python_names_and_arguments():
    encoder = labse_jax.SentenceEncoder
    inspect.signature(encoder.load).bind(model="m", precision="auto", prompt=None)
    inspect.signature(encoder.load).bind("m", "auto")
    for method in (encoder.encode, encoder.split):
        inspect.signature(method).bind(None, sentences=[], progress=False)
    inspect.signature(encoder.similarity).bind(None, first=[], second=[])
    inspect.signature(encoder.save).bind(None, folder="f")
    assert {"dimension", "has_meaning_head"} <= {*dir(encoder)}
    assert issubclass(labse_jax.UserError, Exception)
