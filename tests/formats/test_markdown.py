import pytest

from tests.formats.document_files import read, read_file
from tests.samples import CASES


def test_words_in_angle_brackets_stay_and_struck_text_goes():
    texts, left_out = read_file(CASES / "documents/tags.md")
    assert texts == [
        "Title",
        "Use the <name> placeholder and List<String> here.",
        "Write {{ user }} to greet the user.",
        "Put the <title> tag in the head. It names the page.",
        "This is the second paragraph.",
        "The price was 40 euros.",
        "Set 2*3*4 as the size.",
        "Wrap it in a <select> box. Then go on.",
        "1984. A good year.",
    ]
    assert left_out == {"struck text": 1}


@pytest.mark.parametrize(
    "text",
    [
        "Type <file name> and <Enter>.",
        "<file name>",
        "<script> runs code.",
        "Pass <input> to it, and close with </div> later.",
        "Open <имя файла> now.",
        "Compute x**2+y**2 and a*b*c.",
    ],
)
def test_text_that_only_resembles_markup_stays(text):
    assert read("md", f"{text}\n\nNext.")[0] == [text, "Next."]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Press <kbd>Tab</kbd> for m<sup>2</sup>.", ["Press Tab for m²."]),
        ('<a name="x">Un*believ*able <Badge/>news.', ["Unbelievable news."]),
        ("One.<br>Two.", ["One.", "Two."]),
        ("<details>\n<summary>More</summary>\n\nText.\n\n</details>", ["More", "Text."]),
        ("A ![picture](a.png) `b_c` d.", ["A b_c d."]),
        ("    An indented paragraph.", ["An indented paragraph."]),
        ("::: tip Save often\n:::", ["Save often"]),
    ],
)
def test_markup_is_interpreted(text, expected):
    assert read("md", text)[0] == expected


def test_what_is_left_out_is_counted_by_kind():
    text = "+++\na = 1\n+++\n# Head {#top}\n\n{% include a %}\n\n"
    text += "It is 10[^1].\n\n    ls -l\n\n[^1]: Note."
    texts, left_out = read("md", text)
    assert texts == ["Head", "It is 10.", "Note."]
    assert left_out == {
        "front matter blocks": 1,
        "template directives": 2,
        "footnote marks": 1,
        "code blocks": 1,
    }
