"""The registry of file formats. Adding one takes a module, and an entry here."""

from dataclasses import dataclass

from labse_jax.formats import catalogues, delimited, json_files, parquet, tmx, xliff, xliff_copies
from labse_jax.formats.documents import DocumentReader
from labse_jax.formats.files import extension
from labse_jax.formats.rows import PairWriter, RowCopier, RowReader


@dataclass(frozen=True)
class Format:
    """What the package can do with the files that have certain extensions.

    Attributes:
        extensions: In lower case. A compression's extension may follow them.
        read_rows: Reads sentences or pairs.
        writer: Composes a file from pairs.
        copier: Copies rows unchanged, for `filter`.
        read_document: Reads running text.
        is_memory: Whether the file says itself which text is which, so that it has no columns.
        refusal: What the file is and what to do about it, for a command that needs rows.
    """

    extensions: tuple[str, ...]
    read_rows: RowReader | None = None
    writer: PairWriter | None = None
    copier: RowCopier | None = None
    read_document: DocumentReader | None = None
    is_memory: bool = False
    refusal: str = ""


def _document(name: str, extensions: tuple[str, ...], reader: DocumentReader) -> Format:
    refusal = f"{name}; align, mine and corpus clean read those"
    return Format(extensions, read_document=reader, refusal=refusal)


def _unreadable(refusal: str, *extensions: str) -> Format:
    return Format(extensions, refusal=refusal)


# A file with no known extension holds lines, or pairs between tabs.
PLAIN_TEXT = Format((), delimited.read, delimited.TSV_WRITER, delimited.COPIER)
TSV = Format((".tsv",), delimited.read, delimited.TSV_WRITER, delimited.COPIER)
JSON = Format((".json", ".arb"), json_files.read_json, copier=json_files.COPIER)
JSON_LINES = Format(
    (".jsonl", ".ndjson"), json_files.read_json_lines, json_files.WRITER, json_files.COPIER
)
PARQUET = Format((".parquet",), parquet.read, parquet.WRITER, parquet.COPIER)
# `archives` opens these, and their members have formats of their own.
ZIP = _unreadable("a zip archive inside another input; unpack it", ".zip")

FORMATS = (
    TSV,
    Format((".csv",), delimited.read, delimited.CSV_WRITER, delimited.COPIER),
    JSON,
    JSON_LINES,
    PARQUET,
    ZIP,
    Format((".tmx",), tmx.read, tmx.WRITER, tmx.COPIER, is_memory=True),
    Format(xliff.EXTENSIONS, xliff.read, copier=xliff_copies.COPIER, is_memory=True),
    Format((".po",), catalogues.read, copier=catalogues.COPIER, is_memory=True),
    Format((".mo",), catalogues.read, is_memory=True),
    # Markdown is lines of text too, for a command that reads no documents.
    Format(
        (".md", ".markdown"),
        delimited.read,
        read_document=DocumentReader("markdown", 16, is_text=True),
    ),
    _document("an HTML page", (".html", ".htm"), DocumentReader("html", 64, is_text=True)),
    _document("an XHTML page", (".xhtml",), DocumentReader("xhtml", 64, is_text=True)),
    _document("a subtitle file", (".srt", ".vtt"), DocumentReader("subtitles", 16, is_text=True)),
    _document("a DOCX document", (".docx",), DocumentReader("docx", 512)),
    _document("an ODT document", (".odt",), DocumentReader("odt", 512)),
    _document("an EPUB book", (".epub",), DocumentReader("epub", 512)),
    _document("a PDF document", (".pdf",), DocumentReader("pdf", 512)),
    _unreadable("a WARC archive; corpus clean reads those", ".warc", ".wet"),
    _unreadable("an ARC archive; convert it to WARC, as with `warcio recompress`", ".arc"),
    _unreadable("a spreadsheet; save it as CSV", ".xlsx", ".xlsm", ".xls", ".ods", ".numbers"),
    _unreadable("a word processor's file; save it as DOCX", ".doc", ".rtf", ".pages"),
    _unreadable("a presentation; save it as PDF", ".pptx", ".ppt", ".odp"),
    _unreadable("an archive; unpack it", ".tar", ".tgz", ".7z", ".rar"),
    _unreadable("an Arrow table; save it as Parquet", ".arrow", ".feather"),
    _unreadable("a Trados memory; export it as TMX", ".sdltm"),
    _unreadable("a database; export it as CSV", ".sqlite", ".db"),
    _unreadable("a file of arrays, not text", ".npz", ".pt", ".h5", ".pkl", ".safetensors"),
)
_BY_EXTENSION = {name: entry for entry in FORMATS for name in entry.extensions}


def format_of(path: str) -> Format:
    return _BY_EXTENSION.get(extension(path), PLAIN_TEXT)


def holds_lines(path: str) -> bool:
    """Whether a file of this name may be read or written as a sentence on each line."""
    entry = format_of(path)
    return entry in (PLAIN_TEXT, TSV) or bool(entry.read_document and entry.read_rows)
