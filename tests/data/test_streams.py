import collections
import itertools

import jax
import numpy as np
import pytest
import seqio
import tensorflow as tf

from labse_jax import UserError
from labse_jax.data import tasks
from labse_jax.data.groups import gather_groups
from labse_jax.data.masking import Masker
from labse_jax.data.mixture_reader import MixtureReader, MixtureSpec
from labse_jax.data.shards import SIDES, PreparedGroup, ShardWriter, token_featurizer
from labse_jax.data.splitting import HeldOutSampler
from labse_jax.data.streams import MaskedStream, PairStream, packed_rows_needed
from labse_jax.formats.reading import Reading
from labse_jax.tokens.packing import MaskedShape, PairShape
from tests.samples import cipher_pairs, letter_tokenizer, write_pairs

TOKENIZER = letter_tokenizer()
GERMAN, FRENCH = cipher_pairs(240, seed=1), cipher_pairs(30, seed=2)


def prepared(folder, languages, rows, cap=None, shards=6):
    writer = ShardWriter(token_featurizer(TOKENIZER, 100), 0.0, cap, shards, seed=0)
    writer.write(str(folder), "-".join(languages), languages, iter(rows), Reading())
    return PreparedGroup.read(str(folder))


@pytest.fixture(scope="module")
def german(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("de"), ("en", "de"), GERMAN)


@pytest.fixture(scope="module")
def french(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("fr"), ("en", "fr"), FRENCH, shards=1)


def take(spec, count, position=None):
    reader = MixtureReader(spec, position or {})
    columns = [column for _, column in sorted(reader.peek(count).items())]
    found = [tuple(tuple(column[at].tolist()) for column in columns) for at in range(count)]
    return found, reader.advance(count)


def framed(pairs, length):
    return [tuple(map(tuple, TOKENIZER.sequences(pair, length)[0])) for pair in pairs]


def test_each_epoch_gives_the_ids_of_inference_once_in_a_new_order(german):
    found, _ = take(MixtureSpec(tasks.ranking_mixture([german], TOKENIZER, 1), 20, seed=0), 480)
    assert sorted(found[:240]) == sorted(found[240:]) == sorted(framed(GERMAN, 20))
    assert found[:240] != found[240:]


def test_hosts_share_an_epoch_even_when_their_number_changes(german):
    mixture = tasks.ranking_mixture([german], TOKENIZER, 1)
    first = [take(MixtureSpec(mixture, 40, 0, host, 2), 50) for host in range(2)]
    position = jax.tree.map(np.maximum, first[0][1], first[1][1])
    seen = first[0][0] + first[1][0]
    for host in range(3):
        left = (40 - position["labse_ranking_en_de"][host::3]).sum()
        seen += take(MixtureSpec(mixture, 40, 0, host, 3), left, position)[0]
    assert sorted(seen) == sorted(framed(GERMAN, 40))


@pytest.mark.parametrize("hosts", [4, 7, 40])
def test_rates_hold_with_fewer_shards_than_hosts(german, french, hosts):
    mixture = tasks.ranking_mixture([german, french], TOKENIZER, 1e6)
    taken = [take(MixtureSpec(mixture, 40, 0, host, hosts), 400) for host in range(hosts)]
    position = jax.tree.map(lambda *x: np.max(x, axis=0), *(position for _, position in taken))
    assert position["labse_ranking_en_fr"].sum() / (400 * hosts) == pytest.approx(0.5, abs=0.04)
    assert {pair for found, _ in taken for pair in found} == {*framed(GERMAN + FRENCH, 40)}
    last = MixtureSpec(mixture, 40, 0, hosts - 1, hosts)
    assert take(last, 50, position)[0] == take(last, 50, taken[-1][1])[0]


def test_languages_are_drawn_by_temperature_after_the_cap(tmp_path, french):
    capped = prepared(tmp_path, ("en", "de"), GERMAN, cap=120, shards=1)
    _, position = take(
        MixtureSpec(tasks.ranking_mixture([capped, french], TOKENIZER, 2), 40, 0), 6000
    )
    assert position["labse_ranking_en_de"].sum() / 6000 == pytest.approx(2 / 3, abs=0.02)


def test_mlm_uses_the_sides_of_the_pairs_unless_there_is_monolingual_text(tmp_path, german, french):
    def sizes(mono):
        mixture = tasks.pretraining_mixture([german, french], mono, TOKENIZER, 1, 0.5)
        return {
            task.name.removeprefix("labse_"): task.num_input_examples("train")
            for task in mixture.tasks
        }

    tlm = {"tlm_en_de": 240, "tlm_en_fr": 30}
    assert sizes([]) == {"mlm_en": 270, "mlm_de": 240, "mlm_fr": 30, **tlm}
    assert sizes([prepared(tmp_path, ("sw",), [("habari",)])]) == {"mlm_sw": 1, **tlm}


def test_a_registered_task_also_reads_whole_as_seqio_users_expect(german):
    tasks.ranking_mixture([german], TOKENIZER, 1)
    dataset = seqio.get_mixture_or_task("labse_ranking_en_de").get_dataset(dict.fromkeys(SIDES, 40))
    found = [tuple(tuple(x[side].numpy().tolist()) for side in SIDES) for x in dataset]
    assert sorted(found) == sorted(framed(GERMAN, 40))


def test_tlm_joins_a_pair_in_either_order_and_trims_both_sides(french):
    found, _ = take(
        MixtureSpec(tasks.pretraining_mixture([french], [], TOKENIZER, 1, 1.0), 23, 0), 30
    )
    orders = collections.Counter()
    for a, b in map(TOKENIZER.ids, FRENCH):
        for order, (first, second) in enumerate([(a, b), (b, a)]):
            joined = (
                TOKENIZER.start_id,
                *first[:10],
                TOKENIZER.end_id,
                *second[:10],
                TOKENIZER.end_id,
            )
            orders[order] += (joined,) in found
    assert orders == {0: 15, 1: 15}


def test_pairs_that_do_not_fit_wait_for_the_next_batch(german):
    spec = MixtureSpec(tasks.ranking_mixture([german], TOKENIZER, 1), 32, 0)
    stream = PairStream(spec, 2, PairShape(2, 4, 5, 32), pad_id=0)
    found = []
    for batch, _ in itertools.islice(stream.batches({}), 30):
        for at in zip(*np.nonzero(batch["valid"]), strict=True):
            tokens, segments = batch["rows"].tokens[at[:2]], batch["rows"].segments[at[:2]]
            found.append(tuple(tuple(tokens[segments == 2 * at[2] + side]) for side in (1, 2)))
    assert 240 <= len(found) < 30 * 16
    assert sorted(found[:240]) == sorted(framed(GERMAN, 32))


def test_the_measured_number_of_rows_fills_the_batch_without_much_padding(german):
    spec = MixtureSpec(tasks.ranking_mixture([german], TOKENIZER, 1), 64, 0)
    shape = PairShape(1, 128, packed_rows_needed([(german, 1.0)], SIDES, 128, 64), 64)
    batches = [b for b, _ in itertools.islice(PairStream(spec, 1, shape, 0).batches({}), 20)]
    assert np.mean([batch["valid"] for batch in batches]) > 0.98
    assert np.mean([batch["rows"].segments > 0 for batch in batches]) > 0.85


def test_a_stream_resumes_with_the_very_same_batches_and_masks(german, french):
    spec = MixtureSpec(tasks.pretraining_mixture([french], [], TOKENIZER, 2, 0.5), 64, 0)
    stream = MaskedStream(spec, 2, MaskedShape(4, 64, 13), 0, Masker(TOKENIZER, 0.2, 13))
    whole = list(itertools.islice(stream.batches({}), 12))
    resumed = list(itertools.islice(stream.batches(whole[4][1]), 7))
    jax.tree.map(np.testing.assert_array_equal, resumed, whole[5:])


def test_masking_follows_bert():
    tokens = np.random.default_rng(0).integers(5, TOKENIZER.size, (300, 104), np.int32)
    tokens[:, 0], tokens[:, 101], tokens[:, 102:] = TOKENIZER.start_id, TOKENIZER.end_id, 0
    tokens[-1] = 0
    masked, positions, labels = Masker(TOKENIZER, 0.195, 30)(tokens, seed=1)
    chosen = labels >= 0
    assert chosen.sum(axis=1).tolist() == [20] * 299 + [0]
    rows, columns = np.nonzero(chosen)[0], positions[chosen]
    assert set(columns) == set(range(1, 101))
    assert len({tuple(row) for row in positions}) == 300
    np.testing.assert_array_equal(tokens[rows, columns], labels[chosen])
    assert np.mean(masked[rows, columns] == TOKENIZER.mask_id) == pytest.approx(0.8, abs=0.02)
    assert np.mean(masked[rows, columns] == labels[chosen]) == pytest.approx(0.1, abs=0.02)
    masked[rows, columns] = labels[chosen]
    np.testing.assert_array_equal(masked, tokens)
    assert (Masker(TOKENIZER, 0.2, 8)(tokens, seed=1)[2][:-1] >= 0).sum() == 299 * 8


def test_an_english_sentence_is_held_out_in_every_language_and_column_order(tmp_path):
    english = [text for text, _ in GERMAN]
    german = write_pairs(
        tmp_path / "de.tsv", [(text, f"de {n} {text}") for text in english for n in "12"]
    )
    french = write_pairs(tmp_path / "fr.tsv", [(f"fr {text}", text) for text in english])
    trained, held = set(), []
    for group in gather_groups([f"eng-deu={german}", f"fr-en={french}"], []):
        held_out = HeldOutSampler(0.2)
        trained |= {row[0] for row in held_out.training_rows(group.rows(Reading()))}
        held.append([row[0] for row in held_out.sample()])
    assert held[0] == held[1]
    assert sorted([*trained, *held[0]]) == sorted(set(english))
    assert 25 < len(held[0]) < 75


def test_users_can_register_tasks_of_their_own():
    def dataset(split, shuffle_files, seed=None):
        return tf.data.Dataset.from_tensor_slices(
            {"source": ["eins", "zwei"], "target": ["one", "two"]}
        )

    seqio.TaskRegistry.add(
        "numbers", seqio.FunctionDataSource(dataset, ["train"]), output_features={}
    )
    (group,) = gather_groups(["de-en=seqio:numbers"], [])
    assert list(group.rows(Reading())) == [("one", "eins"), ("two", "zwei")]
    for spec, message in [
        ("de=seqio:numbers", "must give text"),
        ("de=seqio:other", "no seqio task"),
    ]:
        with pytest.raises(UserError, match=message):
            list(gather_groups([], [spec])[0].rows(Reading()))
