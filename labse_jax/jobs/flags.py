"""One declaration of a job's options gives its Python function and its command's flags."""

import argparse
import dataclasses
import math
import numbers
import os
import types
import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from labse_jax.errors import UserError

Result = TypeVar("Result", covariant=True)
_NUMBERS = {int: numbers.Integral, float: numbers.Real}


@dataclass(frozen=True)
class Flag:
    """Goes with a field's type, in `Annotated`. Without `help` there is only the keyword."""

    help: str = ""
    metavar: str | None = None
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True, kw_only=True)
class Options(Generic[Result]):
    """A `Literal` gives choices, a `Sequence` is repeatable, and a field that is not keyword-only
    is positional. A result prints as its command prints it."""

    progress: typing.Annotated[bool, Flag()] = False

    def __post_init__(self) -> None:
        for option in options_of(type(self)):
            try:
                object.__setattr__(self, option.name, option.checked(getattr(self, option.name)))
            except UserError as error:
                raise UserError(f"{option.name} {error}") from None
        self.check()

    def check(self) -> None:
        """Refuses options that do not go together."""

    def claim_process(self) -> None:
        """Settings of the whole process, which a command may change and a library may not."""


class Option:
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
        self._choices = [choice for kind in literals for choice in typing.get_args(kind)]

    @property
    def is_required(self) -> bool:
        return self.default is dataclasses.MISSING

    def checked(self, value: Any) -> Any:
        """Paths become strings, and one value where several may stand becomes a tuple."""
        if value is None and types.NoneType in self._kinds:
            return None
        if not self._is_repeatable:
            return self._one(value)
        is_several = isinstance(value, Iterable) and not isinstance(value, str)
        values = tuple(map(self._one, value if is_several else [value]))
        if self.is_required and not values:
            raise UserError("needs at least one value")
        return values

    def _one(self, value: Any) -> Any:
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
        if isinstance(value, str) and (str in self._kinds or value in self._choices):
            # A shell leaves the tilde in --output=~/out.tsv.
            return os.path.expanduser(value) if value.startswith("~/") else value
        if any(type(value).__name__ == getattr(k, "__forward_arg__", None) for k in self._kinds):
            return value
        words = {int: "a whole number", float: "a number", bool: "True or False"}
        allowed = [*self._choices, *(words[kind] for kind in words if kind in self._kinds)]
        raise UserError(f"must be {' or '.join(allowed) or 'a string'}, not {value!r:.60}")

    def _parsed(self, text: str) -> Any:
        try:
            value = self._number(text) if self._number else text
        except ValueError:
            value = text
        try:
            return self._one(value)
        except UserError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    def add_to(self, parser: argparse.ArgumentParser) -> None:
        shows_default = not self.is_required and self.default and self.default is not True
        text = self.flag.help + f" (default: {self.default})" * bool(shows_default)
        how: dict[str, Any] = {"help": text.replace("%", "%%")}
        if bool in self._kinds:
            parser.add_argument(f"--{self.name}", action="store_true", **how)
            return
        how |= {"type": self._parsed, "metavar": self.flag.metavar}
        if self._choices and not self._number:
            how |= {"type": str, "choices": self._choices}
        if self.is_positional:
            parser.add_argument(self.name, nargs="+" if self._is_repeatable else None, **how)
            return
        default = None if self.is_required else self.default
        how |= {"action": "append", "default": []} if self._is_repeatable else {"default": default}
        parser.add_argument(f"--{self.name}", required=self.is_required, **how)


def options_of(job: type) -> list[Option]:
    found = map(Option, dataclasses.fields(job))
    return sorted(found, key=lambda x: (not x.is_positional, not x.is_required, not x.flag.help))


def add_flags(parser: argparse.ArgumentParser, job: type[Options[Any]]) -> None:
    for option in options_of(job):
        if option.flag.help:
            option.add_to(parser)
    parser.set_defaults(job=job)


def from_flags(args: argparse.Namespace) -> Any:
    return args.job(**{x.name: vars(args)[x.name] for x in options_of(args.job) if x.flag.help})
