"""Translation memories as text, and their way through `filter`."""

import zipfile
from pathlib import Path
from xml.etree import ElementTree

import polib
import pytest

from labse_jax import UserError, jobs
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_source
from labse_jax.formats.sources import parse_source
from tests.samples import CASES

TABLES = CASES / "tables"
XLIFF_1 = """<?xml version="1.0"?>
<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:sdl="urn:sdl">
<file source-language="en" target-language="de" original="a"><body>
{}
</body></file></xliff>"""
XLIFF_2 = """<xliff version="2.0" srcLang="en" trgLang="de"><file id="f">{}</file></xliff>"""
TWO_SEGMENTS = """<trans-unit id="u"><source>One cat. Two dogs.</source>
<seg-source><mrk mtype="seg" mid="1">One cat.</mrk> <mrk mtype="seg" mid="2">Two dogs.</mrk>
</seg-source><target><mrk mtype="seg" mid="1">Eine Katze.</mrk> <mrk mtype="seg" mid="2">{}</mrk>
</target>{}</trans-unit>"""
CATALOGUE = """# The header's comment.
msgid ""
msgstr ""
"Language: de\\n"
"Content-Type: text/plain; charset={}\\n"

#. For translators.
#: window.c:12
msgctxt "menu"
msgid "Open the window"
msgstr ""
"Das Fenster "
"öffnen"

#, c-format
msgid "The same words on both sides"
msgstr "The same words on both sides"

#, fuzzy
msgid "Guess"
msgstr "Geraten"

msgid "%d sheep"
msgid_plural "%d sheep"
msgstr[0] "%d Vieh"
msgstr[1] "%d Vieh"
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_filter(model_folder):
    """Only the rules reject, since the small model's scores mean nothing."""
    return lambda *pairs, **options: jobs.filter(pairs, model=model_folder, threshold=0, **options)


def read(spec, reading=None):
    return list(read_source(parse_source(str(spec), 2), reading or Reading()))


def units(file):
    """Each `<tu>` in canonical form."""
    found = list(ElementTree.parse(file).iter("tu"))
    for unit in found:
        unit.tail = None
    return [ElementTree.canonicalize(ElementTree.tostring(unit)) for unit in found]


def test_placeholders_stay_visible():
    assert read(f"en-de={TABLES}/memory.tmx")[:2] == [
        (
            "Click Save to keep your changes.",
            "Klicken Sie auf Speichern, um Ihre Änderungen zu behalten.",
        ),
        ("You have {0} new messages.", "Sie haben {0} neue Nachrichten."),
    ]
    assert [source for source, _ in read(f"en-de={TABLES}/placeholders.xlf")] == [
        "Your order of {{count}} items will arrive on {{date}}.",
        "Page %1$d of %2$d",
    ]


@pytest.mark.parametrize(
    ("data", "code", "text"),
    [
        ("", '<ph id="7"/>', "Page {7} of"),
        ("", '<ph id="7" equiv="%s"/>', "Page %s of"),
        ('<data id="d">${n}</data>', '<ph id="7" dataRef="d"/>', "Page ${n} of"),
        ('<data id="d">&lt;br/></data>', '<ph id="7" dataRef="d"/>', "Page of"),
        ('<data id="d">&lt;v val="{0}"/></data>', '<ph id="7" dataRef="d"/>', "Page {0} of"),
    ],
)
def test_the_codes_of_xliff_2(data, code, text):
    segment = f"<segment><source>Page {code} of</source><target>Seite</target></segment>"
    unit = f'<unit id="u"><originalData>{data}</originalData>{segment}</unit>'
    Path("a.xlf").write_text(XLIFF_2.format(unit))
    assert read("a.xlf") == [(text, "Seite")]


def test_only_real_translations_are_read_and_the_rest_is_counted():
    reading = Reading()
    assert read(f"en-de={TABLES}/states-1.2.xlf", reading) == [
        ("You have {{n}} files.", "Sie haben {{n}} Dateien."),
        ("The cat", "Die Katze"),
        ("Click <b>here</b>", "Hier <b>klicken</b>"),
    ]
    assert reading.left_out == {
        "units that are not to be translated": 2,
        "fuzzy or rejected matches": 1,
        "units in other languages": 1,
    }
    assert read(f"en-de={TABLES}/states-2.xlf") == [("One two three", "Eins zwei drei")]
    assert read(f"{TABLES}/states-1.2.xlf") == read(f"en-de={TABLES}/states-1.2.xlf")


@pytest.mark.parametrize(
    ("status", "count"),
    [
        ('conf="Translated" origin="tm" percent="75"', 2),
        ('conf="Draft" origin="interactive"', 2),
        ('conf="Draft" origin="tm" percent="75"', 1),
        ('conf="RejectedTranslation"', 1),
    ],
)
def test_the_confirmation_levels_of_trados(status, count):
    definitions = f'<sdl:seg-defs><sdl:seg id="2" {status}/></sdl:seg-defs>'
    Path("a.sdlxliff").write_text(XLIFF_1.format(TWO_SEGMENTS.format("Zwei Hunde.", definitions)))
    assert read("a.sdlxliff") == [("One cat.", "Eine Katze."), ("Two dogs.", "Zwei Hunde.")][:count]


def test_a_memory_without_faults_comes_back_byte_for_byte(run_filter):
    run_filter(f"en-de={TABLES}/memory.tmx", output="x.tmx")
    assert Path("x.tmx").read_bytes() == (TABLES / "memory.tmx").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_kept_and_rejected_units_are_as_they_were_written(run_filter, encoding):
    def unit(number, english, other, language="de"):
        sides = zip(("en", language), (english, other), strict=True)
        variants = "".join(f"<tuv xml:lang='{x}'><seg>{text}</seg></tuv>" for x, text in sides)
        return f"<tu tuid='{number}' note='a > b {'x' * 2000}'>{variants}</tu>"

    def memory(declared, *content):
        head = f"<?xml version='1.0' encoding='{declared}'?>\r\n<!DOCTYPE tmx SYSTEM 'tmx14.dtd'>"
        return f"{head}<tmx><header srclang='en'/><body>{''.join(content)}</body></tmx>\r\n"

    good = unit(1, "The caf&#233; is <![CDATA[</tu>]]>open", "Das Café ist<!-- <tu> --> offen")
    copy, french = unit(2, "Good day", "Good day"), unit(3, "Good day", "Bonjour", "fr")
    Path("a.tmx").write_bytes(memory(encoding, good, copy, french).encode(encoding))
    result = run_filter("a.tmx", output="kept.tmx", rejected="gone.tmx", without=["markup"])
    declared = "utf-8" if encoding == "utf-8" else "UTF-8"
    assert Path("kept.tmx").read_bytes().decode() == memory(declared, good, french)
    noted = copy.replace("<tuv", '<prop type="x-reason">copy</prop><tuv', 1)
    assert noted in Path("gone.tmx").read_text() and len(units("gone.tmx")) == 1
    assert result.facts["Left out: units without en and de"] == 1


def test_memories_are_joined_under_the_first_header(run_filter):
    with zipfile.ZipFile("b.zip", "w") as archive:
        archive.write(CASES / "regions.tmx", "regions.tmx")
    run_filter(f"en-de={TABLES}/memory.tmx", "de-en=b.zip", output="x.tmx")
    assert units("x.tmx") == units(TABLES / "memory.tmx") + units(CASES / "regions.tmx")
    assert len(ElementTree.parse("x.tmx").findall("header")) == 1


@pytest.mark.parametrize("name", ["states-1.2.xlf", "states-2.xlf", "placeholders.xlf"])
def test_xliff_keeps_all_that_was_not_rejected(run_filter, name):
    run_filter(f"en-de={TABLES / name}", output="x.xlf", without=["markup"])
    assert Path("x.xlf").read_bytes() == (TABLES / name).read_bytes()


@pytest.mark.parametrize(
    "content",
    [
        XLIFF_1.format(TWO_SEGMENTS.format("Two dogs.", "")),
        XLIFF_2.format(
            '<unit id="u"><segment><source>One cat.</source><target>Eine Katze.</target></segment>'
            "<segment><source>Two dogs.</source><target>Two dogs.</target></segment></unit>"
        ),
    ],
    ids=["1.2", "2.0"],
)
def test_a_unit_with_a_good_and_a_bad_segment_is_parted(run_filter, content):
    Path("a.xlf").write_text(content)
    run_filter("a.xlf", output="kept.xlf", rejected="gone.xlf")
    assert read("kept.xlf") == [("One cat.", "Eine Katze.")]
    assert read("gone.xlf") == [("Two dogs.", "Two dogs.")]
    assert ElementTree.parse("gone.xlf").findtext(".//{*}note").startswith("copy")


@pytest.mark.parametrize(
    ("charset", "written"), [("UTF-8", "UTF-8"), ("ISO-8859-1", "ISO-8859-1"), ("UTF-16", "UTF-8")]
)
def test_a_catalogue_loses_only_its_rejected_entries(run_filter, charset, written):
    Path("de.po").write_bytes(CATALOGUE.format(charset).encode(charset))
    run_filter("en-de=de.po", output="kept.po", rejected="gone.po")
    header, good, copy, *rest = CATALOGUE.format(written).split("\n\n")
    assert Path("kept.po").read_bytes() == "\n\n".join([header, good, *rest]).encode(written)
    (gone,) = polib.pofile("gone.po")
    assert gone.tcomment.startswith("labse-jax: copy") and copy in Path("gone.po").read_text()


def test_two_catalogues_are_not_joined(run_filter):
    for name in ("a.po", "b.po"):
        Path(name).write_text(CATALOGUE.format("UTF-8"))
    with pytest.raises(UserError, match="filter each by itself"):
        run_filter("en-de=a.po", "en-de=b.po", output="x.po")


def test_added_properties_have_real_names(model_folder):
    Path("a").write_text("abc def\n")
    jobs.align("en=a", "en=a", output="x.tmx", model=model_folder, confidence=True, ids=True)
    types = [prop.get("type") for prop in ElementTree.parse("x.tmx").iter("prop")]
    assert types == ["x-score", "x-source-lines", "x-target-lines", "x-confidence"]


@pytest.mark.slow
def test_public_memories_are_parted_into_their_own_units(run_filter, public_data):
    languages = {"1A": "en-fr", "1C": "ja-en_GB", "1F": "en_GB-en_US", "1G": "en_US-en_GB"}
    languages |= {"1J_many": "en_US-en_GB", "1L": "en-fr_CA", "2A": "fr-en", "2C": "en-fr"}
    paths = sorted(public_data.glob("raw/tmx/**/*.tmx"))
    assert len(paths) == 10
    for path in paths:
        codes = languages.get(path.stem.removeprefix("ImportTest"))
        spec = f"{codes}={path}" if codes else str(path)
        # The compliance kit's "translations" are mostly in English.
        without = ["copy", "wrong_language"]
        assert run_filter(spec, output="x.tmx", rejected="y.tmx", without=without).rows
        originals, kept = iter(units(path)), units("x.tmx")
        assert all(unit in originals for unit in kept), path
        assert len(kept) + len(units("y.tmx")) == len(units(path))
