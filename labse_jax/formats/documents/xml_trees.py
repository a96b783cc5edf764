"""Parses XML without opening other files or the network, and reads it by local names.

The editions of a format differ in their namespaces, but not in their names.
"""

from typing import Any

from lxml import etree

# An element of lxml, which has no type annotations.
Element = Any


def parse_xml(content: bytes, encoding: str | None = None) -> Element:
    """Returns the root element. `encoding` outranks the one that the content declares.

    Raises:
        ValueError: If the XML is not well-formed, uses an external entity, or passes one of
            libxml2's limits: on entity expansion, and on nesting, which is 256 deep.
    """
    parser = etree.XMLParser(
        encoding=encoding,
        resolve_entities="internal",
        no_network=True,
        load_dtd=False,
        remove_comments=True,
        remove_pis=True,
    )
    try:
        return etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        if "depth" in error.msg:
            raise ValueError("is nested deeper than the limit of 256") from None
        raise ValueError(f"is damaged ({error.msg})") from None


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str:
    """Returns "" if the element or its attribute is missing."""
    if element is not None:
        for key, value in element.items():
            if key.rpartition("}")[2] == name:
                return value
    return ""


def child(element: Element | None, *path: str) -> Element | None:
    """Returns the first child of each name in turn, or None if there is none."""
    for name in path:
        if element is None:
            return None
        element = next(element.iterchildren(f"{{*}}{name}"), None)
    return element


def text_of(element: Element) -> str:
    return "".join(element.itertext())
