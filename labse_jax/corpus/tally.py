"""Counts what cleaning kept and removed, by language and by rule."""

import enum
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_MAX_EXAMPLES = 3
_MAX_EXAMPLE_CHARACTERS = 300
_MAX_DAMAGE_MESSAGES = 100


class Outcome(enum.StrEnum):
    """What became of a line or sentence, in the order of the stages. The values are stored."""

    OUTSIDE_MAIN_CONTENT = "outside the main content"
    TOO_SHORT = "too short"
    TOO_LONG = "too long"
    NO_TERMINAL_PUNCTUATION = "no terminal punctuation"
    TOO_FEW_WORDS = "too few words"
    LISTED_PHRASE = "listed phrase"
    PAGE_WITH_LISTED_PHRASE = "page with a listed phrase"
    BAD_WORD = "bad word"
    PAGE_WITH_TOO_FEW_SENTENCES = "page with too few sentences"
    MARKUP = "markup"
    LOW_QUALITY = "low quality"
    DUPLICATE = "duplicate"
    LANGUAGE_UNSURE = "language unsure"
    KEPT = "kept"


class OutcomeCounts(NamedTuple):
    """How many lines or sentences had one outcome, their characters, and a few of them."""

    texts: int = 0
    characters: int = 0
    examples: tuple[str, ...] = ()


@dataclass
class Tally:
    """The statistics of a cleaning run, or of a part of one. `dataclasses.asdict` gives its JSON.

    Attributes:
        documents: How many documents were read.
        outcomes: The counts by language, and then by `Outcome`.
        damaged: How many records could not be read.
        damage: The place and the cause of the first of those.
        left_out: What the readers of documents skipped, counted by kind.
    """

    documents: int = 0
    outcomes: dict[str, dict[str, OutcomeCounts]] = field(default_factory=dict)
    damaged: int = 0
    damage: list[str] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Tally":
        """Restores a tally that was stored as JSON."""
        tally = cls(**{**record, "outcomes": {}})
        for language, outcomes in record["outcomes"].items():
            tally.outcomes[language] = {
                outcome: OutcomeCounts(texts, characters, tuple(examples))
                for outcome, (texts, characters, examples) in outcomes.items()
            }
        return tally

    def add(self, language: str, outcome: Outcome, texts: list[str]) -> None:
        """Counts some lines or sentences that had the same outcome."""
        if not texts:
            return
        outcomes = self.outcomes.setdefault(language, {})
        count, characters, examples = outcomes.get(outcome) or OutcomeCounts()
        # One example from each document says more than several from the first.
        if len(examples) < _MAX_EXAMPLES:
            examples += (texts[len(texts) // 2][:_MAX_EXAMPLE_CHARACTERS],)
        characters += sum(map(len, texts))
        outcomes[outcome] = OutcomeCounts(count + len(texts), characters, examples)

    def add_damage(self, place: str, cause: str) -> None:
        """Counts a record that could not be read."""
        self.damaged += 1
        if len(self.damage) < _MAX_DAMAGE_MESSAGES:
            self.damage.append(f"{place}: {cause}")

    def merge(self, other: "Tally", path: str = "") -> None:
        """Adds another tally to this one. `path` is put before the places of its damage."""
        self.documents += other.documents
        self.damaged += other.damaged
        self.damage += [f"{path}, {message}" for message in other.damage]
        del self.damage[_MAX_DAMAGE_MESSAGES:]
        for kind, count in other.left_out.items():
            self.left_out[kind] = self.left_out.get(kind, 0) + count
        for language, other_outcomes in other.outcomes.items():
            outcomes = self.outcomes.setdefault(language, {})
            for outcome, added in other_outcomes.items():
                before = outcomes.get(outcome, OutcomeCounts())
                distinct_examples = tuple(dict.fromkeys(before.examples + added.examples))
                outcomes[outcome] = OutcomeCounts(
                    before.texts + added.texts,
                    before.characters + added.characters,
                    distinct_examples[:_MAX_EXAMPLES],
                )

    def total(self, outcome: Outcome) -> int:
        """Counts the lines or sentences with one outcome, over all languages."""
        return sum(
            outcomes[outcome].texts for outcomes in self.outcomes.values() if outcome in outcomes
        )
