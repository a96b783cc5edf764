import itertools
import random
import re
from pathlib import Path

import pytest

import labse_jax
from tests.dictionary import sentences
from tests.samples import CASES, write_pairs

PARTS = ("train", "dev", "test")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(path):
    return [tuple(line.split("\t")) for line in Path(path).read_text("utf-8").splitlines()]


def parts(folder="out"):
    return {part: table(f"{folder}/{part}.tsv")[1:] for part in PARTS}


def made_up_pairs(count, seed):
    generator = random.Random(seed)

    def text():
        return " ".join("".join(generator.choices("abdeiklmnostu", k=6)) for _ in range(9))

    return [(text(), text()) for _ in range(count)]


def split(*pairs, **options):
    return labse_jax.jobs.corpus_split(pairs, **{"dev": 20, "test": 30, "output": "out"} | options)


@pytest.mark.parametrize("seed", range(4))
def test_no_family_of_near_duplicates_crosses_parts_and_no_row_is_lost(seed):
    generator, fresh = random.Random(seed), iter(made_up_pairs(2000, seed + 100))

    def edited(text):
        words = text.split()
        words[generator.randrange(len(words))] = next(fresh)[0].split()[0]
        return generator.choice([text, text.upper() + "!", " ".join(words)])

    rows = []
    for family, pair in enumerate(made_up_pairs(400, seed)):
        members = [pair]
        for _ in range(generator.choice([0, 0, 1, 2, 5])):
            (source, target), other = generator.choice(members), next(fresh)
            members.append(
                generator.choice([(edited(source), other[1]), (other[0], edited(target))])
            )
        rows += [(*member, str(family)) for member in members]
    generator.shuffle(rows)
    write_pairs(Path("in.tsv"), [("source", "target", "family"), *rows])
    split("in.tsv", seed=seed)
    found = parts()
    assert sorted(itertools.chain(*found.values())) == sorted(rows)
    assert (len(found["dev"]), len(found["test"])) == (20, 30)
    for one, other in itertools.combinations(found.values(), 2):
        assert not {row[2] for row in one} & {row[2] for row in other}


def test_one_template_stays_in_one_part_and_the_seed_decides():
    template = table(CASES / "filter/near-duplicates.en-de.tsv")
    write_pairs(Path("in.tsv"), [*template, *((x["en"], x["de"]) for x in sentences(150))])
    results = []
    for number, seed in enumerate([0, 1, 0]):
        split("en-de=in.tsv", seed=seed, output=str(number))
        results.append(parts(number))
        assert sorted(len(set(template) & set(x)) for x in results[-1].values()) == [0, 0, 10]
    assert results[0] == results[2] != results[1]
    assert table("0/dev.tsv")[0] == ("en", "de")


def test_only_well_formed_pairs_are_held_out():
    good = made_up_pairs(60, 0)
    bad = [(a, a) for a, _ in made_up_pairs(100, 1)] + [(a, "ab") for a, _ in made_up_pairs(1, 2)]
    bad += [(f"{a} %s", b) for a, b in made_up_pairs(100, 3)]
    split(write_pairs(Path("in.tsv"), good + bad))
    found = parts()
    assert len({*found["dev"], *found["test"]} & set(good)) == 50
    assert set(bad) <= set(found["train"])


def test_a_sentence_has_one_part_in_all_language_pairs():
    english, german = zip(*made_up_pairs(300, 0), strict=True)
    french = [text for text, _ in made_up_pairs(300, 1)]
    write_pairs(Path("a.tsv"), zip(english, german, strict=True))
    write_pairs(Path("b.tsv"), [*zip(english, french, strict=True)][:100])
    write_pairs(Path("c.tsv"), [*zip(french, english, strict=True)][100:200])
    split("qaa-qab=a.tsv", "qaa-qac=b.tsv", "qac-qaa=c.tsv")
    one, other = parts("out/qaa-qab"), parts("out/qaa-qac")
    part_of = {row[0]: part for part in PARTS for row in one[part]}
    assert [part_of[row[0]] for part in PARTS for row in other[part]] == [
        part for part in PARTS for _ in other[part]
    ]
    assert [len(other[part]) for part in PARTS] == [150, 20, 30]


@pytest.mark.parametrize("column", ["DOC", "3"])
def test_documents_stay_whole_and_their_shared_lines_are_listed(column):
    rows = [(*pair, f"d{at // 5}") for at, pair in enumerate(made_up_pairs(300, 0))]
    footers = [("thanks for reading", "danke fürs Lesen", f"d{at}") for at in range(60)]
    write_pairs(Path("in.tsv"), [("source", "target", "doc"), *rows, *footers])
    split("in.tsv", document=column)
    found = parts()
    documents = [{row[2] for row in found[part]} for part in PARTS]
    assert list(map(len, documents)) == [50, 4, 6] and len(set.union(*documents)) == 60
    assert {row[0] for row in table("out/excluded.tsv")[1:]} == {"thanks for reading"}
    assert sum(map(len, found.values())) + len(table("out/excluded.tsv")[1:]) == 360


def test_old_rows_keep_their_parts_when_the_corpus_grows():
    old = made_up_pairs(200, 0)
    split(write_pairs(Path("in.tsv"), old))
    before = parts()
    echo = before["test"][0][0] + " again", "ein anderer Satz"
    new = made_up_pairs(900, 1)
    split(write_pairs(Path("in.tsv"), [*new, echo, *old]))
    assert parts() == before | {"train": new + before["train"]}
    assert [row[:2] for row in table("out/excluded.tsv")[1:]] == [echo]


def test_a_test_set_is_excluded_in_any_language(dictionary_folder):
    rows = sentences(120)
    write_pairs(Path("in.tsv"), [(x["en"], x["de"]) for x in rows])
    tests = rows[0]["de"].upper(), rows[1]["en"].replace("The", "This"), rows[2]["fr"]
    Path("test.txt").write_text("\n".join(tests), "utf-8")
    split("en-de=in.tsv", exclude="test.txt", model=dictionary_folder)
    assert [row[2] for row in table("out/excluded.tsv")[1:]] == [
        f"{kind} of test.txt, line {line}: {tests[line - 1]}"
        for line, kind in enumerate(["copy", "near copy", "translation"], 1)
    ]
    assert sum(map(len, parts().values())) == 117 and not Path("out.work").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dev": 90}, "leave none to train on"),
        ({"document": "url"}, "in.tsv, line 1: no column url"),
        ({"output": "."}, "holds no split"),
        ({"dev": 0, "test": 0}, "both 0"),
    ],
)
def test_mistakes_are_refused_and_nothing_is_written(options, message):
    with pytest.raises(labse_jax.UserError, match=re.escape(message)):
        split(write_pairs(Path("in.tsv"), made_up_pairs(100, 0)), **options)
    assert [path.name for path in Path().iterdir()] == ["in.tsv"]


def test_a_users_own_file_in_the_output_is_not_replaced():
    split(write_pairs(Path("in.tsv"), made_up_pairs(100, 0)))
    Path("out/notes.txt").write_text("mine")
    with pytest.raises(labse_jax.UserError, match="would be lost"):
        split("in.tsv")


def test_a_repeated_crawl_and_a_new_variant_leave_the_held_out_rows_as_they_are():
    old = made_up_pairs(200, 0)
    split(f"qaa-qab_BR={write_pairs(Path('a.tsv'), old)}")
    before = parts()
    variant = [(pair[0], other[0]) for pair, other in zip(old, made_up_pairs(200, 1), strict=True)]
    write_pairs(Path("b.tsv"), variant)
    split("qaa-qab_BR=a.tsv", "qaa-qab_BR=a.tsv", "qaa-qab_PT=b.tsv")
    assert parts("out/qaa-qab_BR") == before | {"train": 2 * before["train"]}
    for part, rows in parts("out/qaa-qab_PT").items():
        assert [row[0] for row in rows] == [row[0] for row in before[part]]
