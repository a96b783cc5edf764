from pathlib import Path

import numpy as np
import pytest

from labse_jax.bitext.alignment.token_encoder import TokenEncoder
from labse_jax.bitext.alignment.token_links import EncodedSentence
from labse_jax.inference.text_embedder import FAULTS, TextEmbedder
from labse_jax.jobs.alignment import sides
from tests.bitext.plain import unit

WORDS = "one two three four five six seven eight nine ten eleven twelve".split()


@pytest.fixture(autouse=True)
def knows_words(monkeypatch):
    """A model for which a text means its number words, in either letter case."""

    def embed(texts):
        words = [text.lower().replace(".", "").split() for text in texts]
        counts = np.array([[text.count(word) for word in WORDS] + [0.3] * 4 for text in words])
        return unit(counts).astype(np.float32), np.zeros(len(texts), FAULTS)

    monkeypatch.setattr(TextEmbedder, "embed_windows", lambda self, windows, _: map(embed, windows))

    def encode_words(_, texts):
        vectors = [embed(text.split())[0] for text in texts]
        return [EncodedSentence(own.argmax(axis=1), own) for own in vectors]

    monkeypatch.setattr(TokenEncoder, "low_states", encode_words)
    monkeypatch.setattr(TokenEncoder, "middle_states", encode_words)


def test_groups_come_in_order_with_their_lines(rows, write):
    source = write("a", ["one", "", "two three", "four", "five", "six"])
    target = write("b", ["ONE", "TWO", "THREE", "FIVE SIX", "SEVEN"])
    found = rows("align", source, target, "--ids")
    assert [row[1:] for row in found] == [
        ("one", "ONE", "1", "1"),
        ("two three", "TWO THREE", "3", "2,3"),
        ("four", "", "4", ""),
        ("five six", "FIVE SIX", "5,6", "4"),
        ("", "SEVEN", "", "5"),
    ]
    assert [row[0] for row in found] == pytest.approx([1, 1, -1, 1, -1], abs=0.05)
    assert len(rows("align", source, target, "--threshold=0.5")) == 3


def test_wrapped_paragraphs_are_split_into_sentences(rows, write):
    source = write("a", ["One two. Three", "four.", "", "Five six."])
    target = write("b", ["One two.", "", "Three four. Five six."])
    found = rows(
        "align", f"en={source}", f"de={target}", "--split", "--unwrap", "--ids", "--copies=keep"
    )
    assert [row[2:] for row in found] == [
        ("One two.", "1", "1"),
        ("Three four.", "1", "3"),
        ("Five six.", "4", "3"),
    ]


def test_folders_are_paired_by_content_and_nothing_is_lost(command, rows, write):
    write("en/a.txt", WORDS[:3])
    write("en/sub/b.txt", WORDS[3:6])
    write("en/c.txt", WORDS[6:8])
    write("en/empty.txt", [])
    write("en/.hidden", ["ten"])
    write("de/1.txt", [word.upper() for word in WORDS[3:6]])
    write("de/2.txt", [word.upper() for word in WORDS[:3]])
    write("de/3.txt", ["TEN"])
    found = rows("align", "en=en", "de=de/", "--ids")
    assert [row[3:] for row in found] == [
        *((f"a.txt:{n}", f"2.txt:{n}") for n in (1, 2, 3)),
        *((f"c.txt:{n}", "") for n in (1, 2)),
        *((f"sub/b.txt:{n}", f"1.txt:{n}") for n in (1, 2, 3)),
        ("", "3.txt:1"),
    ]
    assert "No translation was found of de/3.txt" in command("align", "en", "de")[2]


def test_an_empty_or_overlong_document_is_refused(command, write, monkeypatch):
    monkeypatch.setattr(sides, "MAX_SENTENCES", 5)
    assert "holds no sentences" in command("align", write("a", [""]), write("b", "x"))[2]
    assert "limit of 5 sentences" in command("align", write("a", WORDS), "b")[2]


def test_untranslated_prose_stands_alone_and_a_name_stays_paired(rows, write):
    source = write("a", ["one un", "two three four.", "Five Six"])
    target = write("b", ["one eins", "two three four.", "Five Six"])
    assert [row[1:] for row in rows("align", f"en={source}", f"de={target}")] == [
        ("one un", "one eins"),
        ("two three four.", ""),
        ("", "two three four."),
        ("Five Six", "Five Six"),
    ]
    flagged = rows("align", f"en={source}", f"de={target}", "--copies=flag")
    assert [row[3] for row in flagged] == ["", "copy", "copy"]


def test_pages_of_one_folder_go_to_the_side_of_their_language(command, rows, write):
    english = "The ferry leaves the harbour every hour, and bicycles travel free of charge."
    german = "Die Fähre verlässt den Hafen jede Stunde, und Fahrräder werden kostenlos befördert."
    french = "Le bateau quitte le port toutes les heures, et les vélos voyagent gratuitement."
    write("site/1.txt", [english, english])
    write("site/2.txt", [german, english, english])
    write("site/3.txt", [french])
    write("site/style.css", ["body { margin: 0 }"])
    found = rows("align", "en=site", "de=site", "--ids")
    assert {row[1] for row in found} - {""} == {english}
    assert [row[2] for row in found if row[2]] == [german, english, english]
    assert "name two different languages" in command("align", "site", "site")[2]


def test_an_untranslated_folder_does_not_take_a_third_languages_pages(command, write):
    english = "The ferry leaves the harbour every hour, and the crossing takes forty minutes."
    german = "Die Fähre verlässt den Hafen jede Stunde, und die Überfahrt dauert vierzig Minuten."
    for language, text in {"en": english, "da": english, "de": german}.items():
        write(f"site/{language}/ferry.txt", [text])
    assert command("align", "en=site", "da=site")[0] == 0
    assert "Fähre" not in Path("out.tsv").read_text("utf-8")
