import pytest

from labse_jax import UserError
from labse_jax.formats.dumps.pages import read_html
from tests.formats.document_files import read, read_file, xhtml_page
from tests.samples import CASES

FOLDER = CASES / "documents"
PROSE = "The ferry leaves the harbour every hour, and bicycles travel free of charge."
LINKS = "<a href=/>Home</a> <a href=/a>About</a> <a href=/b>Contact</a>"


def test_a_class_name_drops_nothing():
    texts, left_out = read_file(FOLDER / "cards.html")
    assert texts[1] == "The sample holds 10⁶ cells per litre, and 1¹/₂ cups."
    assert texts[4:] == [
        "The soup is made of fresh tomatoes.",
        "We store three cookies on your device.",
        "Opening hours",
        "We open at nine.",
        "Closed on Sundays.",
        "Can I bring my dog?",
        "Yes, dogs are welcome.",
        "Great food.",
        "Said a happy guest.",
        "News of the week",
        *("Dish", "Price", "Soup", "5"),
    ]
    assert not left_out
    assert read_html((FOLDER / "cards.html").read_bytes()).lines == texts


@pytest.mark.parametrize(
    "markup",
    [
        "<article><p>Text</p><footer>Kept</footer></article>",
        "<div class=card><header>Kept</header><p>Text</p></div>",
        "<div class=card-header><a href=#a>Kept</a></div>",
        "<div class=menu><p>Kept</p><p>Soup of the day</p></div>",
        "<footer class=card-footer>Kept</footer>",
        "<aside>Kept</aside>",
        "<div class=sidebar>Kept</div>",
        "<ul><li><a href=/a>Kept</a><li><a href=/b>Further reading</a></ul>",
    ],
)
def test_content_that_only_resembles_boilerplate_is_kept(markup):
    page = f"<h1>Ferry</h1><p>{PROSE}</p>{markup}"
    assert "Kept" in read("html", page)[0] and "Kept" in read_html(page.encode()).lines


@pytest.mark.parametrize(
    ("markup", "label"),
    [
        ("<nav>Home</nav>", "navigation"),
        ("<div role=navigation>Home</div>", "navigation"),
        (f"<div class=main-menu>{LINKS}</div>", "navigation"),
        (f"<aside>{LINKS}</aside>", "navigation"),
        ("<div><footer>© Ferries</footer></div>", "headers and footers"),
        ("<div id=footer>Imprint</div>", "headers and footers"),
    ],
)
def test_boilerplate_is_left_out_and_counted(markup, label):
    assert read("html", f"<p>{PROSE}</p>{markup}") == ([PROSE], {label: 1})


def test_a_document_keeps_the_prose_around_its_main_content_and_a_crawl_does_not():
    page = f"<header><nav>{LINKS}</nav><h1>Ferry</h1></header><main>{PROSE}</main><p>Ask us.<p>Top"
    assert read("html", page)[0] == ["Ferry", PROSE, "Ask us."]
    assert read_html(page.encode()).lines == [PROSE]


@pytest.mark.parametrize("start", ["<nav>", "<header>", "<div style=display:none>"])
def test_a_wrapper_around_the_whole_page_hides_nothing(start):
    assert read("html", f"{start}<p>{PROSE}</p>")[0] == [PROSE]


@pytest.mark.parametrize(
    ("css", "markup", "expected"),
    [
        ("", "H<sub>2</sub>O on the 1<sup>st</sup>", "H₂O on the 1st"),
        ("", "e<sup>x<sup>2</sup></sup>", "e^(x^2)"),
        ("", "10<span style='vertical-align: super'>6</span>", "10⁶"),
        ("p > .a { vertical-align: 0.4em }", "10<span class=a>6</span>", "10⁶"),
        (".a { font-size: .58em; position: relative; top: .33em }", "O<i class=a>2</i>", "O₂"),
        ("sup { vertical-align: baseline }", "10<sup>6</sup>", "10⁶"),
        ("", "5 <font face=Symbol>m</font>g", "5 μg"),
        (".a { font-family: 'Symbol', serif }", "5 <span class=a>m</span>g", "5 μg"),
        (".a { font-family: Arial, Symbol }", "5 <span class=a>m</span>g", "5 mg"),
        ("", "<font face=Symbol>Plain words</font> &#xF0B1;2", "Plain words ±2"),
        ("", "10<sup><a href=#n>2</a></sup> or 20<a href=#n><sup>3</sup></a>", "10 or 20"),
        ("", "10<a href=#n>[2]</a> as in <a href=#b>[3]</a>", "10 as in [3]"),
        ("", "<a href=u#m>5 m<sup>2</sup></a>", "5 m²"),
        ("", "High.<sup>12</sup> 元素，<sup>14</sup>C", "High. 元素，¹⁴C"),
        ("", "Click <button>Save</button> now", "Click Save now"),
        ("", "Pay <del>50</del> <s>45</s> <ins>40</ins>", "Pay 40"),
        (".a { display: none }", "One <b class=a>no</b>", "One"),
        (".a { display: none } .a.b { display: inline }", "One <b class='a b'>two</b>", "One two"),
        (".a { display: none !important }", "One <b class=a style=display:inline>no</b>", "One"),
        ("@media print { .a { display: none } }", "One <b class=a>two</b>", "One two"),
        ("@media screen { .a { display: none } }", "One <b class=a>no</b>", "One"),
        (
            r".a { display: none } @media (min-width: 9em) { .md\:b { display: inline } }",
            "One <b class='a md:b'>two</b>",
            "One two",
        ),
        (".a::before, .a:hover { display: none }", "One <b class=a>two</b>", "One two"),
        ("", "<i style=visibility:hidden>no <b style=visibility:visible>Yes</b></i>", "Yes"),
        ("", "<i aria-controls=a>Why?</i> <b id=a hidden>So.</b>", "Why? So."),
        ("", "<ruby>漢<rp>(</rp><rt>かん</rt><rp>)</rp></ruby>字", "漢字"),
    ],
)
def test_a_paragraph_says_what_it_shows(css, markup, expected):
    assert read("html", f"<style>{css}</style><p>{markup}</p>")[0] == [expected]


def test_preformatted_prose_is_kept_and_code_is_counted():
    page = "<pre>Dear Anna,\nwe have arrived.</pre><pre>x = f(y)</pre><pre><code>Done.</code></pre>"
    page += "<p><code>make all</code></p><table><td><code>--force</code></table>"
    assert read("html", page) == (["Dear Anna, we have arrived.", "--force"], {"code blocks": 3})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("script.xhtml", ["First part is here.", "Second part is here.", "Third part is here."]),
        ("xhtml-empty.xhtml", ["First paragraph.", "Second paragraph."]),
    ],
)
def test_a_self_closed_tag_swallows_nothing_under_any_name(name, expected):
    content = (FOLDER / name).read_bytes()
    assert read_file(FOLDER / name)[0] == read("html", content)[0] == expected
    assert read_html(content.partition(b"?>")[2]).lines == expected


def test_xhtml_is_xml_with_the_entities_of_html():
    page = (
        '<!DOCTYPE html [<!ENTITY ship "Ariadne">]><h:html xmlns:h="http://www.w3.org/1999/xhtml">'
        "<h:body><h:p>&ship; &eacute;&amp;lt; <![CDATA[a<b &amp;]]></h:p><h:p>Next</h:p>"
        "</h:body></h:html>"
    )
    assert read("xhtml", page)[0] == ["Ariadne é&lt; a<b &amp;", "Next"]


@pytest.mark.parametrize(
    "doctype", ["", '<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.1//EN" "x.dtd">']
)
def test_xhtml_that_is_not_well_formed_is_read_as_html(doctype):
    page = xhtml_page("<p>Fish &chips;</p><script/><p>Next</p>").replace("?>", f"?>{doctype}")
    assert read("xhtml", page)[0] == ["Fish &chips;", "Next"]


def test_an_external_entity_is_not_read(tmp_path):
    (tmp_path / "other.txt").write_text("other file")
    entity = f'<!ENTITY x SYSTEM "{(tmp_path / "other.txt").as_uri()}">'
    with pytest.raises(ValueError, match="damaged"):
        read("xhtml", f"<!DOCTYPE html [{entity}]><html><body><p>&x;</p></body></html>")


@pytest.mark.parametrize("extension", ["html", "xhtml"])
def test_a_byte_order_mark_or_the_option_outranks_the_declared_charset(extension, tmp_path):
    page = xhtml_page("<p>Příliš</p>", '<meta charset="koi8-r"/>').replace("UTF-8", "koi8-r")
    path = tmp_path / f"a.{extension}"
    path.write_bytes(page.encode("utf-16"))
    assert read_file(path)[0] == ["Příliš"]
    path.write_bytes(page.encode("cp1250"))
    assert read_file(path, encodings=["cp1250"])[0] == ["Příliš"]
    path.write_bytes("<p>Příliš</p>".encode("cp1250"))
    with pytest.raises(UserError, match=r"line 1 .*--encoding"):
        read_file(path)
