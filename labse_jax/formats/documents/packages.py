"""The zip container of DOCX, ODT and EPUB, with limits on what is unzipped from it."""

import io
import posixpath
import unicodedata
import zipfile
import zlib
from dataclasses import dataclass
from urllib.parse import unquote

from lxml import etree

from labse_jax.formats.documents.limits import count_elements, require_few_elements
from labse_jax.formats.documents.xml_trees import Element, parse_xml

# Only parts with text are unzipped. A thousand pages are about 3 MiB of text, and leave room
# for twenty times as much markup in one part.
MAX_PART_MIB = 64
MAX_TOTAL_MIB = 256
ENCRYPTED = "is encrypted; save a copy without a password"
# Word keeps an encrypted document in the container of its old format.
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


@dataclass
class _Usage:
    """What has been unzipped so far, from a package and from those embedded in it."""

    size: int = 0
    elements: int = 0


class Package:
    """A zip file whose parts are found whatever the case or the escaping of their names."""

    def __init__(self, content: bytes, kind: str, outer: "Package | None" = None) -> None:
        """Opens `content`.

        Args:
            content: The zip file.
            kind: The format's name, for messages.
            outer: The package that this one is embedded in, whose limits it shares.
        """
        self._kind = kind
        self._usage: _Usage = outer._usage if outer else _Usage()
        if content.startswith(_OLE_SIGNATURE):
            if "EncryptedPackage".encode("utf-16-le") in content:
                raise ValueError(ENCRYPTED)
            raise ValueError(f"is an old Word file; save it as {kind}")
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(content))
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise ValueError(f"is no {kind} file, or a damaged one") from None
        self._members = {part_key(info.filename): info for info in self._archive.infolist()}
        # Some programs write UTF-8 names without the flag that says so.
        for info in self._archive.infolist():
            name = info.filename.encode("cp437", "replace").decode("utf-8", "replace")
            self._members.setdefault(part_key(name), info)

    def __contains__(self, name: str) -> bool:
        return part_key(name) in self._members

    def names(self) -> list[str]:
        return self._archive.namelist()

    def read(self, name: str) -> bytes:
        """Unzips a part, and counts it towards the limits."""
        info = self._members.get(part_key(name))
        if info is None:
            raise ValueError(f"is no {self._kind} file, or a damaged one: it has no {name}")
        if info.file_size > MAX_PART_MIB << 20:
            raise ValueError(f"{name} unzips to more than the limit of {MAX_PART_MIB} MiB")
        self._usage.size += info.file_size
        if self._usage.size > MAX_TOTAL_MIB << 20:
            raise ValueError(f"its text unzips to more than the limit of {MAX_TOTAL_MIB} MiB")
        # These formats allow no other method, and only these two stop at a given size.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is encrypted, or compressed in an unknown way")
        try:
            with self._archive.open(info) as file:
                content = file.read(info.file_size + 1)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
            raise ValueError(f"{name} is damaged ({error})") from None
        except RuntimeError:
            raise ValueError(ENCRYPTED) from None
        self._usage.elements += count_elements(content)
        require_few_elements(self._usage.elements)
        return content

    def xml(self, name: str) -> Element:
        content = self.read(name)
        try:
            return parse_xml(content)
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None

    def optional_xml(self, name: str) -> Element:
        """Returns an empty element for a part that is not there."""
        return self.xml(name) if name in self else etree.Element("empty")


def resolve(source: str, reference: str) -> str:
    """Returns the name of the part that a URL in the part `source` refers to."""
    path = reference.partition("#")[0].replace("\\", "/")
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(source), path)).lstrip("/")


def part_key(name: str) -> str:
    """Equal for all spellings of one part's name."""
    path = posixpath.normpath(unquote(name).replace("\\", "/")).lstrip("/")
    return unicodedata.normalize("NFC", path).lower()
