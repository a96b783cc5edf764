"""Small cuts of public data, under the file names that the manual uses."""

import gzip
import itertools
import shutil

from labse_jax.config.gin_files import SHIPPED
from labse_jax.formats.lines import read_lines
from tests.corpus.pages import html, warc_record
from tests.samples import CASES, ROOT

_ENCODER = "Pretraining.steps = [2, 2, 2]\nRanking.steps = 2"
_TRANSLATOR = "Translation.steps = 2\nTranslation.trusted_steps = 2"
# A gin file in the current folder goes before the shipped one of that name.
_SHORTER = {
    **dict.fromkeys(("demo.gin", "cpu_small.gin", "dan.gin", "ablations/baseline.gin"), _ENCODER),
    **dict.fromkeys(("translate_small.gin", "select_small.gin"), _TRANSLATOR),
    "from_pretrained.gin": "Ranking.steps = 2",
    "disentangle.gin": "Disentangling.max_epochs = 2",
}


def lay_out(folder, data):
    def head(pattern, count):
        return [*itertools.islice(read_lines(str(min(data.glob(pattern)))), count)]

    def write(names, lines):
        content = "".join(f"{line}\n" for line in lines).encode()
        for path in map(folder.joinpath, names.split()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)

    english, german = (head(f"multi30k/*/raw/train.{code}.gz", 1500) for code in ("en", "de"))
    pairs = [*map("{}\t{}".format, english, german)]
    write("sentences.txt news.en book.txt test.en", english[:40])
    write("news.de buch.txt test.de text.de", german[:40])
    write("train.en", english)
    shutil.copy(CASES / "documents/island.docx", folder / "handbuch.docx")
    shutil.copy(CASES / "documents/island.pdf", folder / "manual.pdf")
    shutil.copytree(ROOT / "docs/tutorial", folder / "docs/tutorial")
    write("train.de", german)
    write("eng-deu.tsv.gz", pairs)
    write(
        "pairs.tsv crawl.tsv noisy.tsv more.tsv memory.tsv en-de.tsv translations.tsv", pairs[:60]
    )
    write("trusted.tsv dev.tsv test.tsv", pairs[-100:])
    write("eng-fra.tsv.gz", head("manythings-train/eng-fra.tsv.gz", 1500))
    write("ro-en.tsv", ["\t".join(x.split("\t")[::-1]) for x in head("many*/eng-ron.tsv.gz", 60)])
    for code, names in {
        "kab": "sentences.kab text.txt",
        "tur": "",
        "cor": "",
        "eus": "basque.txt",
    }.items():
        rows = head(f"tatoeba-challenge-train/eng-{code}.tsv.gz", 60)
        write(f"eng-{code}.tsv.gz", rows)
        write(names, [row.split("\t")[1] for row in rows])
    for path in data.glob("tatoeba/v1/tatoeba.*"):
        names = f"tatoeba/{path.name} LASER/data/tatoeba/v1/{path.name}"
        write(names, head(str(path.relative_to(data)), 3))
    for path in data.glob("mlqe-pe/*/test/*/*.tsv"):
        write(f"mlqe-pe/{path.name}", head(str(path.relative_to(data)), 13))
    (folder / "crawl").mkdir()
    shutil.copy(data / "raw/commoncrawl/whirlwind/whirlwind.warc.gz", folder / "crawl")
    # One real page is too few for a classifier.
    links = [f"Click here to share page {n} and subscribe!" for n in range(300)]
    pages = (html(english[n : n + 10], links[n : n + 10]) for n in range(0, 300, 10))
    (folder / "crawl/made.warc.gz").write_bytes(b"".join(warc_record(page, True) for page in pages))
    site = (
        warc_record(html(side[n : n + 10]), True, path=f"{code}/{n}")
        for n in range(0, 200, 10)
        for code, side in (("en", english), ("de", german))
    )
    (folder / "site.warc.gz").write_bytes(b"".join(site))
    dump = min(data.glob("raw/wikipedia/bgwiki*"))
    shutil.copy(dump, folder / "dewiki-latest-pages-articles.xml.bz2")
    for name, bindings in _SHORTER.items():
        write(name, [f'include "{SHIPPED / name}"', bindings])
    write("launch/local.sh", ["#!/bin/sh", f'exec "{ROOT}/launch/local.sh" "$@"'])
    (folder / "launch/local.sh").chmod(0o755)
