import gzip
import zipfile
from xml.etree import ElementTree

import pytest

from labse_jax import UserError
from labse_jax.formats import xml_units
from labse_jax.formats.pair_output import PairOutput
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import OutputColumns, ScoredPair
from labse_jax.formats.source_rows import read_in_place, read_rows, read_source
from labse_jax.formats.sources import parse_source

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
UNITS = """
<tu tuid="7"><prop type="x">no text</prop>
  <tuv xml:lang="DE-at"><note>none</note><seg>Jänner &amp; <hi>Feber</hi></seg></tuv>
  <tuv xml:lang="en-GB"><seg>colour</seg></tuv>
  <tuv xml:lang="en-US"><seg><bpt i="1">&lt;<sub>alt</sub></bpt>color<ept i="1">x</ept></seg></tuv>
</tu>
<tu><tuv lang="en"><seg>only one</seg></tuv></tu>
<tu><tuv lang="en"><seg>two<ph>&lt;img/></ph>
lines</seg></tuv><tuv lang="de"><seg><![CDATA[<zwei>]]></seg></tuv></tu>
"""
EXPECTED = [("color", "Jänner & Feber"), ("two\nlines", "<zwei>")]


def memory(units=UNITS, doctype='<!DOCTYPE tmx SYSTEM "tmx14.dtd">'):
    return f'<?xml version="1.0"?>{doctype}<tmx><header srclang="en-us"/><body>{units}</body></tmx>'


def read(spec, sides=2):
    return list(read_source(parse_source(str(spec), sides), Reading()))


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_tmx_gives_its_text_however_it_is_packed(encoding, tmp_path, caplog):
    content = memory().replace("\n", "\r\n").encode(encoding)
    (tmp_path / "a.TMX").write_bytes(content)
    (tmp_path / "a.tmx.gz").write_bytes(gzip.compress(content))
    zipped("a.zip", {"a.tmx": content, "__MACOSX/._a.tmx": "junk", "notes.txt": ""})
    assert read("en-de=a.TMX") == read("eng-deu=a.tmx.gz") == read("en-de=a.zip") == EXPECTED
    assert "left out units without en and de: 1" in caplog.text


def test_a_region_chooses_among_variants(tmp_path):
    (tmp_path / "a.tmx").write_text(memory())
    assert [left for left, _ in read("en_GB-de=a.tmx")] == ["colour", "two\nlines"]
    assert read("en-GB-en-US=a.tmx") == read("en_GB-en=a.tmx") == [("colour", "color")]
    assert read("de_CH=a.tmx", 1) == [("<zwei>",)]


@pytest.mark.parametrize(
    ("spec", "content", "message"),
    [
        ("", memory(), "line 2: has the languages de-at, en-gb, en-us; name yours"),
        ("en-fr=", memory(), "no unit has en and fr; its languages are de, de-at, en,"),
        ("en-de=", memory()[:-30], "line 9: not well-formed"),
        ("en-de=", "<html/>", "not TMX"),
        ("en-de=", memory("<tu>&nbsp;</tu>"), "the entity 'nbsp'"),
        ("en-de=", memory("&a;", '<!DOCTYPE tmx [<!ENTITY a "aa">]>'), "the entity 'a'"),
        ("en-de=", memory("&a;", '<!DOCTYPE tmx [<!ENTITY a SYSTEM "a.tmx">]>'), "the entity 'a'"),
        ("en-de=", memory("<hi>" * 200), "nested deeper"),
        ("en-de=", memory("<tu>" + "x" * 3000000), "longer than the limit"),
        ("en-de=", '<?xml version="1.0" encoding="Shift_JIS"?><tmx/>', "save it as UTF-8"),
    ],
    ids=range(10),
)
def test_faults_in_tmx_are_named(spec, content, message, tmp_path, monkeypatch):
    monkeypatch.setattr(xml_units, "MAX_LINE_LENGTH", 1 << 20)
    (tmp_path / "a.tmx").write_text(content)
    with pytest.raises(UserError, match=message):
        read(f"{spec}a.tmx")


def test_an_opus_package_is_read_by_language():
    members = {"C.v1.de-en.de": "Hund\n\nKatze\n", "C.v1.de-en.en": "dog\n\ncat\n"}
    zipped("o.zip", {**members, "C.v1.de-en.xml": "", "README": "", "__MACOSX/._C.de-en.de": ""})
    assert read("o.zip") == read("de-en=o.zip") == [("Hund", "dog"), ("Katze", "cat")]
    assert read("en-deu=o.zip") == [("dog", "Hund"), ("cat", "Katze")]
    assert read("en=o.zip", 1) == [("dog",), ("cat",)]
    with pytest.raises(UserError, match="holds de and en"):
        read("en-fr=o.zip")
    with pytest.raises(UserError, match="no OPUS package"):
        read(zipped("other.zip", {"a.txt": "", "b.txt": ""}))


def test_bucc_ids_are_no_part_of_the_text(tmp_path):
    (tmp_path / "de-en.s.de").write_text("de-000000001\tHund\nde-000000002\tKatze\n")
    (tmp_path / "de-en.s.en").write_text("en-000000001\tcat\n")
    (tmp_path / "de-en.s.gold").write_text("de-000000002\ten-000000001\n")
    assert list(read_in_place("de-en.s.de")) == ["Hund", "Katze"]
    assert read("de-en.s.en", 1) == [("cat",)]
    assert read("en-de=de-en.s.gold") == [("cat", "Katze")]


@pytest.mark.parametrize("header", ["", "url\tnote\tde\ten\n"])
def test_chosen_columns_keep_the_others_in_place(header, tmp_path):
    (tmp_path / "wide").write_text(f"{header}u\t\tHund\tdog\nv\tn\tKatze\t\n")
    rows = list(read_rows(parse_source("en-de=wide:4,3", 2), Reading()))
    assert [row[2:4] for row in rows] == [(("dog", "Hund"), ["u", ""]), (("", "Katze"), ["v", "n"])]


def test_columns_of_language_codes_are_no_header(tmp_path):
    (tmp_path / "wide").write_text("en\tde\tA dog.\tEin Hund.\n")
    assert read("en-de=wide:3,4") == [("A dog.", "Ein Hund.")]


def test_a_stray_tab_does_not_shift_chosen_columns(tmp_path):
    (tmp_path / "wide").write_text("u\ta\tb\nu\ta\tb\nu\tv\ta\tb\n")
    with pytest.raises(UserError, match="line 3: expected 3"):
        read("wide:2,3")
    with pytest.raises(UserError, match="2 different"):
        read("wide:0,1")


def test_no_segment_shifts_a_row_or_becomes_markup(tmp_path):
    texts = ["a\tb\r\nc", "</seg><x> & \x01"]
    pairs = [ScoredPair(0.5, *texts, ("zh_Hant", "en"), ["<id>"])] * 2
    for spec in ("o.tsv.gz", "o.tmx", "o.zh,o.en"):
        PairOutput.parse(spec, [("zh_Hant", "en")], False).write(pairs, OutputColumns(["id"]))
    written = gzip.decompress((tmp_path / "o.tsv.gz").read_bytes()).decode()
    assert written == "0.500000\ta b c\t</seg><x> & \x01\t<id>\n" * 2
    assert (tmp_path / "o.zh").read_bytes() == b"a b c\n" * 2
    variants = ElementTree.parse("o.tmx").findall("body/tu/tuv")
    found = [(variant.get(XML_LANG), variant.findtext("seg")) for variant in variants]
    assert found == [("zh-Hant", texts[0]), ("en", "</seg><x> &  ")] * 2


def test_a_failed_write_leaves_neither_file(tmp_path):
    def failing():
        yield ScoredPair(1, "a", "b", ("de", "en"))
        raise OSError

    with pytest.raises(OSError):
        PairOutput.parse("o.de,o.en", [("de", "en")], False).write(failing(), OutputColumns())
    assert not list(tmp_path.iterdir())


def test_public_memories_read_as_a_tree_parser_reads_them(public_data):
    paths = [*public_data.glob("raw/tmx/*.tmx"), *public_data.glob("tico19/*.zip")]
    assert len(paths) == 8
    for path in paths:
        archive = zipfile.ZipFile(path) if path.suffix == ".zip" else None
        tree = ElementTree.parse(archive.open(archive.namelist()[0]) if archive else path)
        expected = [
            tuple("".join(segment.itertext()).strip() for segment in unit.iter("seg"))
            for unit in tree.iter("tu")
        ]
        assert [row.texts for row in read_rows(parse_source(str(path), 2), Reading())] == expected


@pytest.mark.parametrize(
    ("name", "languages", "count", "last"),
    [
        ("1A", "en-fr", 2, "Second segment avec [  \t\t]"),
        ("1C", "ja-en_GB", 3, "Third entry in UK English"),
        ("1F", "en_GB-en_US", 3, "“=U+201C, –=U+2013, ¤=U+00A4"),
        ("1G", "en_US-en_GB", 3, "“=U+201C, –=U+2013, ¤=U+00A4"),
        ("1J_many", "en_US-en_GB", 2, "Second entry in UK English"),
        ("1L", "en-fr_CA", 1, "Texte du segment."),
        ("2A", "fr-en", 7, "Some text with a part highlighted."),
        ("2C", "en-fr", 1, "Cliquez  pour commencer."),
    ],
)
def test_lisas_conformance_files(name, languages, count, last, public_data):
    pairs = read(f"{languages}={public_data}/raw/tmx/TMXComplianceKit/ImportTest{name}.tmx")
    assert (len(pairs), pairs[-1][1]) == (count, last)


def test_public_opus_packages_and_wide_tables(public_data):
    paths = list(public_data.glob("raw/opus-moses/*.zip"))
    assert len(paths) == 3
    for path in paths:
        with zipfile.ZipFile(path) as archive:
            sides = [
                [line.strip() for line in archive.read(name).decode("utf-8-sig").split("\n")[:-1]]
                for code in ("en", path.name[3:5])
                for name in archive.namelist()
                if name.endswith(f".{code}") and "/" not in name
            ]
        assert read(path) == list(filter(any, zip(*sides, strict=True)))
    wide = public_data / "raw/paracrawl-style/test-corpus.en-de"
    expected = [tuple(line.split("\t")[2:]) for line in wide.read_text().split("\n")[:-1]]
    assert [row.texts for row in read_rows(parse_source(f"{wide}:3,4", 2), Reading())] == expected
