"""PDFs that real programs printed, and PDFs that are built here, one drawing operator at a time."""

import io
import random
import re
import zlib
from collections import Counter

import pypdfium2
import pytest
import regex
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

from benchmarks.pdf import percent_in_order
from labse_jax.formats.documents import pdf
from labse_jax.formats.documents.pdf import limits
from tests.samples import CASES

FOLDER = CASES / "documents"
HEIGHT = 800


def texts(content, left_out=None):
    return [unit.text for unit in pdf.read(content, Counter() if left_out is None else left_out)]


def case(name, left_out=None):
    return texts((FOLDER / name).read_bytes(), left_out)


def stream(data, entries=b""):
    packed = zlib.compress(data)
    head = b"<<%s/Filter/FlateDecode/Length %d>>" % (entries, len(packed))
    return b"%sstream\n%s\nendstream" % (head, packed)


def utf16(text):
    return text.encode("utf-16-be").hex()


def width_of(glyph):
    """In ems: nothing for a mark, a square for an ideograph, and half of that for all others."""
    if regex.fullmatch(r"\p{Mn}+", glyph):
        return 0
    return 1 if regex.match(r"[\u3000-\u9fff\uff00-\uffef]", glyph) else 0.5


class Printer:
    """Builds a PDF. Glyphs are named by their text, and drawn from left to right."""

    def __init__(self, font="Serif", unlisted=(), producer=""):
        self.pages = [[]]
        self.codes = {}
        self.font, self.unlisted, self.producer = font, unlisted, producer
        self.extra_objects, self.resources, self.ranges, self.descriptor = [], "", "", ""

    def draw(self, glyphs, x=50, y=200, size=10, actual_text=None, turn="1 0 0 1", font="F"):
        """Returns where the glyphs end. `y` runs down the page."""
        codes = "".join(f"{self.codes.setdefault(g, len(self.codes) + 1):04x}" for g in glyphs)
        operators = f"BT /{font} {size} Tf {turn} {x} {HEIGHT - y} Tm <{codes}> Tj ET"
        if actual_text is not None:
            operators = f"/Span <</ActualText <feff{utf16(actual_text)}>>> BDC {operators} EMC"
        self.pages[-1].append(operators)
        return x + size * sum(map(width_of, glyphs))

    def lines(self, *lines, y=200, **options):
        for index, line in enumerate(lines):
            self.draw(line, y=y + 12 * index, **options)
        return self

    def new_page(self):
        self.pages.append([])

    def content(self):
        listed = {g: code for g, code in self.codes.items() if g not in self.unlisted}
        table = "".join(f"<{code:04x}> <{utf16(glyph)}>\n" for glyph, code in listed.items())
        widths = " ".join(str(1000 * width_of(glyph)) for glyph in self.codes)
        first_page = 7 + len(self.extra_objects)
        kids = " ".join(f"{first_page + 2 * index} 0 R" for index in range(len(self.pages)))
        fonts = [
            f"<</Type/Font/Subtype/Type0/BaseFont/{name}/Encoding/Identity-H/ToUnicode 5 0 R"
            f"/DescendantFonts[<</Type/Font/Subtype/CIDFontType2/BaseFont/{name}/W[1[{widths}]]"
            f"/FontDescriptor<</FontName/{name}{self.descriptor}>>"
            "/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>>>]>>"
            for name in (self.font, "Courier")
        ]
        objects = [
            b"<</Type/Catalog/Pages 2 0 R>>",
            f"<</Type/Pages/Kids[{kids}]/Count {len(self.pages)}/MediaBox[0 0 600 {HEIGHT}]"
            f"/Resources<</Font<</F 3 0 R/Mono 4 0 R>>{self.resources}>>>>".encode(),
            *(font.encode() for font in fonts),
            stream(
                "begincmap 1 begincodespacerange <0000> <ffff> endcodespacerange\n"
                f"{len(listed)} beginbfchar\n{table}endbfchar {self.ranges} endcmap".encode()
            ),
            f"<</Producer({self.producer})>>".encode(),
            *self.extra_objects,
        ]
        for page in self.pages:
            objects.append(b"<</Type/Page/Parent 2 0 R/Contents %d 0 R>>" % (len(objects) + 2))
            objects.append(stream("\n".join(page).encode()))
        content, index = b"%PDF-1.7\n", b"0000000000 65535 f \n"
        for number, body in enumerate(objects, 1):
            index += b"%010d 00000 n \n" % len(content)
            content += b"%d 0 obj\n%s\nendobj\n" % (number, body)
        size = len(objects) + 1
        trailer = b"trailer<</Root 1 0 R/Info 6 0 R/Size %d>>\nstartxref\n%d\n%%%%EOF\n"
        return content + b"xref\n0 %d\n" % size + index + trailer % (size, len(content))

    def texts(self, left_out=None):
        return texts(self.content(), left_out)


def test_another_reader_agrees_with_the_printer_of_these_tests():
    page = pypdfium2.PdfDocument(Printer().lines("Grüße aus Köln").content())[0]
    assert page.get_textpage().get_text_range() == "Grüße aus Köln"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rtl.ar.pdf", "rtl.ar.expected.txt"),
        ("rtl-ligature.ar.pdf", "rtl.ar.expected.txt"),
        ("indic.hi.pdf", "indic.hi.expected.txt"),
    ],
)
def test_arabic_and_hindi_come_back_as_typed(name, expected):
    assert case(name) == (FOLDER / expected).read_text().splitlines()


def test_latin_words_numbers_and_brackets_keep_their_order_in_right_to_left_text():
    assert case("rtl-mixed.pdf") == [
        "الحكومة لا تريد زيادة الضرائب في عام 2024 لأن الاقتصاد (بحسب التقرير) لا يزال ضعيفا. "
        "قال الوزير إن شركة Microsoft Office ستفتح مكتبا جديدا في القاهرة خلال الأسبوع المقبل.",
        "הממשלה לא רוצה להעלות מסים בשנת 2024 כי הכלכלה (לפי הדוח) עדיין חלשה. "
        "השר אמר כי חברת Microsoft Office תפתח משרד חדש בחיפה בשבוע הבא.",
        "دولت نمی\u200cخواهد مالیات را در سال ۱۴۰۳ افزایش دهد، زیرا اقتصاد هنوز ضعیف است.",
    ]


def test_japanese_is_read_down_its_columns_and_without_its_ruby():
    first = (
        "政府は来年、税金を上げないと発表しました。経済がまだ弱いからです。"
        "大臣は新しい事務所を東京に開くと述べました。"
    )
    second = "二つ目の段落はここから始まります。読者はこれを右から左へ読みます。"
    left_out = Counter()
    assert case("vertical.pdf") == [first, second]
    assert case("ruby.pdf", left_out) == [first] and list(left_out) == ["ruby annotations"]


@pytest.mark.parametrize("tagged", [True, False])
def test_cells_without_rules_and_list_items_are_units(tagged):
    content = (FOLDER / "table.en.pdf").read_bytes()
    assert b"/StructTreeRoot" in content
    if not tagged:
        content = content.replace(b"/StructTreeRoot", b"/SomethingElse_")
    assert texts(content) == [
        "If the pump does not work, look for the fault in this table.",
        *("Problem", "Remedy"),
        *("The motor does not start", "Check the fuse"),
        *("The housing becomes hot", "Clean the air filter"),
        *("Water leaks from the hose", "Replace the seal"),
        *("The display stays dark", "Charge the battery"),
        *("Switch off the pump", "Close the inlet valve", "Drain the tank"),
    ]


def test_a_range_and_an_address_are_whole_again():
    assert case("linebreak.en.pdf") == [
        "The programme for the rural schools covers the years 2019–2023 and is described in full "
        "on the page at https://example.org/schools, where anyone can read it."
    ]


def test_columns_exponents_letter_spacing_and_a_drop_cap_read_as_printed():
    columns, *others = case("cols.pdf")
    assert "Work on it began in June and is expected to last for three years." in columns
    assert others == [
        "Water is H₂O and the area is 40 m², with 10⁶ cells in 5 km² of it. The 1st value is 2¹⁰.",
        "SPACED HEADING HERE",
        "Once upon a time there was a small village at the foot of a tall mountain where the "
        "people lived quietly and kept sheep and goats through all the long winters that came to "
        "that country every year.",
    ]


def test_similar_first_lines_are_no_running_header():
    left_out = Counter()
    found = case("steps.pdf", left_out)
    assert found[::2] == [f"Tighten screw {n} to {5 * n} Nm." for n in range(1, 7)]
    assert len(found) == 12 and not left_out


def test_what_recurs_or_counts_the_pages_is_left_out_and_counted():
    printer, left_out = Printer(), Counter()
    tasks = ["Oil the chain.", "Clean the filter.", "Close the lid.", "Start the motor."]
    for number, task in enumerate(tasks, 1):
        printer.draw("Pump manual", y=40, size=8)
        printer.draw(f"Step {number}", y=90)
        printer.draw(task)
        printer.draw(f"Page {number} of 4", y=740)
        printer.new_page()
    assert printer.texts(left_out) == [
        text for number, task in enumerate(tasks, 1) for text in (f"Step {number}", task)
    ]
    assert left_out == {"running headers and page numbers": 8}


def test_two_pages_of_many_may_begin_alike():
    printer = Printer()
    headings = ["Exercises", "Sums", "Angles", "Exercises", "Roots", "Powers"]
    for heading in headings:
        printer.draw(heading, y=90)
        printer.draw("Read this first.")
        printer.new_page()
    assert printer.texts()[::2] == headings


def test_a_font_that_writes_downwards_is_read_from_the_right():
    printer = Printer()
    printer.draw("政府は来年、税金を上げないと発", 300)
    printer.draw("表しました。", 285)
    content = printer.content().replace(b"Identity-H", b"Identity-V")
    assert texts(content) == ["政府は来年、税金を上げないと発表しました。"]


def test_a_raised_number_goes_only_if_it_marks_a_footnote():
    printer, left_out = Printer(), Counter()
    x = 50
    for words, raised in (("The ice melts", "1"), (" at 10", "1"), (" bar per litre", "3")):
        x = printer.draw(raised, printer.draw(words, x), y=196, size=7)
    printer.draw(" of water.", x)
    printer.draw("At sea level.", printer.draw("1", y=497, size=5), y=500, size=8)
    assert printer.texts(left_out) == [
        "The ice melts at 10¹ bar per litre³ of water.",
        "At sea level.",
    ]
    assert left_out == {"footnote marks": 2}


@pytest.mark.parametrize(
    ("end", "start", "joined"),
    [
        ("pages 120–", "135 again", "120–135"),
        ("at https://", "example.org today", "https://example.org"),
        ("www.example.", "org/a today", "www.example.org/a"),
        ("http://a.org/my-", "page today", "http://a.org/my-page"),
        ("http://a.org/x?y", "=1 today", "http://a.org/x?y=1"),
        ("www.example.org", "today again", "www.example.org today"),
        ("www.example.org.", "Then go on", "www.example.org. Then"),
        ("one thing –", "another one", "thing – another"),
        ("either and/", "or again", "and/or"),
        ("the EU-", "Kommission again", "EU-Kommission"),
        ("the pre-", "and post-war", "pre- and"),
        ("the infor-", "mation again", "information again"),
        ("the well-", "known again", "well-known again"),
    ],
)
def test_line_ends(end, start, joined):
    first = f"This well-known information is what we read in {end}"
    (found,) = Printer().lines(first, f"{start}.").texts()
    assert joined in found


def test_korean_lines_that_break_inside_words_get_no_space_there():
    lines = [
        "정부는 내년에 세금을 올리지 않겠다고 발표했습",
        "니다. 장관은 새로운 사무실을 서울에 열고 경제",
        "를 살리겠다고 말했습니다. 정부는 이번 계획을",
        "국회에 보냈습니다.",
    ]
    assert Printer().lines(*lines).texts() == [f"{''.join(lines[:3])} {lines[3]}"]


def test_columns_that_are_drawn_row_by_row_are_read_one_after_the_other():
    left = ["The harbour was rebuilt after the", "storm, and the boats came back to", "it in May."]
    right = ["A museum now tells the story, and", "it shows the letters that people", "wrote then."]
    printer = Printer()
    for index, row in enumerate(zip(left, right, strict=True)):
        printer.draw(row[0], 50, 200 + 12 * index)
        printer.draw(row[1], 300, 200 + 12 * index)
    assert printer.texts() == [" ".join(left), " ".join(right)]


def test_the_longest_entry_of_a_table_ends_at_its_column():
    printer = Printer()
    rows = [("no water", "open the tap"), ("the motor hums", "check the fuse"), ("heat", "wait")]
    for index, (fault, remedy) in enumerate(rows):
        printer.draw(fault, 50, 200 + 12 * index)
        printer.draw(remedy, 124, 200 + 12 * index)
    assert printer.texts() == [cell for row in rows for cell in row]


def test_a_date_is_no_list_item():
    printer = Printer().lines("1. Pumpe ausschalten", "2. Tank entleeren")
    printer.draw("9. Mai ist ein Feiertag.", y=260)
    assert printer.texts() == ["Pumpe ausschalten", "Tank entleeren", "9. Mai ist ein Feiertag."]


def test_monospaced_prose_stays_and_code_and_watermarks_are_counted():
    printer, left_out = Printer(), Counter()
    printer.draw("The program prints this message when it has finished its work on the files:")
    printer.draw("Please restart the computer", y=240, font="Mono")
    printer.draw("if (done) { exit(0); }", y=280, font="Mono")
    printer.draw("DRAFT", 200, 500, size=60, turn="0.7 0.7 -0.7 0.7")
    printer.draw("A turned caption", 500, 600, turn="0 1 -1 0")
    assert printer.texts(left_out)[1:] == ["Please restart the computer", "A turned caption"]
    assert left_out == {"code blocks": 1, "characters of slanted text, such as watermarks": 5}


def test_text_that_is_printed_twice_for_boldness_comes_once():
    printer = Printer()
    printer.draw("All goods")
    printer.draw("All goods", 50.3)
    assert printer.texts() == ["All goods"]


def test_an_accent_that_is_drawn_apart_joins_its_letter():
    printer = Printer()
    x = printer.draw("sch")
    printer.draw("¨", x)
    printer.draw("on", x)
    assert printer.texts() == ["schön"]


def test_a_font_s_own_raised_and_lowered_figures_are_told_by_their_outlines():
    heights = {".notdef": (0, 700), "1": (0, 700), "6": (350, 750), "2": (-150, 250)}
    outlines = {}
    for name, (bottom, top) in heights.items():
        pen = TTGlyphPen(None)
        pen.moveTo((0, bottom))
        pen.lineTo((300, top))
        pen.lineTo((300, bottom))
        pen.closePath()
        outlines[name] = pen.glyph()
    font, file = FontBuilder(1000), io.BytesIO()
    font.setupGlyphOrder(list(heights))
    font.setupGlyf(outlines)
    font.setupHorizontalMetrics(dict.fromkeys(heights, (300, 0)))
    font.setupHorizontalHeader()
    font.setupPost()
    font.save(file)
    printer = Printer().lines("162")
    printer.extra_objects, printer.descriptor = [stream(file.getvalue())], "/FontFile2 7 0 R"
    assert texts(printer.content().replace(b"500.0", b"300.0")) == ["1⁶₂"]


def test_the_symbol_font_gives_greek_letters():
    assert Printer(font="SymbolMT").lines("5 \uf06d").texts()[0] in ("5 μ", "5 µ")


@pytest.mark.parametrize(
    ("visual", "logical"),
    [
        (".(הזה) םלועה", "העולם (הזה)."),
        (".)הזה( םלועה", "העולם (הזה)."),
        (".םויה )BBC( תרבח", "חברת (BBC) היום."),
        (".םויה 50%-ב הלע", "עלה ב-50% היום."),
        (".مويلا %50 ةبسنب", "بنسبة 50% اليوم."),
        (".مويلا 2023-2019 نيب", "بين 2019-2023 اليوم."),
        (".םויה Windows 10 (Home) םע", "עם Windows 10 (Home) היום."),
        (".םויב mg 5 חק", "קח 5 mg ביום."),
        ("It means םלוע םולש in Hebrew.", "It means שלום עולם in Hebrew."),
        ("שלום לכם עולם קטן.", "שלום לכם עולם קטן."),
    ],
)
def test_logical_order(visual, logical):
    assert Printer().lines(visual).texts() == [logical]


def test_a_last_line_in_latin_letters_takes_the_direction_of_its_paragraph():
    printer = Printer()
    end = printer.draw("לש השדחה הנכותה תא ונניקתה לומתא ברעב")
    printer.draw(".Microsoft Office", end - 85, 212)
    assert printer.texts() == ["בערב אתמול התקיננו את התוכנה החדשה של Microsoft Office."]


def test_libreoffice_may_leave_glyphs_of_a_cluster_unlisted_and_other_programs_may_not():
    glyphs = ["कि", "-", "सा", "-", "न"]
    assert Printer(unlisted="-", producer="LibreOffice").lines(glyphs).texts() == ["किसान"]
    with pytest.raises(ValueError, match="do not say which letters"):
        Printer(unlisted="-").lines(glyphs).texts()


@pytest.mark.parametrize(
    ("options", "line", "cause"),
    [
        ({"unlisted": "e"}, "The letters here are not named.", "do not say which letters"),
        ({"font": "KrutiDev010"}, "Hkkjr ljdkj dk", "do not say which letters"),
        ({}, "िकसान बािरश का िदन िगनते हैं", "vowel signs out of place"),
        ({}, "Ïðèâåò äîðîãèå äðóçüÿ", "name the wrong letters"),
    ],
)
def test_garbled_text_is_refused_with_its_cause(options, line, cause):
    with pytest.raises(ValueError, match=f"{cause}.*run OCR"):
        Printer(**options).lines(line).texts()


def test_a_little_damage_in_a_sound_document_is_visible_or_left_out_and_counted():
    printer, left_out = Printer(unlisted="§"), Counter()
    printer.lines(*["one two three four five six seven eight nine ten eleven twelve"] * 30)
    printer.draw("Only one letter is mi§sing from this line.", y=580)
    printer.draw("A§l gon§.", y=610)
    assert printer.texts(left_out)[1:] == ["Only one letter is mi\ufffdsing from this line."]
    assert left_out == {"garbled paragraphs": 1, "glyphs that name no character": 1}


def test_files_without_text_are_refused_with_their_cause():
    whole = (FOLDER / "island.pdf").read_bytes()
    for content, cause in (
        (Printer().content(), "no text layer"),
        ((FOLDER / "encrypted.pdf").read_bytes(), "encrypted"),
        (whole[: len(whole) // 2], "damaged"),
        (b"Plain text.", "not a PDF"),
    ):
        with pytest.raises(ValueError, match=cause):
            texts(content)


def test_a_wrong_index_of_objects_is_got_past():
    content = Printer().lines("Still here.").content()
    assert texts(re.sub(rb"startxref\n\d+", b"startxref\n7", content)) == ["Still here."]


@pytest.mark.parametrize(
    ("name", "value"),
    [("MAX_PAGES", 1), ("MAX_GLYPHS_ON_A_PAGE", 5), ("MAX_GLYPHS", 15), ("MAX_CONTENT_MIB", 0)],
)
def test_pages_and_glyphs_are_limited(monkeypatch, name, value):
    printer = Printer().lines("One page.")
    printer.new_page()
    printer.lines("Two pages.")
    assert len(printer.texts()) == 2
    monkeypatch.setattr(limits, name, value)
    with pytest.raises(ValueError, match="limit"):
        printer.texts()


def test_small_files_that_would_expand_without_bound_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STREAM_MIB", 1)
    monkeypatch.setattr(limits, "MAX_FORMS_ON_A_PAGE", 100)
    zipped, ranged, nested = (Printer().lines("Text.") for _ in range(3))
    zipped.pages[0].append(" " * (2 << 20))
    ranged.ranges = "1 beginbfrange <00000000> <ffffffff> <0041> endbfrange"
    forms = [f"/X{level + 1} Do ".encode() * 10 for level in range(9)]
    nested.extra_objects = [stream(form, b"/Subtype/Form/BBox[0 0 1 1]") for form in forms]
    nested.resources = f"/XObject<<{''.join(f'/X{n} {7 + n} 0 R' for n in range(9))}>>"
    nested.pages[0].append("/X0 Do")
    for printer, cause in ((zipped, "unzipping"), (ranged, "a font"), (nested, "nested")):
        with pytest.raises(ValueError, match=cause):
            printer.texts()


# Model-written. Each script's words, and what ends its sentences.
VOCABULARY = {
    "latin": ("the Größe été naïve Việt office żółć well-known", "."),
    "greek": ("νερό θάλασσα Αθήνα ψωμί ήλιος", "."),
    "cyrillic": ("вода море Москва хлеб ёлка", "."),
    "arabic": ("لا السلام مدرسة إلى كتابًا الطلاب مُعَلِّم آخر", "."),
    "persian": ("کتاب می\u200cخواهد پنجره گفت آب", "."),
    "hebrew": ("שלום מים ספר לחם עולם בַּיִת", "."),
    "devanagari": ("किसान विद्यालय परीक्षा स्वास्थ्य कर्म हैं", "।"),
    "bengali": ("কৃষক বিদ্যালয় পরীক্ষা কোথায় দেশে", "।"),
    "tamil": ("பள்ளி கொடி தேர்வு விவசாயி", "."),
    "thai": ("น้ำ โรงเรียน ที่นี่ ผู้ใหญ่ เก็บ", ""),
    "japanese": ("政府 税金 発表しました コーヒー 「東京」", "。"),
}
RIGHT_TO_LEFT = ("arabic", "persian", "hebrew")
SYMBOLS = ["10⁶", "H₂O", "3.14", "1,250", "۱۴۰۳", "Office", "≤", "×", "→", "&", "µg", "Ω"]


def random_paragraphs(generator, script, count):
    """Lists of words. No symbol follows another: right-to-left print would not show their order."""
    vocabulary, full_stop = VOCABULARY[script]
    paragraphs = []
    for _ in range(count):
        words = []
        for _ in range(generator.randint(8, 30)):
            if words and generator.random() < 0.2:
                words.append(generator.choice(SYMBOLS))
            words.append(
                generator.choice(["{}"] * 8 + ["({})", "{},"]).format(
                    generator.choice(vocabulary.split())
                )
            )
        paragraphs.append([*words, vocabulary.split()[0] + full_stop])
    return paragraphs


def visual_clusters(words, right_to_left):
    if not right_to_left:
        return regex.findall(r"\X", " ".join(words))
    clusters = []
    for word in reversed(words):
        in_word = regex.findall(r"\X", word)
        clusters += [*(in_word if word in SYMBOLS else in_word[::-1]), " "]
    return clusters[:-1]


@pytest.mark.parametrize("script", VOCABULARY)
@pytest.mark.parametrize("seed", range(4))
def test_random_text_comes_back_in_order_however_it_is_drawn(script, seed):
    generator = random.Random(f"{script} {seed}")
    draws_spaces, uses_actual_text, mirrors = seed % 2, seed // 2, generator.random() < 0.5
    right_to_left = script in RIGHT_TO_LEFT
    paragraphs = random_paragraphs(generator, script, 4)
    printer, y = Printer(unlisted=["?"]), 180
    for words in paragraphs:
        lines = [[]]
        for word in words:
            if sum(map(width_of, visual_clusters([*lines[-1], word], False))) > 30:
                lines.append([])
            lines[-1].append(word)
        for line in lines:
            clusters = visual_clusters(line, right_to_left)
            x = 350 - 10 * sum(map(width_of, clusters)) if right_to_left else 50
            placed = []
            for cluster in clusters:
                is_mirrored = right_to_left and mirrors
                shape = (
                    {"(": ")", ")": "(", "≤": "≥"}.get(cluster, cluster) if is_mirrored else cluster
                )
                if cluster != " " or draws_spaces or script == "japanese":
                    placed.append((x, shape))
                x += 10 * width_of(cluster)
            # Programs draw a line in any order.
            generator.shuffle(placed)
            for x, shape in placed:
                if uses_actual_text and len(shape) > 1:
                    printer.draw(["?"], x, y, actual_text=shape)
                else:
                    printer.draw([shape], x, y)
            y += 12
        y += 10
    expected = [" ".join(words) for words in paragraphs]
    if script in ("thai", "japanese"):
        # A space at the end of a line is not drawn, and these scripts do not imply one.
        assert [x.replace(" ", "") for x in printer.texts()] == [
            x.replace(" ", "") for x in expected
        ]
    else:
        assert printer.texts() == expected


@pytest.mark.parametrize(
    ("name", "expected", "least"),
    [
        ("BidiSample.pdf", "BidiSample.pdf.txt", 100),
        ("hello3.pdf", "hello3.pdf.txt", 100),
        ("PDFBOX-4531-bidi-ligature-1.pdf", "PDFBOX-4531-bidi-ligature-1.pdf.txt", 100),
        ("PDFBOX-4531-bidi-ligature-2.pdf", "PDFBOX-4531-bidi-ligature-2.pdf.txt", 100),
        # The expected text has Markdown's signs, and a vowel mark as a word of its own.
        ("right_to_left_01.pdf", "right_to_left_01.md", 97),
    ],
)
def test_other_projects_samples(public_data, name, expected, least):
    folder = public_data / "raw/pdf"
    found = "\n".join(texts((folder / name).read_bytes()))
    assert percent_in_order((folder / expected).read_text(), found) >= least
