"""How one command reads its files, and what it has left out of them."""

import fnmatch
import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from labse_jax.errors import UserError
from labse_jax.formats.files import extension

SKIP_HINT = " (--skip_bad_rows skips and counts such rows)"
_LOGGED_SKIPS = 5

log = logging.getLogger(__name__)


def place_of(path: str, line: int) -> str:
    """Names a row for a message, as in `pairs.tsv, line 7`."""
    has_lines = extension(path) not in (".parquet", ".json", ".arb")
    return f"{path}, {'line' if has_lines else 'row'} {line}"


@dataclass
class Reading:
    """The options that every reader takes, and the counts that it keeps.

    Attributes:
        skip_bad_rows: Whether a row that cannot be used is counted and skipped, or is an error.
        encodings: The values of `--encoding`: each is `NAME`, or `PATTERN=NAME` for some files.
        hint: Added to the error about a bad row, if the command has a flag to skip it.
        is_quiet: Logs nothing, as when a file is read for the second time.
        skipped: The number of bad rows so far.
        left_out: What readers passed over on purpose, by kind, such as "code blocks".
    """

    skip_bad_rows: bool = False
    encodings: Sequence[str] = ()
    hint: str = ""
    is_quiet: bool = False
    skipped: int = 0
    left_out: Counter[str] = field(default_factory=Counter)

    def again(self) -> "Reading":
        """For a further pass over files whose faults have been reported already."""
        return Reading(skip_bad_rows=True, encodings=self.encodings, is_quiet=True)

    def encoding_of(self, path: str) -> str | None:
        """The encoding that the user named for this file. A pattern outranks a plain name."""
        general = None
        for value in self.encodings:
            pattern, _, name = value.rpartition("=")
            if not pattern:
                general = name
            elif any(fnmatch.fnmatch(x, pattern) for x in (path, os.path.basename(path))):
                return name
        return general

    def bad_row(self, path: str, line: int, cause: str, text: str = "") -> None:
        """Raises `UserError`, or counts the row if such rows are skipped. `text` is the row."""
        if not self.skip_bad_rows:
            raise UserError(f"{place_of(path, line)}: {cause}{self.hint}")
        self.skipped += 1
        if self.skipped <= _LOGGED_SKIPS and not self.is_quiet:
            log.warning("Skipped %s: %s", place_of(path, line), cause)

    def leave_out(self, path: str, counts: Counter[str]) -> None:
        """Records the units of a file that hold no pair, such as untranslated ones."""
        self.left_out.update(counts)
        if not self.is_quiet:
            for kind, count in counts.items():
                log.warning("%s: left out %s: %s", path, kind, f"{count:,}")

    def facts(self) -> dict[str, int]:
        """The counts, under the labels that a command's result gives them."""
        counts = {f"Left out: {kind}": count for kind, count in self.left_out.most_common()}
        return {label: n for label, n in {"Bad rows skipped": self.skipped, **counts}.items() if n}
