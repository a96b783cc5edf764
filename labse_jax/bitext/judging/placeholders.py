"""The parts of a sentence that are no language: variables, tags, addresses and menu accelerators.

They must agree between the sides of a pair, and are taken out before the rest is judged.
"""

import html
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from labse_jax.languages import language_or_none

_URL_TAIL = r"(?:[/?#][\w\-./?#&=%~+@]*)?"
_ADDRESS = re.compile(
    r"(?<![\w.+-])[\w.+-]{1,64}@[a-z\d-]+(?:\.[a-z\d-]+)+"
    rf"|(?:(?:https?|ftp)://|www\.)[a-z\d-]+(?:\.[a-z\d-]+)*(?::\d+)?{_URL_TAIL}"
    rf"|(?<![\w.-])(?:[a-z\d-]{{2,63}}\.){{1,4}}(?:com|org|net|edu|gov|info)\b{_URL_TAIL}",
    re.IGNORECASE | re.ASCII,
)
_TAG = re.compile(
    r"</[a-zA-Z][\w:-]*>|<[a-zA-Z][\w:-]*(?:\s+[\w:-]+=[^<>]{0,500}|\s?/)>|<!--"
    r"|<(?:br|hr|p|b|i|u|li|ul|td|tr|div|span|em|strong|h[1-6])>|\[/(?:b|i|u|url|img|quote)\]",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&(?:[a-z]{2,8}|#\d{2,6}|#x[\da-f]{2,5});", re.IGNORECASE)
_VARIABLE = re.compile(
    r"\{\{\s*[\w.$-]+\s*\}\}|[$%#]?\{[\w.$:-]*\}|\{\w+(?=, ?(?:plural|select|number|date)\b)"
    r"|\$\(\w+\)|\$[A-Za-z_]\w*\$|%[A-Z][A-Z_\d]{2,}%?"
    r"|(?<![\d%])%(?:\d+\$|\(\w+\))?[-+#0]?\d*(?:\.\d+)?(?:ll|l|z)?[sdiufx@](?![a-z]{2})"
    r"|(?<![\d%])%[1-9](?![\d.,]?\d)"
)
# As in ファイル(_F), where the key's letter is not in the word.
_ADDED_ACCELERATOR = re.compile(r" ?[(（][_&~][A-Za-z\d][)）]")
_ACCELERATOR = re.compile(r"[_&~](?=[^\W_])")
_LONGEST_LABEL = 120
# What the encoder sees in place of a variable or an address, so that the sentence keeps its shape.
STAND_IN = "X"


class Codes(NamedTuple):
    """A sentence, parted into its language and the rest.

    Attributes:
        text: With `STAND_IN` for each variable and address, and without tags or accelerators.
        variables: As they are written, such as `%2$s` or `{name}`.
        tags: HTML tags, entities and forum codes.
        addresses: URLs and e-mail addresses.
    """

    text: str
    variables: Sequence[str] = ()
    tags: Sequence[str] = ()
    addresses: Sequence[str] = ()


def _extract(pattern: re.Pattern[str], text: str, replacement: str) -> tuple[str, list[str]]:
    """Replaces all matches, and returns them too. A sentence's last mark is no part of one."""
    found: list[str] = []

    def replace(match: re.Match[str]) -> str:
        found.append(match[0].rstrip(".?") or match[0])
        return replacement + match[0][len(found[-1]) :]

    return pattern.sub(replace, text), found


def separate_codes(text: str) -> Codes:
    """Takes the tags, addresses, variables and accelerators out of a sentence."""
    if not re.search(r"[<\[&%{$@_~]|\.[a-z]", text):
        return Codes(text)
    # An opening tag without attributes is told from a word in angle brackets by its end tag.
    for name in set(re.findall(r"</([a-zA-Z][\w:-]*)>", text)):
        text = text.replace(f"<{name}>", f"<{name} x=>")
    text, tags = _extract(_TAG, re.sub(r"\[(b|i|u|url|img|quote)\]", "", text), "\0")
    text = re.sub(r"(?<=\w)\0+(?=\w)", " ", text).replace("\0", "")
    tags = [tag.replace(" x=>", ">") for tag in tags]
    tags += [entity for entity in _ENTITY.findall(text) if html.unescape(entity) != entity]
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text, addresses = _extract(_ADDRESS, text, STAND_IN)
    text, variables = _extract(_VARIABLE, text, STAND_IN)
    if any(name.count("{") > name.count("}") for name in variables):
        # The braces inside ICU's plural and select messages hold text, not names.
        variables = [name for name in variables if not name.endswith("}")]
    text = _ADDED_ACCELERATOR.sub("", text)
    if len(text) <= _LONGEST_LABEL and len(_ACCELERATOR.findall(text)) == 1:
        text = _ACCELERATOR.sub("", text)
    return Codes(" ".join(text.split()), variables, tags, addresses)


def _variable_key(variable: str) -> str:
    """Drops a printf variable's position, since a translation may reorder them."""
    return re.sub(r"(?<=^%)\d+\$|\s", "", variable)


def _tag_key(tag: str) -> str:
    """Keeps a tag's name and whether it closes, since attributes such as `alt` are translated."""
    name = re.match(r"[<\[]/?[\w:-]+", tag)
    return name[0].lower() if name else tag.lower()


def _address_key(address: str) -> str:
    """Drops what differs between a site's language versions: scheme, country and language codes."""
    if "@" in address and "/" not in address:
        return address.lower().rpartition(".")[0]
    bare = re.sub(r"^(?:\w+://)?(?:www\.)?", "", address.lower())
    host, _, path = bare.partition("/")
    words = [*re.sub(r"(\.co|\.com)?\.\w+$", "", host).split("."), *re.split(r"\W+|_", path)]
    return "/".join(x for x in words if x and not (len(x) == 2 and language_or_none(x)))


def _without_partner(
    own: Sequence[str], others: Sequence[str], key: Callable[[str], str]
) -> list[str]:
    """Returns the items of one side that the other has less often."""
    available, missing = Counter(map(key, others)), []
    for item in own:
        available[key(item)] -= 1
        if available[key(item)] < 0:
            missing.append(item)
    return missing


def unmatched_variables(own: Codes, other: Codes) -> list[str]:
    """Returns the variables that the other side lacks. A named one may be repeated at will."""
    keys = set(map(_variable_key, other.variables))
    missing = _without_partner(own.variables, other.variables, _variable_key)
    return [
        name
        for name in missing
        if not (_variable_key(name) in keys and (len(name) > 2 or name[1].isdigit()))
        # Turkish and Basque write 5% as %5.
        and not (name[1:].isdigit() and "%" in other.text + own.text and name[1:] in other.text)
    ]


def unmatched_tags(own: Codes, other: Codes) -> list[str]:
    """Returns the tags and entities that the other side lacks."""
    return _without_partner(own.tags, other.tags, _tag_key)


def unmatched_addresses(own: Codes, other: Codes) -> list[str]:
    """Returns the addresses that the other side lacks, even with spaces or another country."""
    others = set(map(_address_key, other.addresses))
    squeezed = "".join([other.text, *other.addresses]).lower().replace(" ", "")
    missing = []
    for address in own.addresses:
        key = _address_key(address)
        # A bare domain is often a firm's name, and the other side may call it by that.
        is_name = "/" not in key and "@" not in key and (key in squeezed or not other.addresses)
        if key not in others and address.lower() not in squeezed and not is_name:
            missing.append(address)
    return missing
