"""Groups lines into paragraphs, across columns and pages.

The order of drawing is taken as the reading order. Lines that stand under each other at the
usual distance form a block, a block is cut where a line stops short, and a paragraph that the
end of a column cut off is joined to its continuation.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from labse_jax.formats.documents.flow import surely_runs_on
from labse_jax.formats.documents.pdf.lines import has_other_script
from labse_jax.formats.documents.pdf.lists import may_end_paragraph
from labse_jax.formats.documents.pdf.records import Line

# The dots that lead to a page number in a table of contents.
LEADER = re.compile(r"(?<![. ]) ?(?:[.·…] ?){4,}+\s*(?:\d+|[ivx]+)\Z|(?<![. ]) ?(?:[.·…] ?){8,}+\Z")
_BROKEN_WORD = re.compile(r"\S[-‐\xad]\Z")
# The least that a line can take: a word, or one character of a script without spaces.
_FIRST_WORD = re.compile(r"[\u0e00-\u109f\u1780-\u17ff]{1,10}|[^\s\u3000-\u9fff]*.?")

# In ems: the narrowest column of running text. Newspapers have about 15.
_COLUMN_WIDTH = 12
# In ems: the indent of a first line, or of lines beside a drop cap.
_MAX_INDENT = 3.5
# In ems: the step between baselines where a document shows none, and the largest that it may show.
_DEFAULT_STEP, _MAX_STEP = 1.2, 3.0
# In ems: how much a step may exceed the usual one, as it does at a superscript or a fallback
# font. More is allowed where the words show that the sentence goes on.
_STEP_SLACK, _STEP_SLACK_IN_A_SENTENCE = 0.25, 0.6
# How much of the column a line and the next word must fill for the paragraph to go on: after the
# end of a sentence, where the words say nothing, and where they show that the sentence goes on.
_FULL_AFTER_SENTENCE, _FULL, _FULL_IN_A_SENTENCE = 0.9, 0.75, 0.5
# The most columns whose lines may be drawn in turn.
_MAX_COLUMNS = 4


class _Part(NamedTuple):
    """A paragraph within one block. `is_full` if its last line fills the column."""

    lines: list[Line]
    is_full: bool


def paragraphs(lines: Sequence[Line], body_size: float) -> list[list[Line]]:
    _forget_tags_of_single_lines(lines)
    blocks = list(_with_short_entries_apart(_with_columns_untangled(_blocks(lines))))
    return _joined_across_breaks((part for x in blocks for part in _parts(x)), body_size)


def _forget_tags_of_single_lines(lines: Sequence[Line]) -> None:
    """Some programs tag each line as a paragraph. Their tags say nothing."""
    votes = Counter(
        _share_a_tag(upper, lower)
        for upper, lower in itertools.pairwise(lines)
        if _is_wide(upper) and _step(upper, lower) and not may_end_paragraph(upper)
        if surely_runs_on(upper.text, lower.text)
    )
    if votes[False] > max(3, votes[True]):
        for line in lines:
            line.tag = line.tag._replace(block=None)


def _share_a_tag(one: Line, other: Line) -> bool | None:
    """Whether two lines are tagged as one block, or None if either is untagged."""
    if one.tag.block is None or other.tag.block is None:
        return None
    return one.tag.block == other.tag.block


def _is_wide(line: Line) -> bool:
    return line.width > _COLUMN_WIDTH * line.size


def _is_same_size(one: Line, other: Line) -> bool:
    if one.size == other.size:
        return True
    # Code within a sentence has a size of its own, and so have Latin words in another script.
    is_code = max(one.monospaced, other.monospaced) > 0.3
    changes_script = has_other_script(one.text) != has_other_script(other.text)
    tolerance = 0.25 if is_code or changes_script else 0.06
    return abs(one.size - other.size) <= tolerance * one.size


def _step(upper: Line, lower: Line) -> float | None:
    """The distance between baselines in ems, if one line stands over the other."""
    # A short last line may end before an indented line above it begins.
    indent = _MAX_INDENT * upper.size if _is_wide(upper) else 0
    overlaps = upper.left - indent < lower.right and lower.left < upper.right + indent
    if upper.page != lower.page or not overlaps or not _is_same_size(upper, lower):
        return None
    step = (lower.baseline - upper.baseline) / max(upper.size, lower.size)
    return step if 0 < step < _MAX_STEP else None


def _usual_steps(lines: Sequence[Line]) -> dict[float, float]:
    """For each font size, the most frequent step after a line that does not end a sentence."""
    steps: dict[float, Counter[float]] = defaultdict(Counter)
    for upper, lower in itertools.pairwise(lines):
        step = _step(upper, lower)
        if not step or may_end_paragraph(upper):
            continue
        if _is_wide(upper) or surely_runs_on(upper.text, lower.text):
            steps[lower.size][round(step, 1)] += 1
    return {size: counts.most_common(1)[0][0] for size, counts in steps.items()}


def _blocks(lines: Sequence[Line]) -> list[list[Line]]:
    """Lines that are drawn one after another, down a column or a cell."""
    usual_steps = _usual_steps(lines)

    def follows(upper: Line, lower: Line) -> bool:
        step = _step(upper, lower)
        is_tagged_together = _share_a_tag(upper, lower)
        if not step or is_tagged_together is not None:
            return bool(step and is_tagged_together)
        runs_on = surely_runs_on(upper.text, lower.text)
        if has_other_script(upper.text) and not may_end_paragraph(upper):
            # Without capitals to go by, a full line is the evidence.
            runs_on = runs_on or (_is_wide(upper) and upper.width > 0.95 * lower.width)
        slack = _STEP_SLACK_IN_A_SENTENCE if runs_on else _STEP_SLACK
        return step <= usual_steps.get(lower.size, _DEFAULT_STEP) + slack

    blocks: list[list[Line]] = []
    for line in lines:
        if blocks and follows(blocks[-1][-1], line):
            blocks[-1].append(line)
        else:
            blocks.append([line])
    return blocks


def _with_columns_untangled(blocks: list[list[Line]]) -> list[list[Line]]:
    """Joins the lines of columns of prose that are drawn row by row, as a table's cells are.

    Both give blocks of one line that stand under each other. In prose, most of them are full.
    """
    stacks: list[list[list[Line]]] = []
    for index, block in enumerate(blocks):
        for stack in reversed(stacks[-_MAX_COLUMNS:]):
            if stack[-1] is blocks[index - 1]:
                # Nothing was drawn between them, and they were found to be apart.
                continue
            step = _step(stack[-1][-1], block[0])
            if len(stack[-1]) == 1 and step and step < _DEFAULT_STEP + _STEP_SLACK_IN_A_SENTENCE:
                stack.append(block)
                break
        else:
            stacks.append([block])

    columns = {}
    absorbed = set()
    for stack in stacks:
        lines = [line for block in stack for line in block]
        if len(stack) > 1 and _is_prose(lines):
            columns[lines[0]] = lines
            absorbed.update(lines[1:])
    return [columns.get(block[0], block) for block in blocks if block[0] not in absorbed]


def _is_prose(lines: list[Line]) -> bool:
    if any(line.tag.cell is not None for line in lines):
        return False
    width = max(line.width for line in lines)
    unfinished = [
        (upper, lower)
        for upper, lower in itertools.pairwise(lines)
        if _is_wide(upper) and upper.width > 0.8 * width and not may_end_paragraph(upper)
    ]
    # A table's entries begin with capitals, where the script has them.
    going_on = [lower for _, lower in unfinished if not lower.text[0].isupper()]
    has_sentences = any(re.search(r"[.,。、،।]", line.text) for line in lines)
    return has_sentences and 2 * len(going_on) >= len(lines) - 1


def _with_short_entries_apart(blocks: list[list[Line]]) -> Iterator[list[Line]]:
    """Splits blocks whose lines were broken on purpose, as a list's are if it has no marks.

    No sentence ends in such a block or runs on in it, its lines are much shorter than others on
    the page, and no table cell beside it could have made them so.
    """
    widest: dict[tuple[int, float], float] = defaultdict(float)
    for line in itertools.chain.from_iterable(blocks):
        widest[line.page, line.size] = max(widest[line.page, line.size], line.width)
    for index, block in enumerate(blocks):
        neighbours = blocks[max(0, index - 1) : index] + blocks[index + 1 : index + 2]
        if (
            all(line.width < _FULL_IN_A_SENTENCE * widest[line.page, line.size] for line in block)
            and block[0].tag.block is None
            and not any(map(may_end_paragraph, block))
            and not any(surely_runs_on(a.text, b.text) for a, b in itertools.pairwise(block))
            and not any(_are_side_by_side(block, other) for other in neighbours)
        ):
            yield from ([line] for line in block)
        else:
            yield block


def _are_side_by_side(one: list[Line], other: list[Line]) -> bool:
    top = max(one[0].baseline, other[0].baseline)
    bottom = min(one[-1].baseline, other[-1].baseline)
    return one[0].page == other[0].page and top < bottom + one[0].size / 2


def _parts(block: list[Line]) -> Iterator[_Part]:
    widths = sorted(line.width for line in block)
    # Not the very widest line of a long block, since an address may overrun the margin.
    width = widths[-1 - len(widths) // 8]
    start = 0
    for index, (before, line) in enumerate(itertools.pairwise(block), 1):
        if _ends_paragraph(before, line, width):
            yield _Part(block[start:index], is_full=False)
            start = index
    yield _Part(block[start:], is_full=_is_wide(block[-1]) and block[-1].width > 0.8 * width)


def _ends_paragraph(before: Line, line: Line, column_width: float) -> bool:
    if line.begins_item or LEADER.search(before.text):
        return True
    # Had the paragraph gone on and there been room for its next word, the line would hold it.
    first_word = _FIRST_WORD.match(line.text)
    next_word_width = line.width * (first_word.end() if first_word else 1) / len(line.text)
    filled = (before.width + next_word_width) / max(column_width, 1)
    changes_to_code = (before.monospaced == 1) != (line.monospaced == 1)
    if changes_to_code and (filled < _FULL_AFTER_SENTENCE or may_end_paragraph(before)):
        return True
    if (
        _share_a_tag(before, line)
        or surely_runs_on(before.text, line.text)
        or _BROKEN_WORD.search(before.text)
    ):
        return filled < _FULL_IN_A_SENTENCE
    if _changes_weight(before, line):
        return True
    return filled < (_FULL_AFTER_SENTENCE if may_end_paragraph(before) else _FULL)


def _changes_weight(one: Line, other: Line) -> bool:
    return abs(one.bold - other.bold) > 0.9


def _joined_across_breaks(parts: Iterable[_Part], body_size: float) -> list[list[Line]]:
    """Lets a paragraph go on in the next column or on the next page, past any footnotes."""
    joined: list[list[Line]] = []
    # Those that may go on: the last of each size, with none in larger type after it.
    unfinished: list[_Part] = []
    for lines, is_full in parts:
        first = lines[0]
        while unfinished and _is_smaller(unfinished[-1].lines[-1], first):
            unfinished.pop()
        earlier = None
        if unfinished and _is_same_size(unfinished[-1].lines[-1], first):
            earlier = unfinished.pop()
        if earlier and _goes_on(earlier, first):
            earlier.lines.extend(lines)
            lines = earlier.lines
        else:
            joined.append(lines)
        # Body text ends a heading. Only smaller type, such as a footnote's, may interrupt.
        if first.size >= body_size:
            unfinished.clear()
        unfinished.append(_Part(lines, is_full))
    return joined


def _is_smaller(one: Line, other: Line) -> bool:
    return one.size < other.size and not _is_same_size(one, other)


def _goes_on(earlier: _Part, first: Line) -> bool:
    last = earlier.lines[-1]
    if first.begins_item or LEADER.search(last.text) or last.tag.cell != first.tag.cell:
        return False
    runs_on = surely_runs_on(last.text, first.text) or bool(_BROKEN_WORD.search(last.text))
    if first.page == last.page:
        # The next column starts further up. So does the next cell of a table, but not by much.
        lines_up = (last.baseline - first.baseline) / first.size
        least = 2 if runs_on and earlier.is_full else 8
        if lines_up <= (0 if _share_a_tag(last, first) else least):
            return False
    elif first.page != last.page + 1:
        return False
    if _share_a_tag(last, first):
        return True
    if (last.monospaced == 1) != (first.monospaced == 1):
        return False
    if runs_on:
        return earlier.is_full or not may_end_paragraph(last)
    if _share_a_tag(last, first) is False:
        return False
    return earlier.is_full and not may_end_paragraph(last) and not _changes_weight(last, first)
