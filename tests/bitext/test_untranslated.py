import pytest

from labse_jax.bitext.alignment.untranslated import is_prose, untranslated_prose

DOGS = "Dogs must be kept on a lead while they are on board the ship."
TRANSLATED = [
    ("The ferry leaves the harbour every hour.", "Die Fähre verlässt den Hafen jede Stunde."),
    ("Bicycles travel free of charge.", "Fahrräder werden kostenlos befördert."),
]


@pytest.mark.parametrize(
    "text",
    [
        DOGS,
        "Thank you.",
        "Read more",
        "Ferry Times",
        "船は毎時間港を出ます。",
        "السفينة تغادر الميناء.",
    ],
)
def test_prose(text):
    assert is_prose(text, {"ferry", "times"})


@pytest.mark.parametrize(
    "text",
    [
        "Ludwig van Beethoven",
        "Müller & Söhne GmbH",
        "12 rue de la Paix, 75002 Paris",
        "https://www.example.org/ferry times@example.org",
        "5 mg / 10 ml",
        "+49 30 1234567",
        "/etc/apt/sources.list",
        "東京大学",
    ],
)
def test_names_numbers_and_addresses(text):
    assert not is_prose(text, {"ferry", "times"})


@pytest.mark.parametrize("languages", [("en", "de"), ("und", "und")])
def test_copies_and_near_copies_are_found_between_two_languages(languages):
    near = f"See Section 5: {DOGS}", f"See Abschnitt 5: {DOGS}"
    pairs = [*TRANSLATED * 3, (DOGS, DOGS), near, ("Anna Berg", "Anna Berg")]
    assert untranslated_prose(pairs, languages).tolist()[5:] == [False, True, True, False]


@pytest.mark.parametrize("languages", [("en", "en"), ("und", "und")])
def test_two_editions_in_one_language_have_none(languages):
    pairs = [(DOGS, DOGS), (TRANSLATED[0][0], "The ferry departs from the port once an hour.")]
    assert not untranslated_prose(pairs, languages).any()


def test_near_copies_are_found_where_hardly_anything_was_translated():
    near = f"See Section 5: {DOGS}", f"Se Afsnit 5: {DOGS}"
    pairs = [*[(DOGS, DOGS)] * 3, near, ("Example B.1.", "Eksempel B.1.")]
    assert untranslated_prose(pairs, ("en", "da")).tolist() == [True] * 4 + [False]
