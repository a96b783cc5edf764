"""The report of `align`: its counts, and the data of the editor in `templates/pages.js`."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from labse_jax.display.tables import printable
from labse_jax.formats import spacing, tmx
from labse_jax.jobs.alignment.alignment import Alignment
from labse_jax.jobs.alignment.options import AlignOptions
from labse_jax.jobs.alignment.sides import Side
from labse_jax.jobs.bitext.report import ScoreReport
from labse_jax.jobs.pages import with_key
from labse_jax.languages import UNKNOWN, tag_of

# The report marks a group whose confidence is lower.
_DOUBTFUL = 0.8
# So many make a page of about 50 MB.
_MAX_GROUPS = 100_000


def _sentences(side: Side, rows: range) -> Iterator[dict[str, Any]]:
    """Describes sentences so that the page can join them, and name their places, in any grouping.

    `isSpaced` tells whether a space parts one from the sentence before it, and `file` is what
    `--ids` puts before its `line`.
    """
    for row in rows:
        text, line = side.stored.row(row)
        is_spaced = not row or spacing.needs_space(side.stored.row(row - 1)[0], text)
        sentence = {"text": text, "line": line, "isSpaced": is_spaced}
        yield sentence | {"file": side.file_label(row)} if side.is_many else sentence


def _kind(alignment: Alignment, at: int) -> str:
    """Names a group's colour in the page."""
    is_pair = all(alignment.groups.members(at))
    if alignment.is_copy[at]:
        return "copy" if is_pair else "untranslated"
    if not is_pair:
        return "unaligned"
    return "doubtful" if alignment.groups.confidences[at] < _DOUBTFUL else "sure"


def _groups_and_headings(alignment: Alignment) -> tuple[list[dict[str, Any]], list[str]]:
    """Describes each group, with the number of its document's heading."""
    groups, headings = [], dict[str, int]()
    for at in range(min(len(alignment.is_kept), _MAX_GROUPS)):
        heading = printable(" and ".join(alignment.paths(at)))
        members = zip(alignment.sides, alignment.groups.members(at), strict=True)
        groups.append(
            {
                "sides": [list(_sentences(side, rows)) for side, rows in members],
                "document": headings.setdefault(heading, len(headings)),
                "score": f"{alignment.groups.cosines[at]:.6f}",
                "confidence": f"{alignment.groups.confidences[at]:.3f}",
                "kind": _kind(alignment, at),
                "isCopy": bool(alignment.is_copy[at]),
                "isKept": bool(alignment.is_kept[at]),
            }
        )
    return groups, list(headings)


def _editor_data(
    alignment: Alignment, tags: Sequence[str], columns: Sequence[str], options: AlignOptions
) -> dict[str, Any]:
    """Gathers the groups, and all that the page needs to export them as the command writes them."""
    groups, headings = _groups_and_headings(alignment)
    memory = {
        "start": tmx.START,
        "end": tmx.END,
        "forbidden": tmx.WRITER.unfit.pattern,
        "tags": [tag_of(tag) for tag in tags if tag != UNKNOWN],
        "properties": list(map(tmx.property_type, columns)),
    }
    stem = os.path.basename(options.output.partition(",")[0]).partition(".")[0]
    return with_key({"groups": groups}) | {
        "documents": headings,
        "columns": columns,
        "tmx": None if UNKNOWN in tags else memory,
        "writesUnaligned": options.threshold is None and options.min_confidence is None,
        "name": f"{stem.strip('-') or 'alignment'}.reviewed",
    }


def alignment_report(
    alignment: Alignment, tags: Sequence[str], columns: Sequence[str], options: AlignOptions
) -> ScoreReport:
    """Counts the groups by kind, and describes the HTML report.

    Args:
        alignment: The result.
        tags: The two languages, as the user wrote them.
        columns: The names of the output's further columns.
        options: The flags.
    """
    sides, groups, facts = alignment.sides, alignment.groups, dict(alignment.facts)
    sizes, pairs = groups.sizes, np.flatnonzero(groups.is_pair)
    shapes, counts = np.unique(sizes[pairs], axis=0, return_counts=True)
    if unreadable := sum(side.unreadable for side in sides):
        facts["Unreadable files"] = unreadable
    facts |= {
        "Source sentences": len(sides[0]),
        "Target sentences": len(sides[1]),
        **{f"{m}-{n} groups": int(count) for (m, n), count in zip(shapes, counts, strict=True)},
        "Doubtful groups": int((groups.confidences[pairs] < _DOUBTFUL).sum()),
        "Unaligned source sentences": int((sizes[:, 1] == 0).sum()),
        "Unaligned target sentences": int((sizes[:, 0] == 0).sum()),
        "Rows written": int(alignment.is_kept.sum()),
    }
    return ScoreReport(
        f"Alignment of {sides[0].name} and {sides[1].name}",
        facts,
        "cosine",
        groups.cosines[pairs],
        alignment.is_kept[pairs],
        lambda at: alignment.texts(pairs[at]),
        options.threshold,
        "alignment.html",
        {
            "editor": _editor_data(alignment, tags, columns, options),
            "groups": len(sizes),
            "doubtful": _DOUBTFUL,
        },
    )
