"""Trains a sentence-transformers model by translation ranking, as the baseline of training.py.

The optimiser and the clipping are its trainer's defaults. Tokenisation and the first step are not
timed.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import batch_to_device
from torch.nn.functional import cross_entropy

# The default of its MultipleNegativesRankingLoss. It does not affect the speed.
_SCALE = 20


def train_step(model: SentenceTransformer, optimizer: torch.optim.Optimizer, batch: Any) -> None:
    """Takes one step on a batch's tokenised sources and targets, and waits for it to finish."""
    sources, targets = (
        model(batch_to_device(side, model.device))["sentence_embedding"] for side in batch
    )
    logits = _SCALE * sources @ targets.T
    labels = torch.arange(len(logits), device=model.device)
    loss = cross_entropy(logits, labels) + cross_entropy(logits.T, labels)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    loss.item()


def main() -> None:
    """Trains, and writes the pairs a second to the output file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("pairs", type=Path)
    parser.add_argument("batch_size", type=int)
    parser.add_argument("steps", type=int)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    model = SentenceTransformer(args.model).train()
    pairs = [line.split("\t") for line in args.pairs.read_text("utf-8").split("\n")]
    batches = []
    for start in range(0, args.batch_size * (args.steps + 1), args.batch_size):
        sides = zip(*pairs[start : start + args.batch_size], strict=True)
        batches.append([model.tokenize(list(side)) for side in sides])
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    train_step(model, optimizer, batches[0])
    start_time = time.perf_counter()
    for batch in batches[1:]:
        train_step(model, optimizer, batch)
    seconds = time.perf_counter() - start_time
    args.output.write_text(str(args.batch_size * args.steps / seconds), "utf-8")


if __name__ == "__main__":
    main()
