"""Takes one document through every cleaning stage except deduplication."""

import collections
from collections.abc import Callable, Sequence
from typing import NamedTuple

from labse_jax.corpus import rules
from labse_jax.corpus.identification import identify, main_language
from labse_jax.corpus.quality import Classifier
from labse_jax.corpus.sentences import split_sentences
from labse_jax.corpus.settings import Cleaning
from labse_jax.corpus.tally import Outcome, Tally
from labse_jax.formats.dumps.records import Document
from labse_jax.languages import UNKNOWN

# The lines of one document that each rule has removed.
_RemovedLines = dict[Outcome, list[str]]


class _Blocklist(NamedTuple):
    """A rule that removes text with certain words or phrases.

    Attributes:
        occurs_in: Tells whether a lower-case text has one of them.
        line_outcome: What a line that has one counts as.
        page_outcome: What all lines of a web page that has one count as. If it is None, a web page
            too loses only the line.
    """

    occurs_in: Callable[[str], object]
    line_outcome: Outcome
    page_outcome: Outcome | None = None


def failed_line_rule(line: str, settings: Cleaning) -> Outcome | None:
    """Returns the first rule of length, final punctuation or word count that a line fails."""
    if settings.min_characters and len(line) < settings.min_characters:
        return Outcome.TOO_SHORT
    if settings.max_characters and len(line) > settings.max_characters:
        return Outcome.TOO_LONG
    if settings.terminal_punctuation and not rules.ends_a_sentence(line):
        return Outcome.NO_TERMINAL_PUNCTUATION
    if settings.min_words and not rules.has_enough_words(line, settings.min_words):
        return Outcome.TOO_FEW_WORDS
    return None


class Cleaner:
    """Turns documents into clean sentences, sorted by language."""

    def __init__(
        self,
        settings: Cleaning,
        bad_words: Sequence[str] = (),
        classifier: Classifier | None = None,
    ) -> None:
        """Compiles the rules. `bad_words` are the lines of the file that the settings name."""
        self._settings = settings
        self._classifier = classifier
        has_line_phrase = rules.phrase_finder(settings.line_phrases or ())
        has_page_phrase = rules.phrase_finder(settings.page_phrases or ())
        self._blocklists = [
            _Blocklist(has_line_phrase, Outcome.LISTED_PHRASE),
            _Blocklist(has_page_phrase, Outcome.LISTED_PHRASE, Outcome.PAGE_WITH_LISTED_PHRASE),
        ]
        if bad_words:
            has_bad_word = rules.word_pattern(bad_words).search
            self._blocklists.append(_Blocklist(has_bad_word, Outcome.BAD_WORD, Outcome.BAD_WORD))

    def clean(self, document: Document, language: str, tally: Tally) -> dict[str, list[str]]:
        """Filters a document's lines, identifies their languages, and splits and filters them.

        Args:
            document: The document.
            language: Its language if the user has named one, or else `UNKNOWN`.
            tally: Counts the document, and what each rule removes from it.

        Returns:
            The sentences that remain, by language.
        """
        settings = self._settings
        removed: _RemovedLines = collections.defaultdict(list)
        lines = self._apply_line_rules(document, removed)
        lines = self._apply_blocklists(lines, document.is_web_page, removed)

        identifies = language == UNKNOWN and settings.identify_language
        line_languages = identify(lines) if identifies and lines else [language] * len(lines)
        sentences = self._split_by_language(lines, line_languages)

        # Removed lines are counted under the language of most of the document.
        if sentences:
            language = max(sentences, key=line_languages.count)
        elif identifies:
            language = main_language([line for texts in removed.values() for line in texts])

        sentence_count = sum(map(len, sentences.values()))
        if document.is_web_page and sentence_count < (settings.min_sentences or 0):
            removed[Outcome.PAGE_WITH_TOO_FEW_SENTENCES] = lines
            sentences = {}

        tally.documents += 1
        for outcome, texts in removed.items():
            tally.add(language, outcome, texts)
        return {
            code: self._apply_sentence_rules(texts, code, tally)
            for code, texts in sentences.items()
        }

    def _apply_line_rules(self, document: Document, removed: _RemovedLines) -> list[str]:
        """Normalises a document's lines, and returns those that pass `failed_line_rule`."""
        settings = self._settings
        candidates = document.lines
        if not settings.main_content_only:
            candidates = (*document.lines, *document.around)
        elif document.around:
            removed[Outcome.OUTSIDE_MAIN_CONTENT] = list(map(rules.normalise_line, document.around))
        kept = []
        for line in map(rules.normalise_line, candidates):
            if settings.strip_citations:
                line = rules.strip_citations(line)
            if not line:
                continue
            outcome = failed_line_rule(line, settings)
            if outcome:
                removed[outcome].append(line)
            else:
                kept.append(line)
        return kept

    def _apply_blocklists(
        self, lines: list[str], is_web_page: bool, removed: _RemovedLines
    ) -> list[str]:
        """Returns the lines without a listed phrase or bad word. A web page may lose them all."""
        whole_text = "\n".join(lines).lower()
        for blocklist in self._blocklists:
            # Few documents have any match, so one search of the whole text comes first.
            if not blocklist.occurs_in(whole_text):
                continue
            # Only a web page is judged as a whole: other text has no pages, or no boilerplate.
            if is_web_page and blocklist.page_outcome:
                removed[blocklist.page_outcome] += lines
                return []
            is_blocked = [bool(blocklist.occurs_in(line.lower())) for line in lines]
            blocked, lines = _partition(lines, is_blocked)
            removed[blocklist.line_outcome] += blocked
            whole_text = "\n".join(lines).lower()
        return lines

    def _split_by_language(self, lines: list[str], languages: list[str]) -> dict[str, list[str]]:
        """Splits each line by the rules of its language, and groups the sentences by language."""
        sentences: dict[str, list[str]] = collections.defaultdict(list)
        for line, language in zip(lines, languages, strict=True):
            if self._settings.split_sentences:
                sentences[language] += split_sentences(line, language)
            else:
                sentences[language].append(line)
        return sentences

    def _apply_sentence_rules(self, sentences: list[str], language: str, tally: Tally) -> list[str]:
        """Returns the sentences that have no markup, are long enough and pass the classifier."""
        settings, classifier = self._settings, self._classifier
        if settings.drop_markup:
            removed, sentences = _partition(sentences, list(map(rules.has_markup, sentences)))
            tally.add(language, Outcome.MARKUP, removed)
        if settings.min_characters and settings.split_sentences:
            # Splitting can leave scraps around an abbreviation or a list's number. They are
            # measured in bytes, because a few ideographs can be a whole sentence.
            is_scrap = [len(text.encode()) < settings.min_characters for text in sentences]
            removed, sentences = _partition(sentences, is_scrap)
            tally.add(language, Outcome.TOO_SHORT, removed)
        if settings.min_quality and classifier and language in classifier.languages and sentences:
            is_poor = classifier.quality(sentences) < settings.min_quality
            removed, sentences = _partition(sentences, is_poor.tolist())
            tally.add(language, Outcome.LOW_QUALITY, removed)
        return sentences


def _partition(texts: list[str], is_flagged: Sequence[bool]) -> tuple[list[str], list[str]]:
    """Returns the texts that are flagged, and those that are not."""
    flagged = [text for text, flag in zip(texts, is_flagged, strict=True) if flag]
    others = [text for text, flag in zip(texts, is_flagged, strict=True) if not flag]
    return flagged, others
