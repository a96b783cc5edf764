"""Translation ranking in sentence-transformers, for training.py, which reads its pairs a second.

The optimiser and the clipping are its trainer's defaults. Batches are tokenised before the clock.
"""

import argparse
import time
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import batch_to_device


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in {
        "model": str,
        "pairs": Path,
        "batch": int,
        "steps": int,
        "out": Path,
    }.items():
        parser.add_argument(name, type=kind)
    args = parser.parse_args()
    model = SentenceTransformer(args.model).train()
    pairs = [line.split("\t") for line in args.pairs.read_text("utf-8").split("\n")]
    batches = [
        [model.tokenize(list(side)) for side in zip(*pairs[at : at + args.batch], strict=True)]
        for at in range(0, args.batch * (args.steps + 1), args.batch)
    ]
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    labels, ends = torch.arange(args.batch, device=model.device), []
    for batch in batches:
        x, y = (model(batch_to_device(side, model.device))["sentence_embedding"] for side in batch)
        logits = 20 * x @ y.T
        loss = sum(torch.nn.functional.cross_entropy(way, labels) for way in (logits, logits.T))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        ends.append(time.perf_counter())
    args.out.write_text(str(args.batch * args.steps / (ends[-1] - ends[0])))


if __name__ == "__main__":
    main()
