"""Counts what became of the text, by language and outcome."""

from dataclasses import dataclass, field
from typing import Any

_EXAMPLES = 3
_EXAMPLE_CHARACTERS = 300
_NAMED_DAMAGE = 100


@dataclass
class Tally:
    """`outcomes[language][outcome]` is a number of texts, their characters, and examples."""

    documents: int = 0
    outcomes: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    damaged: int = 0
    damage: list[str] = field(default_factory=list)
    # What the readers of documents passed over, by kind.
    left_out: dict[str, int] = field(default_factory=dict)

    def _entry(self, language: str, outcome: str) -> list[Any]:
        return self.outcomes.setdefault(language, {}).setdefault(outcome, [0, 0, []])

    def add(self, language: str, outcome: str, texts: list[str]) -> None:
        if not texts:
            return
        entry = self._entry(language, outcome)
        entry[0] += len(texts)
        entry[1] += sum(map(len, texts))
        # One from each document, which says more than several from the first.
        if len(entry[2]) < _EXAMPLES:
            entry[2].append(texts[len(texts) // 2][:_EXAMPLE_CHARACTERS])

    def add_damage(self, place: str, cause: str) -> None:
        self.damaged += 1
        if len(self.damage) < _NAMED_DAMAGE:
            self.damage.append(f"{place}: {cause}")

    def absorb(self, other: "Tally", path: str = "") -> None:
        self.documents += other.documents
        self.damaged += other.damaged
        self.damage = [*self.damage, *(f"{path}, {x}" for x in other.damage)][:_NAMED_DAMAGE]
        for kind, count in other.left_out.items():
            self.left_out[kind] = self.left_out.get(kind, 0) + count
        for language, outcomes in other.outcomes.items():
            for outcome, (texts, characters, examples) in outcomes.items():
                entry = self._entry(language, outcome)
                shown = list(dict.fromkeys(entry[2] + examples))[:_EXAMPLES]
                entry[:] = entry[0] + texts, entry[1] + characters, shown
