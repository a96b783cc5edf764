"""The settings of `corpus clean`."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

Limit = Annotated[int, Field(gt=0)] | None

# C4's phrases, and its notices about cookies in some other languages.
_BOILERPLATE_PHRASES = (
    "javascript",
    "terms of use",
    "privacy policy",
    "cookie policy",
    "uses cookies",
    "use cookies",
    "use of cookies",
    "verwendet cookies",
    "verwenden cookies",
    "utilise des cookies",
    "utilisons des cookies",
    "utiliza cookies",
    "utilizamos cookies",
    "utilizza i cookie",
    "файлы cookie",
    "使用cookie",
    "cookieを使用",
)


@dataclass(frozen=True)
class Cleaning:
    """The cleaning stages' settings, as gin names. None or False switches a stage off.

    The limits on characters are the LaBSE paper's, and those on words and sentences are C4's.

    Attributes:
        main_content_only: Whether to leave out navigation and other areas around a page's content.
        strip_citations: Whether to take marks such as `[12]` out of lines.
        min_characters: The shortest line.
        max_characters: The longest line.
        terminal_punctuation: Whether a line must end as a sentence does.
        min_words: The fewest words in a line.
        line_phrases: A line with one of these is removed, in any letter case.
        page_phrases: A web page with one of these is removed. Other text loses only the line.
        bad_words: A file with a word or phrase on each line. They act as `page_phrases` do, but
            match only whole words.
        min_sentences: The fewest sentences in a web page.
        identify_language: Whether to identify the language of text for which none is named.
        split_sentences: Whether to split lines into sentences.
        drop_markup: Whether to remove sentences with leftover markup or undecodable bytes.
        min_quality: The lowest probability of being main content, by the quality classifier.
        deduplicate: Whether to keep only the first of equal sentences in the whole corpus.
    """

    main_content_only: bool = True
    strip_citations: bool = True
    min_characters: Limit = 10
    max_characters: Limit = 5000
    terminal_punctuation: bool = True
    min_words: Limit = 5
    line_phrases: tuple[str, ...] | None = _BOILERPLATE_PHRASES
    page_phrases: tuple[str, ...] | None = ("lorem ipsum", "{")
    bad_words: str | None = None
    min_sentences: Limit = 3
    identify_language: bool = True
    split_sentences: bool = True
    drop_markup: bool = True
    min_quality: Annotated[float, Field(ge=0, le=1)] | None = 0.5
    deduplicate: bool = True
