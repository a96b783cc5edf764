"""Office Math (OMML), the equations of DOCX, as a line of text."""

from labse_jax.formats.documents import equations
from labse_jax.formats.documents.xml_trees import Element, attribute, child, name_of

# Converters from TeX write these as plain runs, with no space before the argument.
_FUNCTIONS = frozenset("sin cos tan cot sinh cosh tanh log ln lg exp lim min max det mod".split())


def omml_text(math: Element) -> str:
    return equations.finish(_text(math)).strip()


def _text(element: Element) -> str:
    name = name_of(element)
    if name == "t":
        text = element.text or ""
        return f"{equations.GAP}{text}{equations.GAP}" if text in _FUNCTIONS else text
    if name.endswith("Pr") or name in ("del", "moveFrom"):
        return ""
    if name == "phant" and _setting(element, "show", "on") in ("0", "off", "false"):
        return ""
    if name == "m":
        rows = element.iterchildren("{*}mr")
        return equations.matrix(_arguments(row) for row in rows)
    if name == "eqArr":
        # An ampersand marks where the lines are aligned.
        return equations.matrix([line.replace("&", "")] for line in _arguments(element))
    if name == "d":
        inside = _setting(element, "sepChr", "|").join(_arguments(element))
        return _setting(element, "begChr", "(") + inside + _setting(element, "endChr", ")")
    texts = [_text(part) for part in element]
    parts = dict(zip(map(name_of, element), texts, strict=True))
    return _combine(name, element, parts) or "".join(texts)


def _combine(name: str, element: Element, parts: dict[str, str]) -> str:
    """Lays out a structure from its arguments' texts. Returns "" if `name` is no structure."""
    base, lower, upper = parts.get("e", ""), parts.get("sub", ""), parts.get("sup", "")
    match name:
        case "f" if _setting(element, "type", "bar") == "noBar":
            return equations.binomial(parts.get("num", ""), parts.get("den", ""))
        case "f":
            return equations.fraction(parts.get("num", ""), parts.get("den", ""))
        case "rad":
            return equations.root(base, parts.get("deg", ""))
        case "sSub" | "sSup" | "sSubSup":
            return equations.with_scripts(base, lower, upper)
        case "sPre":
            return equations.with_scripts("", lower, upper) + base
        case "nary":
            operator = equations.with_scripts(_setting(element, "chr", "∫"), lower, upper)
            return operator + equations.GAP + base
        case "func":
            return equations.GAP + parts.get("fName", "") + equations.GAP + base
        case "limLow":
            return equations.with_scripts(base, lower=parts.get("lim", ""))
        case "limUpp":
            return equations.with_accent(base, parts.get("lim", ""))
        case "acc":
            return equations.with_accent(base, _setting(element, "chr", "^"))
        case "bar" if _setting(element, "pos", "bot") == "top":
            return equations.with_accent(base, "¯")
    return ""


def _arguments(element: Element) -> list[str]:
    return [_text(argument) for argument in element.iterchildren("{*}e")]


def _setting(element: Element, name: str, default: str) -> str:
    """Returns a value from the element's properties, which are in a child such as <m:fPr>."""
    setting = child(element, f"{name_of(element)}Pr", name)
    return default if setting is None else attribute(setting, "val")
