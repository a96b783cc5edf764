"""One declaration of a job's options gives its Python function and its command's flags."""

import argparse
import dataclasses
import math
import numbers
import os
import shlex
import types
import typing
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from labse_jax.errors import UserError

Result = TypeVar("Result", covariant=True)
_NUMBERS = {int: numbers.Integral, float: numbers.Real}


@dataclass(frozen=True)
class Flag:
    """Describes an option, beside its type in `Annotated`.

    Attributes:
        help: For `--help`. An option without any is a Python keyword only.
        metavar: What `--help` calls its value.
        low: The least that a number may be.
        high: The most.
    """

    help: str = ""
    metavar: str | None = None
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True, kw_only=True)
class Options(Generic[Result]):
    """The base of each command's options, which are checked when they are constructed.

    A field's type makes its flag: a `Literal` gives choices, a `Sequence` is repeatable, and a
    field that is not keyword-only is positional. `Result` is what the command returns, and prints.
    """

    progress: typing.Annotated[bool, Flag()] = False

    def __post_init__(self) -> None:
        """Checks and normalises each value, and then their combination."""
        for option in options_of(type(self)):
            try:
                object.__setattr__(self, option.name, option.checked(getattr(self, option.name)))
            except UserError as error:
                raise UserError(f"{option.name} {error}") from None
        self.check()

    def check(self) -> None:
        """Refuses options that do not go together."""

    def claim_process(self) -> None:
        """Changes settings of the whole process, which a command may do and a library may not."""


class Option:
    """One field of `Options`: checks its values, and adds it to a parser as a flag."""

    def __init__(self, field: dataclasses.Field[Any]) -> None:
        self.name, self.default, self.is_positional = field.name, field.default, not field.kw_only
        self.annotation, self.flag = typing.get_args(field.type)
        is_union = typing.get_origin(self.annotation) in (typing.Union, types.UnionType)
        self._kinds = typing.get_args(self.annotation) if is_union else (self.annotation,)
        self._is_repeatable = typing.get_origin(self._kinds[0]) is Sequence
        if self._is_repeatable:
            self._kinds = *typing.get_args(self._kinds[0]), *self._kinds[1:]
        self._number = next((kind for kind in _NUMBERS if kind in self._kinds), None)
        literals = (kind for kind in self._kinds if typing.get_origin(kind) is Literal)
        self.choices = [choice for kind in literals for choice in typing.get_args(kind)]

    @property
    def is_required(self) -> bool:
        """Whether the option has no default."""
        return self.default is dataclasses.MISSING

    def checked(self, value: Any) -> Any:
        """Validates a value. Paths become strings, and a repeatable option's values a tuple."""
        if value is None and types.NoneType in self._kinds:
            return None
        if not self._is_repeatable:
            return self._check_one(value)
        is_several = isinstance(value, Iterable) and not isinstance(value, str)
        values = tuple(map(self._check_one, value if is_several else [value]))
        if self.is_required and not values:
            raise UserError("needs at least one value")
        return values

    def _check_one(self, value: Any) -> Any:
        """Validates and converts a single value, by the first of the option's types that fits."""
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if self._number and isinstance(value, _NUMBERS[self._number]):
            number = self._number(value)
            # Written so that "nan" fails too.
            if not self.flag.low <= number <= self.flag.high:
                raise UserError(
                    f"must be from {self.flag.low:g} to {self.flag.high:g}, not {value}"
                )
            return number
        if bool in self._kinds and value in (True, False):
            return bool(value)
        if isinstance(value, str) and (str in self._kinds or value in self.choices):
            # A shell leaves the tilde in --output=~/out.tsv.
            return os.path.expanduser(value) if value.startswith("~/") else value
        if any(type(value).__name__ == getattr(k, "__forward_arg__", None) for k in self._kinds):
            return value
        words = {int: "a whole number", float: "a number", bool: "True or False"}
        allowed = [*self.choices, *(words[kind] for kind in words if kind in self._kinds)]
        raise UserError(f"must be {' or '.join(allowed) or 'a string'}, not {value!r:.60}")

    def _parse(self, text: str) -> Any:
        """Converts a word of the command line, for argparse."""
        try:
            value = self._number(text) if self._number else text
        except ValueError:
            value = text
        try:
            return self._check_one(value)
        except UserError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        """Adds the option to a parser: a switch, a positional argument or a flag with a value."""
        text = self.flag.help
        if not self.is_required and self.default and self.default is not True:
            text += f" (default: {self.default})"
        keywords: dict[str, Any] = {"help": text.replace("%", "%%")}
        if bool in self._kinds:
            parser.add_argument(f"--{self.name}", action="store_true", **keywords)
            return
        keywords |= {"type": self._parse, "metavar": self.flag.metavar}
        if self.choices and not self._number:
            keywords |= {"type": str, "choices": self.choices}
        if self.is_positional:
            parser.add_argument(self.name, nargs="+" if self._is_repeatable else None, **keywords)
            return
        if self._is_repeatable:
            keywords |= {"action": "append", "default": []}
        elif not self.is_required:
            keywords["default"] = self.default
        parser.add_argument(f"--{self.name}", required=self.is_required, **keywords)


def options_of(job: type) -> list[Option]:
    """Lists the fields of a class of options: positional ones, required ones, and the rest."""
    found = map(Option, dataclasses.fields(job))
    return sorted(found, key=lambda x: (not x.is_positional, not x.is_required, not x.flag.help))


def add_flags(parser: argparse.ArgumentParser, job: type[Options[Any]]) -> None:
    """Adds a flag to the parser for each option that has a help text."""
    for option in options_of(job):
        if option.flag.help:
            option.add_to(parser)
    parser.set_defaults(job=job)


def command_line(command: str, options: Options[Any], without: Collection[str] = ()) -> str:
    """Spells out the shell command that has these options, other than the flags `without`."""
    words = ["labse-jax", *command.split()]
    for option in options_of(type(options)):
        value = getattr(options, option.name)
        if not option.flag.help or option.name in without or value == option.default:
            continue
        for one in value if isinstance(value, tuple) else [value]:
            if option.is_positional:
                words.append(one)
            else:
                words.append(f"--{option.name}" if one is True else f"--{option.name}={one}")
    return shlex.join(words)


def from_flags(args: argparse.Namespace) -> Any:
    """Builds the options from a command line that was parsed with `add_flags`."""
    return args.job(**{x.name: vars(args)[x.name] for x in options_of(args.job) if x.flag.help})
