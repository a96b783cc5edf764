"""Documents as people write them: files in, their running text out.

Each format's module has `read(content, left_out)`. It takes the file's bytes, yields a `Unit` for
each paragraph, counts in `left_out` whatever it passes over, and raises `ValueError` with the
cause if the file cannot be read.
"""

import importlib
from dataclasses import dataclass

from labse_jax.errors import UserError
from labse_jax.formats.decoding import decode, known_encoding
from labse_jax.formats.documents.units import Unit
from labse_jax.formats.files import read_whole
from labse_jax.formats.reading import Reading


@dataclass(frozen=True)
class DocumentReader:
    """Reads one format. Its module is imported late, because it needs an optional extra.

    Attributes:
        module: The module's name in this package.
        limit_mib: The largest file. Pictures make up most of a large one.
        is_text: Whether a byte-order mark or `--encoding` applies. If one does, the module is
            given UTF-8 with a byte-order mark, which outranks a charset that the file declares.
    """

    module: str
    limit_mib: int
    is_text: bool = False

    def __call__(self, path: str, reading: Reading) -> list[Unit]:
        """Returns the whole document, or raises a `UserError` that names the file and the cause."""
        try:
            reader = importlib.import_module(f"{__name__}.{self.module}")
        except ModuleNotFoundError:
            raise UserError(
                f"{path}: reading it needs libraries that come with labse-jax's [documents] extra"
            ) from None
        content = read_whole(path, self.limit_mib)
        if self.is_text and (encoding := known_encoding(path, content, reading)):
            content = decode(path, content, encoding).encode("utf-8-sig")
        try:
            units = [unit for unit in reader.read(content, reading.left_out) if unit.text]
        except ValueError as error:
            if self.is_text and isinstance(error, UnicodeDecodeError):
                decode(path, content, "utf-8")  # Names the line.
            raise UserError(f"{path}: {error}") from None
        legible = [unit for unit in units if any(map(str.isalnum, unit.text))]
        reading.left_out["paragraphs without a letter or digit"] += len(units) - len(legible)
        return legible
