"""Makes wrong pairs from clean parallel text, by small edits to either side, in any script.

No dictionary is needed. Replacements come from the corpus's own bigrams, so that they fit their
place, and a language's negations and antonyms are found by their co-occurrence with English words.
"""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import regex

Texts = tuple[str, str]
# A word, or in scripts without spaces a few characters.
WORD = regex.compile(
    r"\p{Han}{1,2}|\p{Katakana}[\p{Katakana}ー]*|\p{Hiragana}{1,3}"
    r"|(?:[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}--\p{M}]\p{M}*){1,4}|[\p{L}\p{M}]+(?:['’][\p{L}]+)?",
    regex.V1,
)
NEGATION = regex.compile(r"\b(?:not|never|cannot)\b|n['’]t\b", regex.IGNORECASE)
_AUXILIARY = regex.compile(
    r"\b(?:is|are|was|were|am|will|would|can|could|should|must|may|might"
    r"|(?:has|have|had)(?= \w+e[dn]\b))\b"
)
# Model-written.
_OPPOSITES = """
good bad, better worse, best worst, big small, large small, larger smaller, high low,
higher lower, highest lowest, long short, longer shorter, hot cold, warm cool, fast slow, quickly
slowly, early late, earlier later, old new, young old, older younger, rich poor, strong weak, easy
difficult, easy hard, simple complex, cheap expensive, heavy light, dark bright, happy sad, clean
dirty, full empty, open closed, open close, opened closed, opens closes, right left, right wrong,
true false, safe dangerous, possible impossible, legal illegal, public private, positive negative,
major minor, more less, more fewer, most least, many few, much little, always never, often rarely,
often seldom, all none, everyone nobody, everything nothing, before after, above below, over under,
inside outside, up down, with without, for against, first last, next previous, north south, east
west, northern southern, eastern western, day night, morning evening, summer winter, yesterday
tomorrow, past future, start stop, start end, started ended, began ended, begin finish, beginning
end, come go, came left, arrive leave, arrived left, enter exit, buy sell, bought sold, buying
selling, give take, gave took, send receive, sent received, win lose, won lost, wins loses, winning
losing, winner loser, victory defeat, success failure, succeeded failed, find lose, found lost, love
hate, loves hates, like dislike, accept reject, accepted rejected, allow forbid, allowed forbidden,
agree disagree, agreed refused, support oppose, supported opposed, confirm deny, confirmed denied,
remember forget, remembered forgot, ask answer, question answer, increase decrease, increased
decreased, increasing decreasing, increase reduce, increased reduced, rise fall, rose fell, rising
falling, raised lowered, grew shrank, growth decline, improve worsen, improved worsened, build
destroy, built destroyed, add remove, added removed, insert delete, include exclude, included
excluded, import export, imports exports, enable disable, enabled disabled, show hide, visible
hidden, connect disconnect, lock unlock, push pull, laugh cry, live die, alive dead, born died, life
death, war peace, friend enemy, friends enemies, attack defend, guilty innocent, healthy sick, man
woman, men women, boy girl, father mother, son daughter, brother sister, husband wife, male female,
same different, similar different, near far, wide narrow, deep shallow, thick thin, wet dry, loud
quiet, soft hard, beautiful ugly, black white, top bottom, front back, maximum minimum, majority
minority, profit loss, foreign domestic, national international, local global, internal external,
temporary permanent, modern ancient, important unimportant, known unknown, likely unlikely, able
unable, available unavailable, interesting boring, useful useless, urban rural, horizontal vertical
"""
ANTONYMS: dict[str, list[str]] = defaultdict(list)
for _one, _other in map(str.split, _OPPOSITES.split(",")):
    ANTONYMS[_one].append(_other)
    ANTONYMS[_other].append(_one)


def _words(text: str) -> list[regex.Match]:
    return list(WORD.finditer(text))


def _replace(text: str, start: int, end: int, new: str) -> str:
    return regex.sub(r" +([,.])", r"\1", " ".join((text[:start] + new + text[end:]).split()))


def _in_case_of(word: str, model: str) -> str:
    return word[0].upper() + word[1:] if model[0].isupper() else word


class Language:
    """Word statistics of one side of a corpus, with the edits that they allow.

    Each edit returns the changed sentence, or None where it does not apply.
    """

    def __init__(
        self, texts: Sequence[str], english: Sequence[str] | None, chance: random.Random
    ) -> None:
        self.texts, self.chance, self.is_english = texts, chance, english is None
        sentences = [WORD.findall(text) for text in texts]
        self.space = (
            " " if sum(text.count(" ") for text in texts) > sum(map(len, sentences)) / 2 else ""
        )
        counts = Counter(word.lower() for words in sentences for word in words)
        self.function_words = {word for word, _ in counts.most_common(min(120, len(counts) // 25))}
        self.after, self.before = defaultdict(list), defaultdict(list)
        self.names: list[str] = []
        lower = {word for words in sentences for word in words if word.islower()}
        self.is_name = lambda word: word.istitle() and len(word) > 2 and word.lower() not in lower
        for words, other in zip(sentences, english or texts, strict=True):
            for first, second in itertools.pairwise(words):
                self.after[first].append(second)
                self.before[second].append(first)
            self.names += [word for word in words[1:] if self.is_name(word) and word in other]
        self.name_set = set(self.names)
        self.negators: list[str] = []
        self.antonyms = ANTONYMS
        if english is not None:
            self._learn_from_english(sentences, english)

    def _learn_from_english(self, sentences: list[list[str]], english: Sequence[str]) -> None:
        """Finds the words that go with a negation or with each antonym, by Dice's coefficient."""
        own, keys, together = Counter(), Counter(), defaultdict(Counter)
        for words, text in zip(sentences, english, strict=True):
            distinct = {word.lower() for word in words}
            own.update(distinct)
            found = {word for word in WORD.findall(text.lower()) if word in ANTONYMS}
            for key in found | ({"NEGATION"} if NEGATION.search(text) else set()):
                keys[key] += 1
                together[key].update(distinct)
        self.negators = [
            word for word, n in together["NEGATION"].most_common(30) if n > max(5, 0.75 * own[word])
        ][:3]
        best = {}
        for key, counts in together.items():
            word = max(counts, key=lambda word: counts[word] / (own[word] + keys[key]), default="")
            if counts[word] > 2 and 2 * counts[word] / (own[word] + keys[key]) > 0.3:
                best[key] = word
        self.antonyms = defaultdict(list)
        for key, word in best.items():
            opposites = {best[x] for x in ANTONYMS.get(key, ()) if x in best} - {word}
            self.antonyms[word] += sorted(opposites)

    def _is_content(self, word: str) -> bool:
        is_long = len(word.encode()) > 3 and not regex.match(r"\p{Hiragana}", word)
        return is_long and word.lower() not in self.function_words and word not in self.name_set

    def _pick(
        self, text: str, test: Callable[[str], object]
    ) -> tuple[list[regex.Match], int] | None:
        words = _words(text)
        places = [at for at, word in enumerate(words) if test(word[0])]
        return (words, self.chance.choice(places)) if places else None

    def replace_word(self, text: str) -> str | None:
        if not (picked := self._pick(text, self._is_content)):
            return None
        words, at = picked
        old = words[at][0]
        after = self.after[words[at - 1][0]][:3000] if at else []
        before = self.before[words[at + 1][0]][:3000] if at + 1 < len(words) else []
        for candidates in (sorted(set(after) & set(before)), after, before):
            fitting = [
                x
                for x in candidates
                if self._is_content(x) and x[:3] != old[:3] and x.istitle() == old.istitle()
            ]
            if fitting:
                return _replace(text, *words[at].span(), self.chance.choice(fitting))
        return None

    def replace_name(self, text: str) -> str | None:
        if not (picked := self._pick(text, self.name_set.__contains__)):
            return None
        old, new = picked[0][picked[1]], self.chance.choice(self.names)
        return None if new[:3] == old[0][:3] else _replace(text, *old.span(), new)

    def remove_name(self, text: str) -> str | None:
        if not (picked := self._pick(text, self.name_set.__contains__)):
            return None
        words, first = picked
        last = first
        while last + 1 < len(words) and words[last + 1][0].istitle():
            last += 1
        while first and words[first - 1][0] in self.name_set:
            first -= 1
        return _replace(text, words[first].start(), words[last].end(), "")

    def remove_word(self, text: str) -> str | None:
        picked = self._pick(text, lambda word: self._is_content(word) and not word.endswith("ly"))
        return picked and _replace(text, *picked[0][picked[1]].span(), "")

    def add_word(self, text: str) -> str | None:
        if not (picked := self._pick(text, self._is_content)) or not picked[1]:
            return None
        words, at = picked
        candidates = self.before[words[at][0]][:3000] + self.after[words[at - 1][0]][:20]
        fitting = [x for x in candidates if self._is_content(x) and x not in text]
        start = words[at].start()
        return fitting and _replace(text, start, start, self.chance.choice(fitting) + self.space)

    def _phrase(self, text: str) -> tuple[int, int] | None:
        """The span of three to nine words, often at the end, that leaves most of the sentence."""
        words = _words(text)
        if len(words) < 8:
            return None
        size = self.chance.randint(3, min(9, len(words) // 2))
        first = self.chance.choice([len(words) - size, self.chance.randint(1, len(words) - size)])
        return words[first].start(), words[first + size - 1].end()

    def remove_phrase(self, text: str) -> str | None:
        return (span := self._phrase(text)) and _replace(text, *span, "")

    def add_phrase(self, text: str) -> str | None:
        other, words = self.chance.choice(self.texts), _words(text)
        if not (span := self._phrase(other)) or not words:
            return None
        end = self.chance.choice([words[-1], self.chance.choice(words)]).end()
        return _replace(text, end, end, self.space + other[span[0] : span[1]])

    def antonym(self, text: str) -> str | None:
        if not (picked := self._pick(text, lambda word: self.antonyms.get(word.lower()))):
            return None
        old = picked[0][picked[1]]
        new = self.chance.choice(self.antonyms[old[0].lower()])
        return _replace(text, *old.span(), _in_case_of(new, old[0]))

    def negate(self, text: str) -> str | None:
        """Removes a sentence's negation, or adds one."""
        if self.is_english:
            return self._negate_english(text)
        words = _words(text)
        if found := [word for word in words if word[0].lower() in self.negators]:
            for word in found[::-1]:
                text = _replace(text, *word.span(), "")
            return _in_case_of(text, words[0][0]) if text else None
        for negator in self.negators[:1]:
            likely = Counter(self.after[negator])
            if word := max(words[1:], key=lambda word: likely[word[0]], default=None):
                return likely[word[0]] and _replace(
                    text, word.start(), word.start(), negator + self.space
                )
        return None

    def _negate_english(self, text: str) -> str | None:
        if NEGATION.search(text):
            for old, new in (
                ("can['’]t|cannot", "can"),
                ("won['’]t", "will"),
                (r"(?:[Dd]o n[o'’]t|[Dd]on['’]t) ", ""),
                ("n['’]t| not\\b| never\\b", ""),
            ):
                text, count = regex.subn(old, new, text, count=1)
                if count:
                    return text[:1].upper() + text[1:]
            return None
        if found := list(_AUXILIARY.finditer(text)):
            end = self.chance.choice(found).end()
            return text[:end] + self.chance.choice([" not", " not", " not", " never"]) + text[end:]
        past = regex.search(r"(?<=[a-z] )[a-z]{3,}ed\b(?= )", text)
        return past and text[: past.start()] + "never " + text[past.start() :]

    def change_number(self, text: str) -> str | None:
        if not (found := list(regex.finditer("[0-9]+", text))):
            return None
        old = self.chance.choice(found)
        new = self.chance.choice([str(int(old[0]) + self.chance.randint(1, 9)), old[0] + "0"])
        return _replace(text, *old.span(), new)

    def harmless(self, text: str) -> str:
        """Changes the form alone: tokenises, lowers the case, drops the last mark, or misspells."""
        at = self.chance.randrange(len(text))
        return self.chance.choice(
            [
                " ".join(
                    regex.sub(r"((?<!\d)[.,]|[.,](?!\d)|[;:!?()\"]|'s\b)", r" \1 ", text).split()
                ),
                text.lower(),
                text.rstrip(".!。"),
                text[:at] + text[at + 1 :] if text[at].islower() else text,
            ]
        )


# Each edit with the fault that it makes, and its weight in the draw.
EDITS = (
    (Language.replace_word, "meaning", 2),
    (Language.antonym, "meaning", 5),
    (Language.negate, "meaning", 4),
    (Language.replace_name, "names", 3),
    (Language.remove_name, "omission", 1.5),
    (Language.remove_word, "omission", 1),
    (Language.add_word, "omission", 1),
    (Language.remove_phrase, "omission", 1.2),
    (Language.add_phrase, "omission", 0.7),
    (Language.change_number, "numbers", 1),
)


def spoil(
    pair: Texts, sides: Sequence[Language], chance: random.Random
) -> tuple[Texts, str] | None:
    """Applies one random edit to one side. Returns the new pair and its fault."""
    for _ in range(8):
        side = chance.randrange(2)
        edit, fault, _ = chance.choices(EDITS, [weight for *_, weight in EDITS])[0]
        text = edit(sides[side], pair[side])
        if text and text != pair[side]:
            return ((text, pair[1]) if side == 0 else (pair[0], text)), fault
    return None


def minimal_pairs(pairs: Sequence[Texts], english: Language) -> Iterator[tuple[Texts, Texts, str]]:
    """Finds pairs whose English sides differ by an antonym, a name or a negation.

    Crossing them gives a wrong pair of which people wrote both sides. Yields a true pair, the
    crossed one that shares its English side, and the fault.
    """
    translations = defaultdict(list)
    for source, target in pairs:
        translations[source].append(target)
    for source, targets in translations.items():
        for edit, fault in ((Language.antonym, "meaning"), (Language.negate, "meaning")):
            changed = edit(english, source) or ""
            for other in (
                changed,
                regex.sub(r"\b(is|are|was|were|has|have|would) not", r"\1n't", changed),
            ):
                if (
                    other != source
                    and other in translations
                    and set(translations[other]).isdisjoint(targets)
                ):
                    yield (source, targets[0]), (source, translations[other][0]), fault
                    yield (other, translations[other][0]), (other, targets[0]), fault
                    break
