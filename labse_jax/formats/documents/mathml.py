"""MathML, the equations of HTML, EPUB and OpenDocument, as a line of text."""

from labse_jax.formats.documents import equations
from labse_jax.formats.documents.xml_trees import Element, attribute, name_of, text_of

# Annotations repeat the equation in another notation.
_NOT_SHOWN = ("annotation", "annotation-xml", "mphantom", "none")


def mathml_text(math: Element) -> str:
    return equations.finish(_text(math)).strip()


def _text(element: Element) -> str:
    name = name_of(element)
    if name in _NOT_SHOWN:
        return ""
    if name in ("mtext", "ms"):
        return f"{equations.GAP}{text_of(element)}{equations.GAP}"
    if name == "mspace":
        return equations.GAP
    if not len(element):
        token = (element.text or "").strip()
        is_word = len(token) > 1 and token.isalpha()
        return f"{equations.GAP}{token}{equations.GAP}" if is_word else token
    if name == "mtable":
        return equations.matrix([_text(cell) for cell in row] for row in element)
    return _combine(name, element, [_text(part) for part in element])


def _combine(name: str, element: Element, parts: list[str]) -> str:
    """Lays out the texts of an element's children."""
    match name, parts:
        case "mfrac", [upper, lower] if attribute(element, "linethickness") in ("0", "0pt", "0px"):
            return equations.binomial(upper, lower)
        case "mfrac", [numerator, denominator]:
            return equations.fraction(numerator, denominator)
        case "msqrt", _:
            return equations.root("".join(parts))
        case "mroot", [radicand, degree]:
            return equations.root(radicand, degree)
        case "msup", [base, upper]:
            return equations.with_scripts(base, upper=upper)
        case "mover", [base, accent]:
            return equations.with_accent(base, accent)
        case "msub" | "munder", [base, lower]:
            return equations.with_scripts(base, lower)
        case "msubsup" | "munderover", [base, lower, upper]:
            return equations.with_scripts(base, lower, upper)
        case "mmultiscripts", _:
            return _multiscripts(element, parts)
        case "mfenced", _:
            separator = element.get("separators", ",").strip()[:1]
            return element.get("open", "(") + separator.join(parts) + element.get("close", ")")
        case "maction", [shown, *_]:
            return shown
    return "".join(parts)


def _multiscripts(element: Element, parts: list[str]) -> str:
    """The base is followed by pairs of scripts. Those after <mprescripts> stand before it."""
    names = [name_of(part) for part in element]
    split = names.index("mprescripts") if "mprescripts" in names else len(parts)
    after, before = parts[1:split], parts[split + 1 :]
    prefix = equations.with_scripts("", "".join(before[::2]), "".join(before[1::2]))
    return prefix + equations.with_scripts(parts[0], "".join(after[::2]), "".join(after[1::2]))
