import pytest

from tests.formats.document_files import epub_file, read, read_file, xhtml_page

PAGES = {"text/z one.xhtml": xhtml_page("<p>First.</p>"), "a.html": xhtml_page("<p>Second.</p>")}


def encryption(name):
    return {"META-INF/encryption.xml": f'<encryption><CipherReference URI="{name}"/></encryption>'}


def test_pages_come_in_the_order_of_the_spine(tmp_path):
    unlisted = {"book/draft.xhtml": xhtml_page("<p>Not in the spine.</p>")}
    (tmp_path / "a.epub").write_bytes(epub_file(PAGES, unlisted))
    assert read_file(tmp_path / "a.epub") == (["First.", "Second."], {})


def test_a_chapter_keeps_its_header_and_loses_its_marks():
    body = (
        '<header><p>Part one</p></header><p>It was<span epub:type="pagebreak">12</span> late.'
        '<a epub:type="noteref" href="#n">1</a></p><aside epub:type="footnote">A note.</aside>'
        "<footer>The end</footer>"
    )
    texts, left_out = read("epub", epub_file({"a.xhtml": xhtml_page(body)}))
    assert texts == ["Part one", "It was late.", "A note.", "The end"]
    assert left_out == {"page numbers": 1, "footnote marks": 1}


@pytest.mark.parametrize(
    ("contents", "guide"),
    [
        ('<nav epub:type="toc"><a href="a.html">Two</a></nav>', ""),
        ('<a href="a.html">Two</a>', '<guide><reference type="toc" href="toc.html#a"/></guide>'),
    ],
)
def test_the_table_of_contents_is_counted(contents, guide):
    book = epub_file({"toc.html": xhtml_page(contents), **PAGES}, extra=guide)
    assert read("epub", book) == (["First.", "Second."], {"entries in tables of contents": 1})


def test_linked_and_imported_style_sheets_apply():
    link = '<link rel="stylesheet" href="../css/main.css"/>'
    page = xhtml_page('<p>10<span class="a">6</span><span class="b"> no</span></p>', link)
    sheets = {
        "book/css/main.css": '@import url("more.css"); .b { display: none }',
        "book/css/more.css": '@import "main.css"; .a,.b{vertical-align:super;display:inline}',
    }
    assert read("epub", epub_file({"text/a.xhtml": page}, sheets))[0] == ["10⁶"]


@pytest.mark.parametrize(
    ("licence", "scheme"),
    [("rights.xml", "Adobe"), ("license.lcpl", "LCP"), ("sinf.xml", "Apple"), ("x", "unknown")],
)
def test_drm_is_refused_by_name(licence, scheme):
    parts = {f"META-INF/{licence}": "", **encryption("book/text/z%20one.xhtml")}
    with pytest.raises(ValueError, match=f"DRM .*{scheme}"):
        read("epub", epub_file(PAGES, parts))


def test_an_obfuscated_font_is_no_drm():
    assert read("epub", epub_file(PAGES, encryption("book/font.otf")))[0] == ["First.", "Second."]


def test_a_missing_page_is_named():
    manifest = '<manifest><item id="a" href="b.html"/></manifest>'
    opf = f'<package>{manifest}<spine><itemref idref="a"/></spine></package>'
    with pytest.raises(ValueError, match=r"has no book/b\.html"):
        read("epub", epub_file(PAGES, {"book/content.opf": opf}))
