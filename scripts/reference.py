"""Writes docs/reference.md from the signatures, docstrings and flags in the source.

python scripts/reference.py
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import labse_jax
from labse_jax import api
from labse_jax.jobs.bitext.options import WrittenPairs
from labse_jax.jobs.commands import COMMANDS
from labse_jax.jobs.flags import Option, options_of

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
FUNCTIONS = ("score", "judge", "mine", "align", "search", "train", "evaluate")
RESULTS = (api.Verdict, api.Match, api.FlaggedMatch, api.Link, WrittenPairs)
INTRODUCTION = """# Reference

`scripts/reference.py` writes this page from the source. [Python](python.md) is the introduction."""


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def example(code: str) -> str:
    return f"```python\nimport labse_jax\n\n{code}\n```"


def docstring_as_markdown(documented: Any) -> Iterator[str]:
    """Turns a Google-style docstring's lists into tables, and its example into a code block."""
    description, *sections = re.split(
        r"^(\w+):\n", inspect.cleandoc(documented.__doc__ or ""), flags=re.M
    )
    yield description.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(body).strip()
        if title == "Example":
            yield example(body.removeprefix("import labse_jax").strip())
        elif title in ("Args", "Attributes"):
            rows = ["| Name | Meaning |", "|---|---|"]
            for entry in re.split(r"\n(?=\S)", body):
                names, _, meaning = entry.partition(":")
                rows.append(f"| `{'`, `'.join(names.split(', '))}` | {cell(meaning)} |")
            yield "\n".join(rows)
        else:
            yield f"{title}: {' '.join(body.split())}"


def signature(name: str, function: Callable[..., Any]) -> str:
    """Spells a call with its defaults. The types are left to editors, which show them."""
    parameters = inspect.signature(function).parameters.values()
    plain = [x.replace(annotation=x.empty) for x in parameters if x.name != "self"]
    text = textwrap.fill(f"{name}{inspect.Signature(plain)}", 100, subsequent_indent="    ")
    return f"```text\n{text}\n```"


def encoder_class() -> Iterator[str]:
    encoder = labse_jax.SentenceEncoder
    yield "## `SentenceEncoder`"
    yield from docstring_as_markdown(encoder)
    yield signature("SentenceEncoder", encoder.__init__)
    yield from docstring_as_markdown(encoder.__init__)
    for name, member in vars(encoder).items():
        if not name.startswith("_"):
            yield f"### `SentenceEncoder.{name}`"
            if not isinstance(member, property):
                yield signature(name, getattr(encoder, name))
            yield from docstring_as_markdown(getattr(encoder, name))


def flag_row(option: Option) -> str:
    name = f"--{option.name}"
    if option.is_positional:
        name = option.flag.metavar or option.name.upper()
    default = "required" if option.is_required else ""
    if not option.is_required and option.default not in (None, (), "", False):
        default = f"`{option.default}`"
    choices = f" ({', '.join(option.choices)})" if 1 < len(option.choices) < 7 else ""
    return f"| `{name}` | {default} | {cell(option.flag.help)}{choices} |"


def commands() -> Iterator[str]:
    yield "## Commands"
    yield "Each is also a function of `labse_jax.jobs`, with its flags as keywords."
    for words, command in COMMANDS.items():
        yield f"### `labse-jax {words}`"
        yield str(command.options.__doc__)
        rows = [flag_row(option) for option in options_of(command.options) if option.flag.help]
        yield "\n".join(["| Argument | Default | Meaning |", "|---|---|---|", *rows])
        yield example(command.example)


def render() -> str:
    parts = [INTRODUCTION, "## Functions"]
    for name in FUNCTIONS:
        function = getattr(labse_jax, name)
        parts += [f"### `{name}`", signature(name, function), *docstring_as_markdown(function)]
    parts += [*encoder_class(), "## Results"]
    for result in RESULTS:
        parts += [f"### `{result.__name__}`", *docstring_as_markdown(result)]
    return "\n\n".join(filter(None, [*parts, *commands()])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
