"""The commands and programs that the README and the manual show, in a reader's order."""

import re
import shlex
import textwrap
from typing import NamedTuple

from tests.samples import ROOT

PROGRAMS = ("labse-jax", "launch/local.sh")


class Example(NamedTuple):
    page: str
    language: str
    text: str

    @property
    def arguments(self):
        """Those that reach labse-jax, or None if it is another program."""
        words = shlex.split(self.text, comments=True) if self.language == "sh" else [""]
        if words[0] == "launch/tpu.sh":
            return ["train", "--workdir=gs://bucket/run", *words[words.index("--") + 1 :]]
        return words[1:] if words[0] in PROGRAMS and words[1] != "test" else None


def _commands(block):
    command = ""
    for line in block.replace("\\\n", "").splitlines(keepends=True):
        command += line
        if command.count('"') % 2 == 0:
            if command.strip() and not command.startswith("#"):
                yield command.strip()
            command = ""


def pages():
    linked = re.findall(r"^\| \[.*?\]\((docs/\S+\.md)\)", (ROOT / "README.md").read_text(), re.M)
    return ["README.md", *linked]


def examples():
    found = []
    for page in pages():
        text = (ROOT / page).read_text("utf-8")
        for command in re.findall(r"\| `(labse-jax \w+ .*--output .*?)` \|", text):
            found.append(Example(page, "sh", command))
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
            parts = _commands(textwrap.dedent(block)) if language == "sh" else [block]
            found += [Example(page, language, part) for part in parts]
    return found
