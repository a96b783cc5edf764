import gzip
import json
import shutil

import numpy as np
import pytest
import sacrebleu

from labse_jax.inference.translator import Translator
from labse_jax.jobs.translation import run
from labse_jax.tokens.pieces import SentencePieces
from tests.processes import run_command, start_hosts
from tests.samples import ROOT, cipher_pairs, weights_of, write_pairs

GIN = f"--gin_file={ROOT}/tests/tiny_translation.gin"
PAIRS = cipher_pairs(3000, words=12)
SOURCES, TARGETS = zip(*cipher_pairs(20, seed=1, words=12), strict=True)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """From German, so that English's usual first place would show as the wrong direction."""
    folder = tmp_path_factory.mktemp("translation")
    write_pairs(folder / "a.tsv", PAIRS[:1500])
    write_pairs(folder / "b.tsv", [pair[::-1] for pair in PAIRS[1500:]])
    pairs = f"--pairs=de-en={folder}/a.tsv", f"--pairs=en-de={folder}/b.tsv"
    output, _ = run_command("train", GIN, *pairs, f"--workdir={folder}/run")
    assert "BLEU" in output and "translate INPUT.txt --model" in output
    return folder / "run"


@pytest.fixture
def translate(cli, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *flags: cli("translate", "in.txt", f"--model={trained}", *flags)


@pytest.mark.slow
def test_it_learns_a_cipher_keeps_the_lines_and_scores_as_sacrebleu(translate, tmp_path):
    sources, targets = ([*side[:3], "", *side[3:]] for side in (SOURCES, TARGETS))
    (tmp_path / "in.txt").write_text("\r\n".join(sources), "utf-8-sig")
    (tmp_path / "ref.gz").write_bytes(gzip.compress("\n".join([*targets, "", ""]).encode()))
    status, output, errors = translate("--output=out.txt", "--references=ref.gz", "--json")
    assert status == 0, errors
    found = (tmp_path / "out.txt").read_text().split("\n")[:-1]
    assert found[3] == "" and sum(map(str.__eq__, found, targets)) >= 15 and len(found) == 21
    bleu, chrf = json.loads(output)
    assert bleu["score"] == pytest.approx(sacrebleu.corpus_bleu(found, [targets]).score)
    assert chrf["score"] == pytest.approx(sacrebleu.corpus_chrf(found, [targets]).score)
    assert "tok:13a" in bleu["signature"]


@pytest.mark.slow
def test_an_interrupted_translation_goes_on_where_it_stopped(translate, tmp_path, monkeypatch):
    (tmp_path / "in.txt").write_text("\n".join(SOURCES))
    translate("--output=whole.txt")
    real, seen = Translator.translate, []

    def second_is_interrupted(self, window, advance):
        seen.append(window[0])
        if len(seen) == 2:
            raise KeyboardInterrupt
        return real(self, window, advance)

    monkeypatch.setattr(run, "windows", lambda _: [[*SOURCES[:10]], [*SOURCES[10:]]])
    monkeypatch.setattr(Translator, "translate", second_is_interrupted)
    assert translate("--output=out.txt")[0] == 130 and not (tmp_path / "out.txt").exists()
    assert translate("--output=out.txt")[0] == 0
    assert seen == [SOURCES[0], SOURCES[10], SOURCES[10]]
    assert (tmp_path / "out.txt").read_text() == (tmp_path / "whole.txt").read_text()


@pytest.mark.slow
def test_a_line_that_is_cut_is_named(translate, tmp_path):
    (tmp_path / "in.txt").write_text(f"{SOURCES[0]}\n{' '.join(SOURCES)}\n猫\n")
    assert "1 line(s), first line 2, were cut to 16" in translate("--output=out.txt")[2]
    assert (tmp_path / "out.txt").read_text().count("\n") == 3


@pytest.mark.slow
def test_mistakes_get_a_message_and_no_output(translate, cli, trained, model_folder, tmp_path):
    (tmp_path / "in.txt").write_text("a\nb\n")
    (tmp_path / "short.txt").write_text("a\n")
    shutil.copytree(trained / "model", tmp_path / "damaged")
    (tmp_path / "damaged/pieces.model").write_bytes(b"")
    for flag, message in {
        "--references=short.txt": "in.txt has 2 and short.txt has 1",
        f"--model={model_folder}": "is not a translation model",
        "--model=damaged": "pieces.model: damaged",
    }.items():
        status, _, errors = translate("--output=out.txt", flag)
        assert status == 1 and message in errors and not (tmp_path / "out.txt").exists()
    assert "not an encoder" in cli("embed", "in.txt", f"--model={trained}", "--output=a.npy")[2]
    train = "train", GIN, "--workdir=run", f"--pairs=de-en={trained.parent}/a.tsv"
    assert "one language pair, de-en" in cli(*train, f"--pairs=fr-en={trained.parent}/b.tsv")[2]
    assert "needs both --selected" in cli(*train, f"--selected={trained.parent}/b.tsv")[2]


@pytest.mark.slow
def test_subwords_spell_any_text_as_it_is(trained):
    pieces = SentencePieces.read(str(trained / "model/pieces.model"))
    for text in ("猫，ﬁ Größe", "<s> ?", SOURCES[0]):
        assert pieces.text(pieces.first_ids([text], 100)[0]) == text
    assert pieces.text(pieces.first_ids(["Gro\u0308ße"], 100)[0]) == "Größe"


@pytest.mark.long
def test_two_hosts_train_both_phases_and_resume_the_second_exactly(tmp_path):
    write_pairs(tmp_path / "all.tsv", PAIRS)
    write_pairs(tmp_path / "top.tsv", [("0.5", *pair) for pair in PAIRS[:600]])
    bindings = "steps = 10", "selected_steps = 150"
    command = (
        *("train", GIN, f"--workdir={tmp_path}/run", f"--pairs=en-de={tmp_path}/all.tsv"),
        *(f"--selected=en-de={tmp_path}/top.tsv:2,3", "--gin_bindings=Encoder.dropout = 0.1"),
        *(f"--gin_bindings=Translation.{binding}" for binding in bindings),
    )

    def train():
        return "".join(host.finish()[1] for host in start_hosts(*command, devices=1))

    assert "en-de.selected: 5" in train()
    whole = weights_of(tmp_path / "run")
    shutil.rmtree(tmp_path / "run/checkpoints/translate_selected/150")
    assert "translate_selected: resuming from step 100" in train()
    assert weights_of(tmp_path / "run") == whole


@pytest.mark.slow
def test_select_drops_the_noise_resumes_and_reuses_its_models(tmp_path):
    noisy = [(x, y.split()[0] if at % 4 == 0 else y) for at, (x, y) in enumerate(PAIRS[:2000])]
    write_pairs(tmp_path / "noisy.tsv", [*noisy, ("no target", "")])
    write_pairs(tmp_path / "trusted.tsv", [pair[::-1] for pair in PAIRS[2000:]])
    write_pairs(tmp_path / "rated.tsv", [(*p, str(int(p in PAIRS))) for p in noisy[:200]])

    def select(pairs, *flags):
        files = f"de-en={tmp_path}/{pairs}", f"--output={tmp_path}/out.tsv"
        _, errors = run_command("corpus", "select", *files, *flags)
        rows = [line.split("\t") for line in (tmp_path / "out.tsv").read_text().splitlines()]
        return {tuple(row[1:]): float(row[0]) for row in rows}, len(rows), errors

    learning = GIN, f"--trusted=en-de={tmp_path}/trusted.tsv"
    top, count, _ = select("noisy.tsv", *learning)
    assert count == 401 and top.keys() <= set(PAIRS)
    kept, count, errors = select("noisy.tsv", *learning, f"--rated=de-en={tmp_path}/rated.tsv")
    assert "step" not in errors and 0.7 < np.mean([pair in PAIRS for pair in kept]) < 0.9
    write_pairs(tmp_path / "new.tsv", list(top)[::-1])
    reused, count, _ = select(
        "new.tsv", f"--models={tmp_path}/out.tsv.models", "--threshold=-99", "--max_per_language=50"
    )
    assert count == 50 and reused == pytest.approx({pair: top[pair] for pair in reused}, abs=1e-4)


def test_select_finds_mistakes_before_it_trains(cli, tmp_path):
    pairs = write_pairs(tmp_path / "pairs.tsv", PAIRS[:9])
    select = "corpus", "select", f"de-en={pairs}"
    for flags, message in {
        (): "give --trusted",
        (f"--models={tmp_path}",): "holds no models for de-en",
        (f"--trusted=fr-en={pairs}",): "--trusted has no pairs for de-en",
        (f"--trusted=de-en={pairs}", "--gin_file=demo.gin"): "a translation model's gin file",
    }.items():
        assert message in cli(*select, f"--output={tmp_path}/out.tsv", *flags)[2]
    assert [path.name for path in tmp_path.iterdir()] == ["pairs.tsv"]
