"""What addresses tell: a page's site, its language, and the addresses of its translations."""

import re
from collections.abc import Collection
from urllib.parse import urlsplit

from labse_jax.corpus.identification import language_group
from labse_jax.languages import language_or_none

# As a mirror names its folders.
_HOST = re.compile(r"([a-z\d-]+\.)+[a-z]{2,}(:\d+)?")
_TOP_LEVEL_DOMAIN = re.compile(r"(\.(co|com|org|net|gov|edu|ac|or|ne|go))?\.[a-z]+$")
_LANGUAGE_TAG = re.compile(r"(?<![a-z\d])([a-z]{2,3})(?:[-_](?:[a-z]{2}|han[st]))?(?![a-z\d])")
# The site of files that lie in no folder named like a host.
LOCAL_SITE = "files"


def host_of(address: str) -> str:
    """Returns a URL's host without `www.`, or the first folder of a path that is named like one."""
    if address.startswith(("http:", "https:")):
        host = urlsplit(address).hostname or ""
    else:
        host = next(filter(_HOST.fullmatch, address.split("/")[:-1]), LOCAL_SITE)
    return host.removeprefix("www.")


def site_of(host: str, languages: Collection[str]) -> str:
    """Maps `de.example.org`, `example.de` and `example.org` to one site, as they may be one.

    Args:
        host: From `host_of`.
        languages: The language groups whose codes may begin a host.
    """
    name = _TOP_LEVEL_DOMAIN.sub("", host)
    first, dot, rest = name.partition(".")
    return rest if dot and not without_languages(first, languages) else name


def language_in_address(address: str, languages: Collection[str]) -> str | None:
    """Finds a tag of one of these language groups in an address, as in `de-DE/a` or `a.de.html`."""
    *folders, name = address.split("/")
    subdomain = host_of(address).partition(".")[0]
    # Whole tags such as `pt-BR` come before the words that a hyphen parts.
    in_name = [
        word for marks in ("[.?&=]", "[._?&=-]") for word in re.split(marks, name)[:0:-1][:3]
    ]
    for word in (*in_name, *folders[::-1], subdomain):
        if (language := language_or_none(word)) and language_group(language) in languages:
            return word
    return None


def without_languages(address: str, languages: Collection[str]) -> str:
    """Reduces an address to the words that it shares with those of its translations."""

    def replace(tag: re.Match[str]) -> str:
        return "" if language_group(language_or_none(tag[1]) or "") in languages else tag[0]

    bare = re.sub(r"^\w+://|\bwww\.|\b(lang|language|locale|hl)=|/index\.\w+$", "", address.lower())
    return " ".join(re.findall(r"[^\W_]+", _LANGUAGE_TAG.sub(replace, bare)))
