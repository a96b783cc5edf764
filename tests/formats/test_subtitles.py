import pytest

from labse_jax import UserError
from tests.formats.document_files import read, read_file, subtitle_file
from tests.samples import CASES

FOLDER = CASES / "documents"
CZECH = ["Kde jsi nechal klíče?", "Jsou na kuchyňském stole.", "Za deset minut musíme odejít."]
SAMPLES = {
    "numbers.srt": [
        "How many were there?",
        "It was in the year 1984 that he left.",
        "42.",
        "If a<b and c>d then stop.",
        "Open C:\\New\\home now.",
        "The code is 1234",
    ],
    "numbers.vtt": ["The war ended in 1945 and peace came.", "Hi there", "Go away."],
    "inline-times.vtt": ["We must leave.", "The train is late."],
    "voices.vtt": ["I was going to", "No, you were not."],
    "sdh.en.srt": [
        "Is anyone home?",
        "The baby is asleep.",
        "Sorry.",
        "Did you buy milk?",
        "No.",
        "Oh.",
        "Don't answer it.",
        "Why not?",
        "It's my boss, and I'm on holiday.",
        "Okay.",
        "Good night.",
    ],
    "rolling.en.srt": [
        "Today we are going to bake a simple loaf of bread.",
        "You need flour, water and salt.",
        "Mix everything in a large bowl and leave it overnight.",
        "In the morning, heat the oven.",
    ],
    "charset-utf16.cs.srt": CZECH,
}


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_give_their_speech(name):
    assert read_file(FOLDER / name)[0] == SAMPLES[name]


def test_what_is_left_out_is_counted_by_kind():
    assert read_file(FOLDER / "sdh.en.srt")[1] == {"sound descriptions": 5, "speaker names": 3}
    assert read_file(FOLDER / "rolling.en.srt")[1] == {"repeated caption lines": 11}


def test_a_code_page_needs_its_name():
    with pytest.raises(UserError, match=r"line 3: .*--encoding"):
        read_file(FOLDER / "charset.cs.srt")
    assert read_file(FOLDER / "charset.cs.srt", encodings=["cp1250"])[0] == CZECH


@pytest.mark.parametrize("extension", ["srt", "vtt"])
@pytest.mark.parametrize(
    "cues",
    [
        ["No.", "No.", "No."],
        ["3.", "Go from 5 --> 6, or 10:30 to 11:45.", "2"],
        ["-> Turn right.", "--> 10:30 is the time."],
        ["WARNING: the plate is hot."],
        ["He said: go.", "She said: stay."],
        ["The agency (WHO) paid ten euros (with tax) for it."],
        ["Press [Enter] and read a[i]."],
        ["点击【确定】按钮。"],
        ["(I hope he is not here.)"],
        ["-5 degrees is cold.", "Q&A for R&D, then &notes."],
    ],
)
def test_speech_that_only_resembles_something_else_stays(cues, extension):
    assert read(extension, subtitle_file(cues, extension)) == (cues, {})


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["- Hello. - Hi."], ["Hello.", "Hi."]),
        ([">> So we went >> Where?"], ["So we went", "Where?"]),
        (["ИВАН: Я хотел", "МАША: Нет."], ["Я хотел", "Нет."]),
        (["Anna: I wanted", "Bob: No.", "Anna: Yes."], ["I wanted", "No.", "Yes."]),
        (["（田中）行くぞ\n（佐藤）はい", "（ドアの音）"], ["行くぞ", "はい"]),
        (["小明：你好。", "小红：再见。"], ["你好。", "再见。"]),
        (["[door\ncreaks]", "DR. LEE (on phone): Hello?"], ["Hello?"]),
        (["[صوت باب]", "محمد: أين أنت؟", "أنا هنا.", "حسنا."], ["أين أنت؟", "أنا هنا.", "حسنا."]),
        (["[DOOR SLAMS]", "JOHN: WHO IS IT?"], ["WHO IS IT?"]),
        (
            ["-¿Cuánto?\n-5 euros.", "- Cold?\n-5 degrees."],
            ["¿Cuánto?", "5 euros.", "Cold? -5 degrees."],
        ),
        (["It is\n(more or less)\nready.\n(laughs)"], ["It is (more or less) ready."]),
        (["(GASPS)", "I think (COUGHS) so."], ["I think so."]),
        (["* Musik *", "♪ Alle meine Entchen ♪", "Ruhe!"], ["Alle meine Entchen", "Ruhe!"]),
        (["{\\an8}<i>Up</i> <font color=red>here,</font>\\Nnow."], ["Up here, now."]),
        (["We could...", "...go home."], ["We could go home."]),
        (["Vi kan -", "- gå hjem."], ["Vi kan gå hjem."]),
        (["one", "one\ntwo", "one\ntwo\nthree", "two\nthree\nfour."], ["one two three four."]),
        (["We", "We must", "We must go."], ["We must go."]),
    ],
)
def test_only_speech_remains_and_each_speaker_apart(cues, expected):
    assert read("srt", subtitle_file(cues))[0] == expected


def test_webvtt_names_notes_and_ruby_are_no_speech():
    text = (
        "WEBVTT - title\n\nSTYLE\n::cue { color: red }\n\nintro\n00:01.000 --> 00:02.000 line:0\n"
        "<v.loud Anna>It is 5 &lt; 6\n\nNOTE check\nthis\n\nsecond cue\n00:02.000 --> 00:03.000\n"
        "<v Anna>in <ruby>東京<rt>とうきょう</rt></ruby>.</v>\n"
    )
    assert read("vtt", text) == (["It is 5 < 6 in 東京."], {"comments": 1, "ruby readings": 1})


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("\n\n", "\n"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \r\n"),
        lambda text: text.replace(",000", ""),
    ],
)
def test_loosely_written_files_give_the_same(respell):
    text = subtitle_file(["It was in\n1984", "that he left.", "Count to\n4"])
    assert read("srt", respell(text))[0] == ["It was in 1984 that he left.", "Count to 4"]


def test_damaged_times_and_other_text_are_refused():
    with pytest.raises(ValueError, match="line 6 has times"):
        read("srt", subtitle_file(["One.", "Two."]).replace("00:00:04", "00:0x:04"))
    with pytest.raises(ValueError, match="no cue"):
        read("srt", "Just a line.")
