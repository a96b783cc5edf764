"""The logical structure of a tagged PDF (ISO 32000, section 14.7), where the file has one."""

from collections.abc import Iterator
from typing import Any

from playa.data_structures import NumberTree
from playa.document import Document
from playa.page import Page
from playa.pdftypes import ObjRef, PSLiteral, resolve1

from labse_jax.formats.documents.pdf.objects import array, dictionary
from labse_jax.formats.documents.pdf.records import Tag

_CELLS = {"TD", "TH"}
_BLOCKS = _CELLS | {"P", "H", "H1", "H2", "H3", "H4", "H5", "H6", "LI", "Caption", "TOCI"}
# A ruby annotation, and the brackets that stand around one where it cannot be raised.
_RUBY = {"RT", "RP"}
# Ends the walk up a tree that has a cycle.
_MAX_DEPTH = 100


class Structure:
    """Looks up the structure element that a piece of marked content belongs to."""

    def __init__(self, document: Document) -> None:
        root = dictionary(document.catalog.get("StructTreeRoot"))
        self._roles = dictionary(root.get("RoleMap"))
        try:
            self._elements_by_page = dict(NumberTree(dictionary(root.get("ParentTree"))).items())
        except (KeyError, TypeError, ValueError, RecursionError):
            # Tags are only evidence, and a file reads without them.
            self._elements_by_page = {}

    def tag(self, page: Page, marked_content_id: int) -> Tag:
        if page.parent_key is None:
            return Tag()
        elements = array(self._elements_by_page.get(page.parent_key))
        if not 0 <= marked_content_id < len(elements):
            return Tag()
        ancestors = list(self._ancestors(elements[marked_content_id]))
        return Tag(
            block=next((number for number, role in ancestors if role in _BLOCKS), None),
            cell=next((number for number, role in ancestors if role in _CELLS), None),
            is_ruby=any(role in _RUBY for _, role in ancestors),
        )

    def _ancestors(self, reference: Any) -> Iterator[tuple[int, str]]:
        """The object number and standard role of an element, and of each one around it."""
        for _ in range(_MAX_DEPTH):
            element = dictionary(reference)
            kind = resolve1(element.get("S"))
            if not isinstance(reference, ObjRef) or not isinstance(kind, PSLiteral):
                return
            role = resolve1(self._roles.get(kind.name))
            yield reference.objid, role.name if isinstance(role, PSLiteral) else kind.name
            reference = element.get("P")
