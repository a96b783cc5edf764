"""Builds small documents in each format, and reads them as a command does."""

import io
import zipfile
from collections import Counter
from xml.sax.saxutils import escape

from labse_jax.formats.documents import docx, epub, html, markdown, odt, subtitles, xhtml
from labse_jax.formats.reading import Reading
from labse_jax.formats.registry import format_of

READERS = {
    "docx": docx,
    "odt": odt,
    "epub": epub,
    "html": html,
    "xhtml": xhtml,
    "md": markdown,
    "srt": subtitles,
    "vtt": subtitles,
}
_OOXML = "http://schemas.openxmlformats.org"
WORD_NAMESPACES = (
    f'xmlns:w="{_OOXML}/wordprocessingml/2006/main" xmlns:m="{_OOXML}/officeDocument/2006/math" '
    f'xmlns:r="{_OOXML}/officeDocument/2006/relationships" xmlns:o="urn:office" '
    f'xmlns:mc="{_OOXML}/markup-compatibility/2006"'
)
ODF_NAMESPACES = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in [
        *((name, name) for name in ("office", "text", "style", "table", "svg")),
        ("draw", "drawing"),
        ("fo", "xsl-fo-compatible"),
    ]
)
MATHML = 'xmlns="http://www.w3.org/1998/Math/MathML"'


def read_file(path, **options):
    """Returns a file's texts, and the counts of what was left out."""
    reading = Reading(**options)
    units = format_of(str(path)).read_document(str(path), reading)
    return [unit.text for unit in units], dict(+reading.left_out)


def read(extension, content):
    """Like `read_file`, for content in memory."""
    left_out = Counter()
    units = READERS[extension].read(
        content.encode() if isinstance(content, str) else content, left_out
    )
    return [unit.text for unit in units], dict(left_out)


def zipped(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def relationships(*links):
    """Each link is an id, a kind and a target."""
    entries = "".join(
        f'<Relationship Id="{key}" Type="{_OOXML}/officeDocument/2006/relationships/{kind}" '
        f'Target="{target}"/>'
        for key, kind, target in links
    )
    return f'<Relationships xmlns="{_OOXML}/package/2006/relationships">{entries}</Relationships>'


def word_part(root, content):
    return f"<w:{root} {WORD_NAMESPACES}>{content}</w:{root}>"


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def paragraph(*runs, style=""):
    properties = f'<w:pPr><w:pStyle w:val="{style}"/></w:pPr>' if style else ""
    return f"<w:p>{properties}{''.join(runs)}</w:p>"


def docx_file(body, styles="", parts=None):
    return zipped(
        {
            "_rels/.rels": relationships(("main", "officeDocument", "word/document.xml")),
            "word/document.xml": word_part("document", f"<w:body>{body}</w:body>"),
            "word/styles.xml": word_part("styles", styles),
            **(parts or {}),
        }
    )


def odt_style(name, properties, family="text", parent=""):
    return (
        f'<style:style style:name="{name}" style:family="{family}" '
        f'style:parent-style-name="{parent}"><style:text-properties {properties}/></style:style>'
    )


def span(text, style):
    return f'<text:span text:style-name="{style}">{escape(text)}</text:span>'


def odt_file(body, styles="", parts=None):
    content = (
        f'<office:document-content {ODF_NAMESPACES} xmlns:xlink="http://www.w3.org/1999/xlink">'
        f"<office:automatic-styles>{styles}</office:automatic-styles>"
        f"<office:body><office:text>{body}</office:text></office:body></office:document-content>"
    )
    return zipped({"content.xml": content, **(parts or {})})


def xhtml_page(body, head="<title/>"):
    return (
        '<?xml version="1.0" encoding="UTF-8"?><html xmlns="http://www.w3.org/1999/xhtml" '
        f'xmlns:epub="http://www.idpf.org/2007/ops"><head>{head}</head><body>{body}</body></html>'
    )


def epub_file(pages, parts=None, extra=""):
    """`pages` maps names to XHTML in reading order. The manifest and the zip have the reverse."""
    items = [
        f'<item id="p{number}" href="{name.replace(" ", "%20")}" '
        'media-type="application/xhtml+xml"/>'
        for number, name in enumerate(pages)
    ]
    spine = "".join(f'<itemref idref="p{number}"/>' for number in range(len(pages)))
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": (
                '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>'
                '<rootfile full-path="book/content.opf"/></rootfiles></container>'
            ),
            "book/content.opf": (
                f'<package xmlns="http://www.idpf.org/2007/opf"><manifest>{"".join(items[::-1])}'
                f"</manifest><spine>{spine}</spine>{extra}</package>"
            ),
            **{f"book/{name}": page for name, page in reversed(pages.items())},
            **(parts or {}),
        }
    )


def subtitle_file(cues, extension="srt"):
    """Each cue lasts two seconds, and the next follows at once."""
    separator = "," if extension == "srt" else "."
    times = [f"00:{n // 30:02}:{2 * n % 60:02}{separator}000" for n in range(len(cues) + 1)]
    blocks = [f"{n + 1}\n{times[n]} --> {times[n + 1]}\n{cue}\n" for n, cue in enumerate(cues)]
    return "\n".join(blocks if extension == "srt" else ["WEBVTT\n", *blocks])
