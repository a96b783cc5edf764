"""gettext catalogues: `.po` and `.mo`."""

import gettext
import itertools
import re
import struct
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import polib

from labse_jax.errors import UserError
from labse_jax.formats.declared_languages import declared_sides, other_languages
from labse_jax.formats.decoding import decode, known_encoding
from labse_jax.formats.files import extension, read_whole
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import Cells, Decided, RowCopier, Wanted
from labse_jax.languages import language_or_none

MAX_MIB = 256
_CHARSET = re.compile(rb'"Content-Type:[^"]*charset=(?!CHARSET)([\w.:-]+)', re.IGNORECASE)
_BYTE = re.compile(r"\\([0-3]?[0-7]{1,2})|\\x([0-9a-fA-F]{1,2})")
# Past the forms that some languages have for two and for a few.
_MANY = 5


def read(path: str, wanted: Wanted, reading: Reading) -> Iterator[Cells]:
    """Fuzzy, obsolete and untranslated entries are no translations."""
    catalogue = _parse(path, _content(path, reading))
    header = {key.lower(): value for key, value in catalogue.metadata.items()}
    source, target = header.get("x-source-language", ""), header.get("language", "")
    # Templates often leave this behind.
    if not source and language_or_none(target) == "en":
        target = ""
    sides = declared_sides(source, target, wanted.languages)
    if sides is None:
        raise other_languages(path, source, target, wanted.languages)
    tags = tuple((source, target)[side] for side in sides)
    one, many = _plural_forms(path, header.get("plural-forms", ""))
    left_out = Counter[str]()
    for number, entry in enumerate(catalogue):
        if entry.obsolete or "fuzzy" in getattr(entry, "flags", ()):
            left_out["fuzzy or obsolete entries"] += 1
            continue
        forms = [(entry.msgid, entry.msgstr)]
        if entry.msgid_plural:
            plurals = entry.msgstr_plural
            forms = [(entry.msgid, plurals.get(one, ""))] if one != many else []
            forms.append((entry.msgid_plural, plurals.get(many, "")))
        for texts in forms:
            if all(map(str.strip, texts)):
                cells = [texts[side] for side in sides]
                yield Cells(getattr(entry, "linenum", 0), cells, (), tags, number)
            else:
                left_out["untranslated units"] += 1
    reading.leave_out(path, left_out)


def _plural_forms(path: str, declared: str) -> tuple[int, int]:
    rule = re.search(r"\bplural\s*=(?!\s*EXPRESSION)([^;]+)", declared)
    try:
        form = gettext.c2py(rule[1].strip() if rule else "n != 1")
        return form(1), form(_MANY)
    except (ValueError, ArithmeticError) as error:
        raise UserError(f"{path}: its Plural-Forms cannot be read ({error})") from None


def _as_utf8(path: str, content: bytes) -> bytes:
    """From the declared charset, in which octal and hexadecimal escapes spell bytes too."""
    declared = _CHARSET.search(content)
    charset = declared[1].decode() if declared else "utf-8"

    def spelt(found: re.Match[str]) -> str:
        numbers = (
            int(octal, 8) if octal else int(x, 16) for octal, x in _BYTE.findall(found[1] or "")
        )
        return polib.escape(bytes(numbers).decode(charset)) or found[0]

    lines = []
    for number, line in enumerate(content.split(b"\n"), 1):
        try:
            text = line.removeprefix(b"\xef\xbb\xbf").decode(charset)
            lines.append(
                re.sub(rf"\\\\|((?:{_BYTE.pattern})+)", spelt, text) if text[:1] != "#" else text
            )
        except (UnicodeError, LookupError):
            raise UserError(f"{path}, line {number}: not text in its charset, {charset}") from None
    return "\n".join(lines).encode()


def _content(path: str, reading: Reading) -> bytes:
    """The file's bytes. Those of UTF-16, or of `--encoding` if no charset is declared, as UTF-8."""
    content = read_whole(path, MAX_MIB)
    if extension(path) == ".mo" or _CHARSET.search(content):
        return content
    encoding = known_encoding(path, content, reading) or "utf-8"
    content = decode(path, content, encoding).encode()
    return _CHARSET.sub(lambda found: found[0].removesuffix(found[1]) + b"UTF-8", content, count=1)


def _parse(path: str, content: bytes) -> polib.POFile | polib.MOFile:
    compiled = extension(path) == ".mo"
    content = content if compiled else _as_utf8(path, content)
    # Given text rather than a file, polib would also split lines at U+2028.
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "catalogue")
        copy.write_bytes(content)
        try:
            return (
                polib.mofile(str(copy)) if compiled else polib.pofile(str(copy), encoding="utf-8")
            )
        except (OSError, ValueError, struct.error) as error:
            cause = str(error).replace(f"{copy} ", "")
            raise UserError(f"{path}: not a gettext catalogue ({cause})") from None


def _entries(decided: Decided, reading: Reading) -> Iterator[tuple[bytes, str | None]]:
    """The header, and then each entry as it was written, with the reason that rejects it.

    The header's reason is None, and that of a kept or unjudged entry is empty. An entry cannot lose
    one plural form, so it is rejected with any of them, unless that one only repeats another.
    """
    for (path,), decisions in decided:
        reasons: dict[int, str] = {}
        for unit, forms in itertools.groupby(decisions, lambda decision: decision.unit):
            own = [form.reason for form in forms]
            reasons[unit] = next((x for x in own if x not in ("", "duplicate")), min(own))
        content = _content(path, reading).removeprefix(b"\xef\xbb\xbf")
        lines = content.removesuffix(b"\n").split(b"\n")
        starts = [max(entry.linenum - 1, 0) for entry in _parse(path, content)]
        for number, (start, stop) in enumerate(itertools.pairwise([0, *starts, len(lines)]), -1):
            text = b"".join(line + b"\n" for line in lines[start:stop])
            yield text, reasons.get(number, "") if number >= 0 else None


def _copy_kept(decided: Decided, files: Sequence[IO[bytes]], reading: Reading) -> None:
    files[0].writelines(text for text, reason in _entries(decided, reading) if not reason)


def _copy_rejected(decided: Decided, files: Sequence[IO[bytes]], reading: Reading) -> None:
    for text, reason in _entries(decided, reading):
        if reason:
            # The catalogue may be in any charset, and all of those hold ASCII.
            comment = f"# labse-jax: {' '.join(reason.split())}".encode("ascii", "backslashreplace")
            files[0].write(comment + (b"\r\n" if text.endswith(b"\r\n") else b"\n") + text)
        elif reason is None:
            files[0].write(text)


# Each catalogue is its own layout: two would repeat messages, which gettext refuses.
COPIER = RowCopier(lambda path, wanted, reading: path, _copy_kept, _copy_rejected)
