"""The quality classifier on Debian's manuals. Each manual, in all its languages, is one site.

python benchmarks/classifier.py SCRATCH_FOLDER    # needs apt-get and dpkg-deb; installs nothing
"""

import argparse
import io
import random
import subprocess
from pathlib import Path

from timing import hardware, run_command
from warcio.warcwriter import WARCWriter

PAGES_PER_SITE = 400
# A package, and the language suffixes of the packages with its translations.
MANUALS = {
    "apache2-doc": "",
    "aptitude-doc-en": "cs es fi",
    "debian-faq": "ko nl ru",
    "debian-handbook": "",
    "debian-history": "",
    "debian-reference-en": "de es fr ja zh-cn",
    "developers-reference": "de fr ja",
    "installation-guide-amd64": "",
    "libreoffice-help-hi": "",
    "maint-guide": "de ja ru vi",
    "postgresql-doc-15": "",
    "python-django-doc": "",
    "python3.11-doc": "",
}


def unpack_manual(package: str, languages: str, folder: Path) -> None:
    """Downloads a manual's Debian package and those of its translations, and extracts them."""
    folder.mkdir(parents=True, exist_ok=True)
    names = [package, *(f"{package.removesuffix('-en')}-{code}" for code in languages.split())]
    subprocess.run(["apt-get", "download", "-qq", *names], cwd=folder, check=True)
    for archive in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)


def write_site(package: str, languages: str, scratch: Path) -> Path:
    """Writes a random sample of a manual's pages as one site's WARC file, and returns its path."""
    folder = scratch / package
    unpack_manual(package, languages, folder)
    pages = sorted(
        path for path in folder.rglob("*.html") if path.is_file() and not path.is_symlink()
    )
    warc = scratch / f"{package}.warc.gz"
    with warc.open("wb") as file:
        writer = WARCWriter(file, gzip=True)
        for page in random.Random(0).sample(pages, min(len(pages), PAGES_PER_SITE)):
            record = writer.create_warc_record(
                f"https://{package}.example/{page.name}",
                "resource",
                io.BytesIO(page.read_bytes()),
                warc_content_type="text/html",
            )
            writer.write_record(record)
    return warc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    scratch = parser.parse_args().scratch
    warcs = [write_site(package, languages, scratch) for package, languages in MANUALS.items()]
    seconds, gigabytes = run_command(
        "corpus", "classifier", *warcs, f"--output={scratch}/quality.safetensors"
    )
    print(f"{hardware()}: {seconds:.0f} s, {gigabytes:.1f} GB resident")


if __name__ == "__main__":
    main()
