"""A file of LaBSE's outputs for each sentence, so that fitting can be repeated without encoding."""

import pickle
import sqlite3
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from tqdm import tqdm

from labse_jax.bitext.judging.encoding import EncodedSentence, encode_sentences
from labse_jax.inference.text_embedder import TextEmbedder

_AT_ONCE = 1500


class StateCache:
    """Token states are stored in 8 bits, which takes 2.3 KB for each token."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, timeout=600)
        self._database.execute("CREATE TABLE IF NOT EXISTS states (text PRIMARY KEY, value)")

    def add(self, texts: Iterable[str], embedder: TextEmbedder) -> None:
        known = {text for (text,) in self._database.execute("SELECT text FROM states")}
        new = [text for text in dict.fromkeys(texts) if text not in known]
        for start in tqdm(range(0, len(new), _AT_ONCE), "Encoding", mininterval=60):
            batch, rows = new[start : start + _AT_ONCE], []
            for text, (ids, vector, states) in zip(
                batch, encode_sentences(embedder, batch), strict=True
            ):
                levels = np.rint(states * (127 / abs(states).max(axis=-1, keepdims=True)))
                rows.append((text, pickle.dumps((ids, vector, levels.astype(np.int8)))))
            with self._database:
                self._database.executemany("INSERT OR REPLACE INTO states VALUES (?, ?)", rows)

    def __getitem__(self, text: str) -> EncodedSentence:
        (value,) = self._database.execute(
            "SELECT value FROM states WHERE text = ?", [text]
        ).fetchone()
        ids, vector, levels = pickle.loads(value)
        states = levels.astype(np.float32)
        states /= np.sqrt(np.einsum("ltw,ltw->lt", states, states))[..., None]
        return EncodedSentence(ids, vector, states)
