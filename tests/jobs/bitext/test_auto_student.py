import numpy as np
import pytest

import labse_jax
from labse_jax.formats.array_files import write_arrays
from labse_jax.inference.closed_form_student import ClosedFormStudent
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.jobs.bitext import auto_student
from labse_jax.model_folders.static import static_model
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer
from tests.samples import cipher_pairs

PAIRS = cipher_pairs(300)


def test_a_student_finds_translations_by_the_states_that_the_matrix_does_not_show(tmp_path):
    words = (zip(a.split(), b.split(), strict=True) for a, b in PAIRS)
    lexicon = dict(word for sentence in words for word in sentence)
    tokenizer = Tokenizer.from_pieces([*RESERVED, *lexicon, *lexicon.values()])
    random = np.random.default_rng(0)
    teacher = static_model(np.float32(random.normal(size=(tokenizer.size, 32))), tokenizer)
    meanings = np.tile(random.normal(size=(len(lexicon), 32)), (2, 1))
    ids = np.arange(len(RESERVED), tokenizer.size)
    states = {"pieces": ids, "counts": np.full(len(ids), 9), "sums": np.float32(9 * meanings)}
    write_arrays(str(tmp_path / "states"), states)
    counts = np.bincount(ids)

    def accuracy(files):
        student = ClosedFormStudent(teacher, counts, files)
        model = student.to_model()
        np.testing.assert_allclose(model.params["table"][ids], student.used_embeddings, atol=1e-6)
        sources, targets = (
            TextEmbedder(model, "float32").embed(side)[0] for side in zip(*PAIRS, strict=True)
        )
        return np.mean((sources @ targets.T).argmax(axis=1) == np.arange(len(PAIRS)))

    assert accuracy([str(tmp_path / "states")]) > 0.95
    assert accuracy([]) < 0.1


def test_the_student_stays_in_the_work_directory_and_is_made_once(
    model_folder, tmp_path, monkeypatch
):
    options = {"model": model_folder, "screen": "auto", "screen_share": 0.3}
    options["workdir"] = tmp_path / "work"
    pairs = tmp_path / "pairs.tsv"
    pairs.write_text("".join(f"{a}\t{b}\n" for a, b in PAIRS))
    labse_jax.jobs.filter(str(pairs), output=tmp_path / "first.tsv", **options)
    (folder,) = (tmp_path / "work/students").iterdir()
    assert labse_jax.SentenceEncoder(folder).encode(["abc", "def"]).std(axis=0).all()

    monkeypatch.setattr(auto_student, "ClosedFormStudent", None)
    monkeypatch.setattr(auto_student, "encode_and_sum_states", None)
    labse_jax.jobs.filter(str(pairs), output=tmp_path / "again.tsv", **options)
    assert (tmp_path / "again.tsv").read_text() == (tmp_path / "first.tsv").read_text()


@pytest.mark.parametrize("pairs", [[("", "")], [("a", "a")], PAIRS[:2]])
def test_hardly_any_text_is_enough_for_a_student(model_folder, pairs):
    screened = labse_jax.judge(pairs, model=model_folder, screen="auto", screen_share=1)
    assert [x.keep for x in screened] == [
        x.keep for x in labse_jax.judge(pairs, model=model_folder)
    ]


def test_filter_makes_no_student_for_a_few_rows(model_folder, tmp_path):
    screened = labse_jax.judge(PAIRS, model=model_folder, screen="auto", workdir=tmp_path)
    assert screened == labse_jax.judge(PAIRS, model=model_folder)
    assert not (tmp_path / "students").exists()
