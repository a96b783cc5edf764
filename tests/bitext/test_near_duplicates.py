import random

import pytest

from labse_jax.bitext.near_duplicates import NearDuplicateIndex, Template, are_near


def is_found(one, other):
    return list(NearDuplicateIndex([Template.of(one)]).near(Template.of(other))) == [0]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Page 1 of 40", "page 12 of 1,500!"),
        ("Mail {name} at a@b.org", "Mail %s at www.example.com"),
        ("The council will vote on the plan today.", "The council will vote on this plan today"),
        ("Совет проголосует за план сегодня.", "Совет проголосует за этот план сегодня."),
        ("市议会今天将对这项计划进行表决。", "市议会明天将对这项计划进行表决。"),
        ("สภาจะลงมติเรื่องแผนนี้ในวันนี้", "สภาจะลงมติเรื่องแผนในวันนี้"),
        (
            "The council will vote on the plan for the new harbour bridge today.",
            "It has taken eleven years, and has cost three mayors their office. "
            "The council will vote on the plan for the new harbour bridge today.",
        ),
    ],
)
def test_templates_and_small_edits_match_either_way(one, other):
    assert is_found(one, other) and is_found(other, one)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("I like dogs.", "I like cats."),
        ("Yes.", "Yes, the council will vote on the plan today."),
        ("The council will vote on the plan today.", "The mayor spoke about the plan yesterday."),
        ("...", "!!!"),
    ],
)
def test_other_sentences_do_not(one, other):
    assert not is_found(one, other) and not is_found(other, one)


@pytest.mark.parametrize("seed", range(3))
def test_the_index_finds_what_comparing_all_pairs_finds_after_one_edit(seed):
    generator = random.Random(seed)
    words = ["".join(generator.choices("abcdefghij", k=5)) for _ in range(60)]
    texts = [generator.choices(words, k=generator.randint(8, 20)) for _ in range(300)]
    templates = [Template.of(" ".join(text)) for text in texts]
    index = NearDuplicateIndex(templates)
    for number, text in enumerate(texts):
        at = generator.randrange(len(text))
        text[at : at + generator.randint(0, 1)] = generator.choices(
            words, k=generator.randint(0, 1)
        )
        query = Template.of(" ".join(text))
        expected = [n for n, other in enumerate(templates) if are_near(query.text, other.text)]
        assert sorted(index.near(query)) == expected == [number]


def test_any_long_part_of_a_paragraph_finds_it():
    generator = random.Random(0)
    words = [
        "".join(generator.choices("abcdefghij", k=generator.randint(4, 9))) for _ in range(150)
    ]
    assert all(is_found(" ".join(words), " ".join(words[at : at + 12])) for at in range(138))
