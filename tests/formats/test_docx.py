import pytest

from tests.formats.document_files import (
    docx_file,
    paragraph,
    read,
    read_file,
    relationships,
    run,
    word_part,
    zipped,
)
from tests.samples import CASES

RAISED = '<w:vertAlign w:val="superscript"/>'
SAMPLES = {
    "symbols.en.docx": [
        "Each tablet contains 50 μg of the active substance.",
        "Store the vials at −20 °C.",
        "The sample held 10⁶ cells.",
        "The test is valid if n is greater than 30.",
        "Wait 2-4 days before the next dose.",
    ],
    "math-sym.docx": [
        "If x=5 then stop.",
        "Use 5 μg at 20 °C, ±2.",
        "It has 10⁶ cells.",
        "Nice 😊 day.",
    ],
    "styles.docx": [
        "The sample holds 10⁶ cells per litre.",
        "Take 5 μg twice a day.",
        "Store at −20 °C.",
        "The limit is x=5 in all cases.",
        "Pay within 60 days.",
        "Staff must not accept gifts.",
        "Visible text goes on.",
        "See Table 2 below.",
        "Price",
        "12.50",
        "Last words.",
    ],
    "hidden-style.docx": ["Press the button."],
    "altchunk.docx": ["Cover page.", "The whole body of the report is here."],
    "dotmain.docx": ["Hello there."],
}


def style(key, properties="", name="", parent="", attributes=""):
    return (
        f'<w:style w:styleId="{key}" {attributes}><w:name w:val="{name or key}"/>'
        f'<w:basedOn w:val="{parent}"/><w:rPr>{properties}</w:rPr></w:style>'
    )


def styled(text, key, properties=""):
    return run(text, f'<w:rStyle w:val="{key}"/>{properties}')


def field(*instruction, result=""):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end")
    )
    code = "".join(
        part if part.startswith("<") else f"<w:r><w:instrText>{part}</w:instrText></w:r>"
        for part in instruction
    )
    return begin + code + (separate + run(result) if result else "") + end


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_say_what_word_shows(name):
    assert read_file(CASES / "documents" / name)[0] == SAMPLES[name]


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        (run("m", '<w:rFonts w:ascii="Symbol" w:hAnsi="Symbol"/>'), "μ"),
        (run("³", '<w:rFonts w:ascii="Symbol" w:hAnsi="Symbol"/>'), "≥"),
        (run("m³", '<w:rFonts w:hAnsi="Symbol"/>'), "m≥"),
        (run("mg", '<w:rFonts w:cs="Symbol" w:eastAsia="Symbol"/>'), "mg"),
        (run("mg", '<w:rFonts w:ascii="Segoe UI Symbol"/>'), "mg"),
        (styled("W", "Greek"), "Ω"),
        (styled("W", "Greek", '<w:rFonts w:asciiTheme="minorHAnsi"/>'), "W"),
        (run("\uf0b1\uf0e0"), "±→"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FC"/></w:r>', "✓"),
        ('<w:r><w:sym w:font="Symbol" w:char="00A3"/></w:r>', "≤"),
        ('<w:r><w:sym w:font="Arial" w:char="2264"/></w:r>', "≤"),
        (field('SYMBOL 176 \\f "Symbol" \\s 12'), "°"),
        (run("-", RAISED) + run("1/", RAISED) + run("2", RAISED), "^(-1/2)"),
        (styled("2", "Derived"), "²"),
        (styled("2", "Derived", '<w:vertAlign w:val="baseline"/>'), "2"),
        (run("2", '<w:vertAlign w:val="subscript"/>'), "₂"),
        (run("3", '<w:position w:val="6"/>'), "³"),
        (run("word", '<w:position w:val="6"/>'), "word"),
        (run("th", RAISED), "th"),
        (
            field("IF ", field("DOCPROPERTY Draft", result="yes"), ' = "yes"', result="Draft"),
            "Draft",
        ),
        (field("EQ \\* jc2 \\o\\ad(\\s\\up 9(かんじ),漢字)"), "漢字"),
        (
            f"<w:sdt><w:sdtContent><w:hyperlink>{run('link')}</w:hyperlink></w:sdtContent></w:sdt>",
            "link",
        ),
    ],
)
def test_a_run_says_what_it_shows(runs, expected):
    styles = style("Greek", '<w:rFonts w:ascii="Symbol"/>') + style("Up", RAISED)
    content = docx_file(paragraph(run("5"), runs, run("!")), styles + style("Derived", parent="Up"))
    assert read("docx", content)[0] == [f"5{expected}!"]


def test_hidden_text_follows_defaults_styles_and_direct_formatting():
    vanish, show = "<w:vanish/>", '<w:vanish w:val="0"/>'
    styles = (
        style("Secret", vanish)
        + style("Heir", parent="Secret")
        + style("Open", show, parent="Secret")
    )
    body = paragraph(run("One"), styled(" no", "Heir"), styled(" two", "Open"))
    # Hidden by both of its styles, a run is visible.
    body += paragraph(run("no"), run("Three", show), styled(" four", "Secret"), style="Heir")
    assert read("docx", docx_file(body, styles)) == (["One two", "Three four"], {"hidden text": 2})
    body = paragraph(run("no"), run("Yes", show))
    for styles in (
        f"<w:docDefaults><w:rPrDefault><w:rPr>{vanish}</w:rPr></w:rPrDefault></w:docDefaults>",
        style("Normal", vanish, attributes='w:type="paragraph" w:default="1"'),
    ):
        assert read("docx", docx_file(body, styles)) == (["Yes"], {"hidden text": 1})


def test_notes_follow_the_body_and_their_marks_are_no_exponents():
    def mark(number):
        return f'<w:r><w:rPr>{RAISED}</w:rPr><w:footnoteReference w:id="{number}"/></w:r>'

    body = paragraph(
        run("It cost 10"), mark(1), run(" or 20"), styled("7", "Ref"), run(" or 30"),
        field("NOTEREF _Ref1", result="1"), run(" euros."), run("2,3", RAISED),
        f"<w:del>{mark(2)}</w:del>",
    )  # fmt: skip
    notes = "".join(
        f'<w:footnote w:id="{number}">{paragraph(run(text))}</w:footnote>'
        for number, text in [(1, "With tax."), (2, "Deleted.")]
    )
    parts = {"word/footnotes.xml": word_part("footnotes", notes)}
    content = docx_file(body, style("Ref", RAISED, "footnote reference"), parts)
    expected = ["It cost 10 or 20 or 30 euros.", "With tax."]
    assert read("docx", content) == (expected, {"footnote marks": 4})


def test_what_is_left_out_is_counted_by_kind():
    body = paragraph(run("Start 1"), style="TOC1") + paragraph(run("make -j2"), style="Code")
    body += paragraph(
        run("Pay "), run("50", "<w:strike/>"), run("40."),
        '<w:r><w:commentReference/><w:object><o:OLEObject/></w:object></w:r>',
        '<w:r><w:sym w:font="Webdings" w:char="F061"/></w:r>',
    )  # fmt: skip
    body += paragraph(run("Text pasted from a web page."), style="Pre")
    styles = style("TOC1", name="toc 1") + style("Pre", name="HTML Preformatted")
    parts = {
        "word/_rels/document.xml.rels": relationships(("h", "header", "top.xml")),
        "word/top.xml": word_part("hdr", paragraph(run("Draft"))),
    }
    texts, left_out = read("docx", docx_file(body, styles, parts))
    assert texts == ["Pay 40.", "Text pasted from a web page."]
    assert left_out == {
        "entries in tables of contents": 1,
        "code blocks": 1,
        "struck text": 1,
        "comments": 1,
        "embedded objects": 1,
        "unknown symbols": 1,
        "headers and footers": 1,
    }


def test_a_text_box_comes_once_and_a_deleted_mark_joins_paragraphs():
    box = f"<w:txbxContent>{paragraph(run('In the box.'))}</w:txbxContent>"
    drawing = (
        f"<w:r><mc:AlternateContent><mc:Choice><w:drawing>{box}</w:drawing></mc:Choice>"
        f"<mc:Fallback><w:pict>{box}</w:pict></mc:Fallback></mc:AlternateContent></w:r>"
    )
    body = paragraph("<w:pPr><w:rPr><w:del/></w:rPr></w:pPr>", run("Be"), drawing)
    body += paragraph(run("fore it."))
    assert read("docx", docx_file(body))[0] == ["Before it.", "In the box."]


def test_parts_are_found_under_any_name():
    content = zipped(
        {
            "_rels/.rels": relationships(("r", "officeDocument", "/Text/Main%20Part.xml")),
            "text/main part.xml": word_part(
                "document", f"<w:body>{paragraph(run('Yes'), styled('no', 'S'))}</w:body>"
            ),
            "text/_rels/main part.xml.rels": relationships(("s", "styles", "../looks.xml")),
            "looks.xml": word_part("styles", style("S", "<w:vanish/>")),
        }
    )
    assert read("docx", content)[0] == ["Yes"]


def importing(name, content):
    parts = {
        "word/_rels/document.xml.rels": relationships(("c", "aFChunk", f"/{name}")),
        name: content,
    }
    return docx_file(f'<w:altChunk r:id="c"/>{paragraph(run("End."))}', parts=parts)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.htm", "<meta charset=cp1252><p>Größe.".encode("cp1252")),
        ("a.txt", "Größe.\r\n".encode("utf-16")),
        ("a.dat", docx_file(paragraph(run("Größe.")))),
        (
            "a.mht",
            'MIME-Version: 1.0\nContent-Type: multipart/related; boundary="b"\n\n--b\n'
            "Content-Type: text/html; charset=iso-8859-1\n"
            "Content-Transfer-Encoding: quoted-printable\n\n<p>Gr=F6=\n=DFe.</p>\n--b--\n",
        ),
    ],
    ids=["html", "text", "docx", "mhtml"],
)
def test_imported_files_are_read_in_their_place(name, content):
    assert read("docx", importing(name, content))[0] == ["Größe.", "End."]


def test_an_import_that_cannot_be_read_is_refused_by_name():
    with pytest.raises(ValueError, match=r"a\.rtf.*RTF.*save it again"):
        read("docx", importing("a.rtf", "{\\rtf1 Text}"))
    content = docx_file("")
    for _ in range(6):
        content = importing("a.docx", content)
    with pytest.raises(ValueError, match="deeper than the limit of 5"):
        read("docx", content)
