"""A static student beside one with pairs of pieces, and one with a thin Transformer layer.

python benchmarks/student_shapes.py DATA {de,zh} [SHAPE...]

All three are written here in PyTorch, and learn from the news pairs with distil.gin's settings,
starting from the teacher's table.
"""

import argparse
import itertools
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from student import NEWS, scores
from timing import hardware
from torch import nn
from torch.nn.functional import cross_entropy, normalize

from labse_jax.config.settings import Distilling
from labse_jax.display.tables import plain_table
from labse_jax.formats.lines import read_lines
from labse_jax.model_folders.hub import DEFAULT_MODEL
from labse_jax.model_folders.reader import load_model

SHAPES = "table", "bigrams", "layer"
HOW = Distilling()
Texts = Sequence[Sequence[int]]


class Student(nn.Module):
    def __init__(self, table: np.ndarray, texts: Texts, shape: str) -> None:
        super().__init__()
        counts = np.bincount(np.concatenate(texts), minlength=len(table))
        self.weights = torch.tensor(2e-3 / (2e-3 + counts / counts.sum())).float()
        self.table, self.centre = table, table[counts > 0].mean(axis=0)
        used = torch.tensor(np.flatnonzero(counts))
        rows = self.rows(used) * self.weights[used, None]
        self.from_rows = nn.Parameter(torch.linalg.eigh(rows.T @ rows)[1][:, -HOW.width :].clone())
        bigrams = Counter(x for text in texts for x in itertools.pairwise(text))
        common = [x for x, count in bigrams.items() if count > 2 and shape == "bigrams"]
        # Row 0 is for what was never seen.
        self.places = {x: at for at, x in enumerate([*used.tolist(), *common], 1)}
        self.own = nn.Embedding(len(self.places) + 1, HOW.width, padding_idx=0)
        self.positions = nn.Parameter(0.02 * torch.randn(HOW.length, HOW.width))
        self.layer = nn.TransformerEncoderLayer(HOW.width, 4, HOW.width, 0, batch_first=True)
        self.gate, self.shape = nn.Parameter(torch.zeros(HOW.width)), shape
        nn.init.zeros_(self.own.weight)

    def rows(self, pieces: torch.Tensor) -> torch.Tensor:
        return normalize(torch.tensor(self.table[pieces.numpy()] - self.centre))

    def forward(self, texts: Texts) -> torch.Tensor:
        tokens = nn.utils.rnn.pad_sequence([torch.tensor(x) for x in texts], batch_first=True)
        pieces, at = tokens.unique(return_inverse=True)
        own = self.own(torch.tensor([self.places.get(x, 0) for x in pieces.tolist()]))
        rows = self.rows(pieces) @ self.from_rows + own
        is_kept = (tokens > 0) & (torch.rand(tokens.shape) >= HOW.token_dropout * self.training)
        weights = self.weights[tokens] * is_kept
        sums = nn.functional.embedding_bag(at, rows, per_sample_weights=weights, mode="sum")
        if self.shape == "bigrams":
            found = [
                [self.places.get(x, 0) for x in itertools.pairwise(y)] for y in tokens.tolist()
            ]
            both = (is_kept[:, 1:] & is_kept[:, :-1]).float()
            sums += (self.own(torch.tensor(found)) * both[..., None]).sum(1)
        if self.shape == "layer":
            vectors = nn.functional.embedding(at, rows) + self.positions[: tokens.shape[1]]
            order, parts = (tokens > 0).sum(1).argsort(), []
            for some in order.split(128):
                end = int((tokens[some] > 0).sum(1).max())
                states = self.layer(vectors[some, :end], None, tokens[some, :end] == 0)
                parts.append((states * weights[some, :end, None]).sum(1))
            sums += 0.1 * self.gate * torch.cat(parts)[order.argsort()]
        return normalize(sums)


def train(student: Student, pairs: Sequence[Texts]) -> None:
    steps, size = round(HOW.epochs * len(pairs) / HOW.batch_size), HOW.batch_size
    others = [x for x in student.parameters() if x is not student.own.weight]
    own = {"params": student.own.parameters(), "lr": HOW.table_learning_rate}
    adam = torch.optim.Adam([own, {"params": others}], HOW.learning_rate)
    rates = torch.optim.lr_scheduler.LambdaLR(
        adam, lambda step: min((step + 1) / (0.05 * steps), 1 - step / steps)
    )
    for _ in range(steps):
        rows = (torch.randint(len(pairs) - 8, (size // 8, 1)) + torch.arange(8)).unique()
        left, right = (student([pairs[x][side] for x in rows]) for side in (0, 1))
        logits = HOW.scale * (left @ right.T - HOW.margin * torch.eye(len(rows)))
        sum(cross_entropy(x, torch.arange(len(rows))) for x in (logits, logits.T)).backward()
        adam.step()
        adam.zero_grad()
        rates.step()


def measured(data: Path, code: str, shape: str) -> dict[str, object]:
    torch.manual_seed(0)
    teacher, times = load_model(DEFAULT_MODEL), []
    texts = [text for row in read_lines(str(data / NEWS[code])) for text in row.split("\t")]
    ids = teacher.tokenizer.first_ids(texts, HOW.length)
    student = Student(teacher.params["table"], ids, shape)
    train(student, list(zip(ids[::2], ids[1::2], strict=True)))
    student.eval()

    @torch.no_grad()
    def encode(lines: list[str]) -> np.ndarray:
        start, ids = time.perf_counter(), teacher.tokenizer.first_ids(lines, HOW.length)
        batches = (ids[at : at + 4096] for at in range(0, len(ids), 4096))
        vectors = torch.cat([student([x or [1] for x in batch]) for batch in batches])
        times.append((len(lines), time.perf_counter() - start))
        return vectors.numpy()

    row = {"shape": shape, **scores(data, code, encode)}
    return row | {"per_second": round(np.divide(*np.sum(times, axis=0)))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("language", choices=NEWS)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    args = parser.parse_args()
    print(hardware())
    print(plain_table([measured(args.data, args.language, shape) for shape in args.shapes]))
