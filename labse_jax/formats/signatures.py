"""Recognises binary and structured files by their first bytes, so none is read as lines."""

import re

_SIGNATURES = {
    rb"PK\x03\x04": "a zip archive, a spreadsheet or a DOCX document, without the extension of one",
    rb"%PDF-\d": "a PDF document; align, mine and corpus clean read those, by the extension .pdf",
    rb"PAR1\x15": "a Parquet table; name it .parquet",
    rb"\xd0\xcf\x11\xe0": "an old Office file; save it as CSV or DOCX",
    rb"\{\\rtf\d": "a word processor's file; save it as DOCX",
    rb"filedesc://": "an ARC archive; convert it to WARC, as with `warcio recompress`",
    rb"WARC/\d\.\d+\s*(\n|$)": "a WARC archive; corpus clean reads those",
    rb"\x1f\x8b": "compressed with gzip; name it .gz, or unpack it",
    rb"BZh\d1AY": "compressed with bzip2; name it .bz2, or unpack it",
    rb"\xfd7zXZ": "compressed with xz; name it .xz, or unpack it",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard; name it .zst, or unpack it",
    rb"\x93NUMPY": "a NumPy array, not text",
    rb"SQLite format 3": "an SQLite database; export it as CSV",
    rb"(\xef\xbb\xbf)?<\?xml\s": "XML; of that, .tmx and .xlf files are read as pairs",
}


def describe_by_signature(head: bytes) -> str | None:
    """Says what a file is and what to do with it, or returns None if it may be plain text."""
    return next((kind for start, kind in _SIGNATURES.items() if re.match(start, head)), None)
