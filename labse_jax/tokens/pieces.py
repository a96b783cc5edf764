"""The SentencePiece tokenizer of a translation model (Kudo and Richardson, 2018)."""

import io
import unicodedata
from collections.abc import Sequence

import sentencepiece

from labse_jax import storage
from labse_jax.errors import UserError

# The ids of the special tokens.
PAD = 0
UNKNOWN_TOKEN = 1
START = 2
END = 3
# SentencePiece's default limit of 16 characters for a subword, and one for a space.
_MAX_CHARACTERS_PER_TOKEN = 17


def _normalize(text: str) -> str:
    """Applies NFC. SentencePiece's own NFKC would merge characters that a reader tells apart."""
    return unicodedata.normalize("NFC", text)


class SentencePieces:
    """A SentencePiece BPE tokenizer, shared by the source and the target language.

    Attributes:
        definition: The serialised SentencePiece model.
        size: The number of subwords.
    """

    def __init__(self, definition: bytes) -> None:
        self.definition = definition
        self._backend = sentencepiece.SentencePieceProcessor(model_proto=definition)
        self.size: int = self._backend.get_piece_size()

    @classmethod
    def read(cls, path: str) -> "SentencePieces":
        """Loads a SentencePiece model file, and raises `UserError` if it is damaged."""
        try:
            # The library takes empty bytes for no argument at all, and would not complain.
            return cls(storage.read_bytes(path) or b"empty")
        except RuntimeError:
            raise UserError(f"{path}: damaged, it is no SentencePiece model") from None

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> "SentencePieces":
        """Learns a BPE vocabulary of up to `size` subwords. Rare characters fall back to bytes."""
        definition = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=map(_normalize, texts),
                model_writer=definition,
                model_type="bpe",
                vocab_size=size,
                hard_vocab_limit=False,
                byte_fallback=True,
                normalization_rule_name="identity",
                pad_id=PAD,
                unk_id=UNKNOWN_TOKEN,
                bos_id=START,
                eos_id=END,
                minloglevel=2,
            )
        except RuntimeError as error:
            cause = "too few for its characters" if "required_chars" in str(error) else error
            raise UserError(f"cannot learn {size:,} subwords from this text: {cause}") from None
        return cls(definition.getvalue())

    def first_ids(self, texts: Sequence[str], limit: int) -> list[list[int]]:
        """Tokenises each text up to `limit` tokens, with no start or end token.

        Every run of whitespace counts as one space.
        """
        max_characters = _MAX_CHARACTERS_PER_TOKEN * limit
        prefixes = [" ".join(_normalize(text).split())[:max_characters] for text in texts]
        return [ids[:limit] for ids in self._backend.encode(prefixes)]

    def text(self, ids: Sequence[int]) -> str:
        """Detokenises ids into a single line, even if their byte tokens spell a newline or NUL."""
        return " ".join(self._backend.decode(list(ids)).replace("\0", " ").split())
