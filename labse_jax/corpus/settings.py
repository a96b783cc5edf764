"""What cleaning can be told. The class is a gin name; None or False switches a stage off."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

Limit = Annotated[int, Field(gt=0)] | None


@dataclass(frozen=True)
class Cleaning:
    main_content_only: bool = True
    strip_citations: bool = True
    min_characters: Limit = 10
    max_characters: Limit = 5000
    terminal_punctuation: bool = True
    min_words: Limit = 5
    line_phrases: tuple[str, ...] | None = (
        *("javascript", "terms of use", "privacy policy", "cookie policy"),
        *("uses cookies", "use cookies", "use of cookies", "verwendet cookies"),
        *("verwenden cookies", "utilise des cookies", "utilisons des cookies", "utiliza cookies"),
        *("utilizamos cookies", "utilizza i cookie", "файлы cookie", "使用cookie", "cookieを使用"),
    )
    page_phrases: tuple[str, ...] | None = ("lorem ipsum", "{")
    bad_words: str | None = None
    min_sentences: Limit = 3
    identify_language: bool = True
    split_sentences: bool = True
    drop_markup: bool = True
    min_quality: Annotated[float, Field(ge=0, le=1)] | None = 0.5
    deduplicate: bool = True
