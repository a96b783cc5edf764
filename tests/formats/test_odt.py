"""LibreOffice saved `dosage.odt`. The expected text is what it prints of that file."""

import pytest

from tests.formats.document_files import MATHML, odt_file, odt_style, read, read_file, span
from tests.samples import CASES


def test_samples_say_what_libreoffice_shows():
    assert read_file(CASES / "documents/cond.odt") == (["Shown word here."], {"hidden text": 2})
    texts, left_out = read_file(CASES / "documents/dosage.odt")
    assert texts == [
        "Dosage",
        "Take 5 μg or 6 μg of H₂O with 10⁶ cells ✓. Pay 40 in sixty days.",
        "A shown and word, yes.",
        "Shown paragraph.",
        "Shown section.",
        "漢字を読む。",
        "In a box.",
        "The note.",
    ]
    once = ["tracked deletions", "struck text", "comments", "ruby readings", "footnote marks"]
    assert left_out == {"hidden text": 5, **dict.fromkeys(once, 1)}


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ('style:text-position="33% 58%"', "x²"),
        ('style:text-position="sub 58%"', "x₂"),
        ('style:text-position="0% 100%"', "x2"),
        ('style:text-position="5% 100%"', "x2"),
        ('text:display="none"', "x"),
        ('text:display="true"', "x2"),
        ('style:text-line-through-style="none"', "x2"),
    ],
)
def test_formatting_is_inherited_from_a_parent_style(properties, expected):
    styles = odt_style("Parent", properties) + odt_style("T1", "", parent="Parent")
    assert read("odt", odt_file(f"<text:p>x{span('2', 'T1')}</text:p>", styles))[0] == [expected]


def test_a_span_overrides_its_paragraph_and_families_do_not_mix():
    styles = odt_style("S", 'text:display="none"', "paragraph") + odt_style(
        "S", 'text:display="true"'
    )
    body = f'<text:p text:style-name="S">no {span("Yes", "S")}</text:p>'
    assert read("odt", odt_file(body, styles)) == (["Yes"], {"hidden text": 1})


def test_a_formula_is_part_of_its_sentence_and_a_chart_is_counted():
    def frame(name):
        return (
            f'<draw:frame><draw:object xlink:href="./{name}"/><svg:desc>no</svg:desc></draw:frame>'
        )

    parts = {
        "Object 1/content.xml": f"<math {MATHML}><msup><mi>r</mi><mn>2</mn></msup></math>",
        "Object 2/content.xml": "<chart/>",
    }
    body = f"<text:p>It is {frame('Object 1')} wide.{frame('Object 2')}</text:p>"
    assert read("odt", odt_file(body, parts=parts)) == (["It is r² wide."], {"embedded objects": 1})


def test_deleted_text_that_stays_in_place_is_left_out():
    body = (
        '<text:tracked-changes><text:changed-region text:id="a"><text:deletion/>'
        "</text:changed-region></text:tracked-changes>"
        '<text:p>In <text:change-start text:change-id="a"/>'
        '30<text:change-end text:change-id="a"/>60 days.</text:p>'
    )
    assert read("odt", odt_file(body)) == (["In 60 days."], {"tracked deletions": 1})


def test_a_style_drops_a_paragraph_only_if_it_holds_code():
    body = "".join(
        f'<text:p text:style-name="{style}">{text}</text:p>'
        for style, text in [
            ("Preformatted_20_Text", "A text file that was opened"),
            ("Preformatted_20_Text", "in Writer has this style."),
            ("Postal_20_Code", "SW1A 1AA"),
            ("Preformatted_20_Text", "x = f(y)"),
        ]
    )
    texts, left_out = read("odt", odt_file(body))
    assert texts == ["A text file that was opened", "in Writer has this style.", "SW1A 1AA"]
    assert left_out == {"code blocks": 1}
