import pytest

from labse_jax.formats.documents.scripts import subscript, superscript
from tests.formats.document_files import MATHML, docx_file, paragraph, read, run, xhtml_page


def omml(name, properties="", **arguments):
    inside = "".join(f"<m:{key}>{terms(value)}</m:{key}>" for key, value in arguments.items())
    return f"<m:{name}><m:{name}Pr>{properties}</m:{name}Pr>{inside}</m:{name}>"


def terms(text):
    return text if text.startswith("<") else f"<m:r><m:t>{text}</m:t></m:r>"


EQUATIONS = {
    "x²": (omml("sSup", e="x", sup="2"), "<msup><mi>𝑥</mi><mn>2</mn></msup>"),
    "eʳ": (omml("sSup", e="e", sup="r"), "<msup><mi>e</mi><mi>r</mi></msup>"),
    "xᵢ²": (
        omml("sSubSup", e="x", sub="i", sup="2"),
        "<msubsup><mi>x</mi><mi>i</mi><mn>2</mn></msubsup>",
    ),
    "(a+b)/2": (
        omml("f", num="a+b", den="2"),
        "<mfrac><mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow><mn>2</mn></mfrac>",
    ),
    "1/(2a)": (
        omml("f", num="1", den="2a"),
        "<mfrac><mn>1</mn><mrow><mn>2</mn><mo>&InvisibleTimes;</mo><mi>a</mi></mrow></mfrac>",
    ),
    "1 1/2": (
        terms("1") + omml("f", num="1", den="2"),
        "<mn>1</mn><mfrac><mn>1</mn><mn>2</mn></mfrac>",
    ),
    "³√y": (omml("rad", deg="3", e="y"), "<mroot><mi>y</mi><mn>3</mn></mroot>"),
    "sin x": (omml("func", fName="sin", e="x"), "<mi>sin</mi><mo>&af;</mo><mi>x</mi>"),
    "x\u0304": (
        omml("acc", '<m:chr m:val="¯"/>', e="x"),
        "<mover><mi>x</mi><mo>¯</mo></mover>",
    ),
    "[a]": (
        omml("d", '<m:begChr m:val="["/><m:endChr m:val="]"/>', e="a"),
        '<mfenced open="[" close="]"><mi>a</mi></mfenced>',
    ),
    "∫₀^∞ f": (
        omml("nary", sub="0", sup="∞", e="f"),
        "<msubsup><mo>∫</mo><mn>0</mn><mi>∞</mi></msubsup><mi>f</mi>",
    ),
    "¹⁴C": (
        omml("sPre", sup="14", e="C"),
        "<mmultiscripts><mi>C</mi><mprescripts/><none/><mn>14</mn></mmultiscripts>",
    ),
    "a; b": (
        f"<m:m><m:mr><m:e>{terms('a')}</m:e></m:mr><m:mr><m:e>{terms('b')}</m:e></m:mr></m:m>",
        "<mtable><mtr><mtd><mi>a</mi></mtd></mtr><mtr><mtd><mi>b</mi></mtd></mtr></mtable>",
    ),
}


@pytest.mark.parametrize("expected", EQUATIONS)
def test_an_equation_reads_the_same_in_both_markups(expected):
    office_math, mathml = EQUATIONS[expected]
    body = paragraph(run("If "), f"<m:oMath>{office_math}</m:oMath>", run(" holds."))
    assert read("docx", docx_file(body))[0] == [f"If {expected} holds."]
    annotated = f"<semantics><!-- x --><mrow>{mathml}</mrow><annotation>no</annotation></semantics>"
    math = f"<math {MATHML}>{annotated}</math>"
    for extension in ("html", "xhtml"):
        assert read(extension, xhtml_page(f"<p>If {math} holds.</p>"))[0] == [
            f"If {expected} holds."
        ]


@pytest.mark.parametrize(
    ("raised", "expected"),
    [
        ("−12", "⁻¹²"),
        ("2+ ", "²⁺ "),
        ("n", "ⁿ"),
        ("0.5", "^0.5"),
        ("٢", "^٢"),
        ("st", "st"),
        ("ème", "ème"),
        ("й", "й"),
        ("o", "º"),
        ("TM", "™"),
        ("®", "®"),
        ("see below", " see below"),
    ],
)
def test_superscripts(raised, expected):
    assert superscript(raised) == expected


def test_subscripts():
    assert [subscript(text) for text in ("12", "max", "eff", "b+1")] == [
        "₁₂",
        "ₘₐₓ",
        "_eff",
        "_(b+1)",
    ]
