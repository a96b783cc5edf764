import random

import babel.numbers
import babel.units
import pytest

from labse_jax.bitext.judging.pair import JudgedPair


def conflict(language, english, other):
    pair = JudgedPair((english, other), ("en", language))
    return tuple(x[0] for x in pair.unmatched_quantities()) if pair.quantities.conflict else None


@pytest.mark.parametrize(
    ("language", "english", "other", "shown"),
    [
        ("es", "Add 15 ml of water.", "Añada 15 l de agua.", ("15 ml", "15 l")),
        ("fr", "It cost $2 billion.", "Il a coûté 2 millions de dollars.", None),
        ("ru", "It fell to −7 °C at night.", "Ночью было 7 °C.", ("−7 °C", "7 °C")),
        ("it", "They have three dogs.", "Hanno cinque cani.", ("three", "cinque")),
        ("nl", "We meet on Monday.", "We zien elkaar op vrijdag.", ("Monday", "vrijdag")),
        ("zh", "It has 30,000 readers.", "它有3000万读者。", ("30,000", "3000万")),
        ("pl", "Pay 40 euros.", "Zapłać 40 dolarów.", ("40 euros", "40 dolarów")),
        ("de", "It opens at 9:30.", "Es öffnet um 11:45.", ("9:30", "11:45")),
        ("ar", "He was born in 1974.", "ولد عام ١٩٨١.", ("1974", "١٩٨١")),
    ],
)
def test_a_changed_quantity_is_a_conflict(language, english, other, shown):
    found = conflict(language, english, other)
    assert found and shown in (None, found)


@pytest.mark.parametrize(
    ("language", "english", "other"),
    [
        ("de", "It weighs 1,250.5 kg.", "Es wiegt 1.250,5 kg."),
        ("de", "It cost 4 billion euros.", "Es kostete 4 Milliarden Euro."),
        ("es", "It cost 4 billion euros.", "Costó 4.000 millones de euros."),
        ("hi", "It has 2.5 million users.", "इसके 25 लाख उपयोगकर्ता हैं।"),
        ("ko", "It has 120 million users.", "사용자는 1억 2000만 명이다."),
        ("fr", "Walk 10 miles.", "Marchez 16 kilomètres."),
        ("fr", "It was 86 degrees.", "Il faisait 30 degrés."),
        ("it", "He lived in the 1700s.", "Visse nel XVIII secolo."),
        ("th", "It opened in 2019.", "เปิดในปี 2562"),
        ("de", "It is due on 03/14/2021.", "Es ist am 14.03.2021 fällig."),
        ("de", "It is due on March 14.", "Es ist am 14.3. fällig."),
        ("sv", "Come at half past seven.", "Kom halv åtta."),
        ("fr", "Wait 10-15 minutes.", "Attendez de 10 à 15 minutes."),
        ("ru", "It is -5 degrees outside.", "На улице минус 5 градусов."),
        ("kab", "I have 3 brothers.", "Sɛiɣ kraḍ n watmaten."),
    ],
)
def test_a_convention_is_no_conflict(language, english, other):
    assert conflict(language, english, other) is None


@pytest.mark.parametrize("language", ["de", "fr", "es", "ru", "pl", "hi", "ja", "tr", "sv", "cs"])
def test_amounts_in_a_locales_own_format_conflict_only_if_they_differ(language):
    chance = random.Random(language)
    for _ in range(100):
        unit = chance.choice(["mass-kilogram", "length-kilometer", "volume-liter"])
        value = round(chance.uniform(30, 10 ** chance.randint(2, 7)), chance.choice([0, 1, 2]))
        english, same, changed = (
            "x " + babel.units.format_unit(amount, unit, "long", locale=locale)
            for amount, locale in ((value, "en"), (value, language), (value + 7, language))
        )
        assert not conflict(language, english, same), (english, same)
        assert conflict(language, english, changed), (english, changed)
