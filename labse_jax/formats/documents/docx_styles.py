"""Resolves the formatting of a DOCX run from the defaults, its styles and its own properties."""

from labse_jax.formats.documents.office import Properties, Role, Style, inherited, role_property
from labse_jax.formats.documents.runs import Position
from labse_jax.formats.documents.symbol_fonts import symbol_font
from labse_jax.formats.documents.xml_trees import Element, attribute, child, name_of

_OFF = ("0", "false", "off")
_POSITIONS = {"superscript": Position.RAISED, "subscript": Position.LOWERED}
# Set in both a paragraph's and a run's style, these cancel out (ECMA-376, part 1, 17.7.3).
_TOGGLES = ("vanish", "strike")
_BODY_TEXT_LEVEL = "9"
_RUN_PROPERTIES = [
    f"{{*}}{name}" for name in (*_TOGGLES, "dstrike", "vertAlign", "position", "rFonts", "rStyle")
]


class Styles:
    """A document's styles.xml."""

    def __init__(self, root: Element) -> None:
        self._defaults = _run_properties(child(root, "docDefaults", "rPrDefault", "rPr"))
        self._styles: dict[str, Style] = {}
        self._default_styles: dict[str, str] = {}
        self._resolved: dict[tuple[str, str, str], Properties] = {}
        self._roles: dict[str, Role] = {}
        for style in root.iterchildren("{*}style"):
            identifier = attribute(style, "styleId")
            properties = _run_properties(child(style, "rPr"))
            if level := attribute(child(style, "pPr", "outlineLvl"), "val"):
                properties["role"] = Role.BODY if level == _BODY_TEXT_LEVEL else Role.HEADING
            properties |= role_property(attribute(child(style, "name"), "val"))
            self._styles[identifier] = Style(attribute(child(style, "basedOn"), "val"), properties)
            if attribute(style, "default") not in ("", *_OFF):
                self._default_styles[attribute(style, "type") or "paragraph"] = identifier

    def of_paragraph(self, properties: Element | None) -> tuple[str, Role]:
        """Returns the style and the role of the paragraph that has this <w:pPr>."""
        style = attribute(child(properties, "pStyle"), "val")
        style = style or self._default_styles.get("paragraph", "")
        if attribute(child(properties, "outlineLvl"), "val") not in ("", _BODY_TEXT_LEVEL):
            return style, Role.HEADING
        if style not in self._roles:
            self._roles[style] = inherited(self._styles, style).get("role", Role.BODY)
        return style, self._roles[style]

    def of_run(
        self, properties: Element | None, paragraph_style: str, table_style: str
    ) -> Properties:
        """Returns all that applies to the run that has this <w:rPr>."""
        direct = _run_properties(properties)
        run_style = direct.pop("rStyle", "") or self._default_styles.get("character", "")
        key = (table_style, paragraph_style, run_style)
        if key not in self._resolved:
            self._resolved[key] = self._combine(key)
        return self._resolved[key] | direct if direct else self._resolved[key]

    def _combine(self, styles: tuple[str, ...]) -> Properties:
        combined: Properties = {}
        for style in styles:
            properties = inherited(self._styles, style)
            for toggle in _TOGGLES:
                if toggle in properties and toggle in combined:
                    properties[toggle] = properties[toggle] != combined[toggle]
            combined |= properties
        return self._defaults | combined


def _run_properties(element: Element | None) -> Properties:
    """Reads the properties of a <w:rPr> that change what its text says."""
    properties: Properties = {}
    if element is None:
        return properties
    for setting in element.iterchildren(*_RUN_PROPERTIES):
        name = name_of(setting)
        if name == "rFonts":
            properties |= _fonts(setting)
            continue
        value = attribute(setting, "val")
        if name == "vertAlign":
            properties[name] = _POSITIONS.get(value, Position.BASELINE)
        elif name in ("position", "rStyle"):
            properties[name] = value
        else:
            properties[name] = value not in _OFF
    return properties


def _fonts(setting: Element) -> Properties:
    """`ascii` is the font of ASCII characters, and `hAnsi` that of other Western ones."""
    fonts = {key.rpartition("}")[2]: value for key, value in setting.items()}
    properties = {}
    for slot in ("ascii", "hAnsi"):
        if f"{slot}Theme" in fonts:
            properties[slot] = ""
        elif slot in fonts:
            properties[slot] = symbol_font(fonts[slot])
    return properties
