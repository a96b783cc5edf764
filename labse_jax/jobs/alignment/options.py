"""What `align` takes."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from labse_jax.bitext.defaults import LONGEST_GROUP
from labse_jax.jobs.bitext.options import (
    COPIES_HELP,
    Copies,
    FullDepth,
    OutputOptions,
    WorkOptions,
    WrittenPairs,
)
from labse_jax.jobs.flags import Flag, Options

_SIDE = "text, HTML, Markdown, DOCX, ODT, EPUB, PDF, subtitles or a folder, as de=book.pdf"


@dataclass(frozen=True, kw_only=True)
class AlignSettings(WorkOptions, Options[WrittenPairs]):
    """Which groups are found, in files or in memory."""

    ALLOWS_INT8 = True

    threshold: Annotated[
        float | None,
        Flag("write only groups with at least this cosine, and no unaligned sentences"),
    ] = None
    min_confidence: Annotated[
        float | None, Flag("write only groups that are at least this likely to be right", "P", 0, 1)
    ] = None
    max_group: Annotated[
        int, Flag("the most sentences on one side of a group", "N", 1, LONGEST_GROUP)
    ] = LONGEST_GROUP
    copies: Annotated[
        Copies | None, Flag(f"{COPIES_HELP} (default: untranslated prose stays unaligned)")
    ] = None
    split: Annotated[bool, Flag("plain lines are paragraphs: split them into sentences")] = False
    unwrap: Annotated[bool, Flag("first join the lines between blank ones")] = False
    full_depth: FullDepth = False


@dataclass(frozen=True)
class AlignOptions(AlignSettings, OutputOptions):
    """Align the sentences of a document and its translation, or of two folders of them."""

    source: Annotated[str, Flag(_SIDE, "SOURCE")]
    target: Annotated[str, Flag(_SIDE, "TARGET")]
    _: KW_ONLY
    ids: Annotated[bool, Flag("add each side's line numbers as two columns")] = False
    confidence: Annotated[bool, Flag("add each group's confidence as a column")] = False
