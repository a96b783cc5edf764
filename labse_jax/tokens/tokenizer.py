"""The sentence encoder's tokenizer: a Hugging Face `tokenizer.json`.

Training and inference both tokenise through this module, so they always agree on the ids.
"""

import copy
import json
from collections.abc import Iterable, Sequence
from typing import Any

import tokenizers

from labse_jax import storage
from labse_jax.errors import UserError
from labse_jax.tokens.fast_wordpiece import FastWordPiece, keeps_characters
from labse_jax.tokens.repair import JOINER, compose_letters, tokenize_word

# The special tokens with which every vocabulary that labse-jax learns begins.
RESERVED = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
# WordPiece turns a longer word into `[UNK]`. This is the limit in LaBSE's `tokenizer.json`.
MAX_WORD_CHARACTERS = 100
# How many characters per wanted token `first_ids` tokenises at first. It only affects speed, and
# was set by judgement.
_CHARACTERS_PER_TOKEN_GUESS = 8
# This named group marks the pre-tokenizer of a vocabulary that labse-jax has learnt.
_UNKNOWN_RUN_GROUP = "(?<unknown>"


def robust_pre_tokenizer(subwords: Iterable[str] | None) -> Any:
    """Builds a pre-tokenizer after which WordPiece never turns known characters into `[UNK]`.

    It splits text into words as BERT does. Then it cuts words that are too long for WordPiece,
    though not before a combining mark, and isolates each run of unknown characters.

    Args:
        subwords: The vocabulary, or None to leave unknown characters inside their words.
    """
    pre_tokenizers = tokenizers.pre_tokenizers
    short_word = f".{{1,{MAX_WORD_CHARACTERS}}}"
    patterns = [rf"{short_word}(?!\p{{M}})|{short_word}"]
    if subwords is not None:
        vocabulary = set(subwords)
        known_characters = sorted(
            subword
            for subword in vocabulary
            if len(subword) == 1 and JOINER + subword in vocabulary
        )
        escaped = "".join(rf"\x{{{ord(character):x}}}" for character in known_characters)
        patterns.append(rf"{_UNKNOWN_RUN_GROUP}[^\s{escaped}]+)")
    splits = [pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated") for pattern in patterns]
    return pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), *splits])


_WORD_SPLITTER = robust_pre_tokenizer(None)


class Tokenizer:
    """Converts text to token ids, repairing what WordPiece would lose (see `tokens.repair`).

    Attributes:
        definition: The content of `tokenizer.json`.
        prompt: Text that is put before every input.
        lowercase: Whether text is lowercased first.
        exact: Whether the repair is off, so that ids equal those of the `tokenizers` library.
        adds_special_tokens: Whether a sequence has a start token such as `[CLS]`, an end token such
            as `[SEP]`, or both. A static model's has neither.
        size: The number of subwords.
        start_id, end_id, pad_id, unknown_id, mask_id: The special tokens' ids, or -1 for none.
        is_robust: Whether it has `robust_pre_tokenizer`, as vocabularies learnt by labse-jax do.
            Then it needs no repair, and gives the same ids in any library.
    """

    exact = False

    def __init__(
        self,
        definition: str,
        prompt: str = "",
        lowercase: bool = False,
        adds_special_tokens: bool = True,
    ) -> None:
        self.definition = definition
        self.prompt = prompt
        self.lowercase = lowercase
        self.adds_special_tokens = adds_special_tokens
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.no_padding()
        self._backend.no_truncation()
        self.start_id, self.end_id = self._find_start_and_end_ids()
        self.pad_id = self._find_special_id("[PAD]", "<pad>", "<|endoftext|>")
        if self.pad_id < 0:
            # Padding is masked out, so any token can stand for it.
            self.pad_id = max(self.start_id, self.end_id)
        self.unknown_id = self._find_special_id("[UNK]", "<unk>")
        self.mask_id = self._find_special_id("[MASK]", "<mask>")
        self.size: int = self._backend.get_vocab_size()
        self._is_wordpiece = isinstance(self._backend.model, tokenizers.models.WordPiece)
        if self._is_wordpiece and adds_special_tokens and self.unknown_id < 0:
            raise UserError("it has no [UNK] or <unk> token")
        self.is_robust = self._is_wordpiece and _UNKNOWN_RUN_GROUP in str(
            self._backend.pre_tokenizer
        )
        # Only a static model is fast enough to wait for its tokenizer.
        self._fast: FastWordPiece | None = None
        if not adds_special_tokens and keeps_characters(self._backend):
            self._fast = FastWordPiece(self._backend, definition)

    @classmethod
    def read(
        cls, path: str, prompt: str = "", lowercase: bool = False, adds_special_tokens: bool = True
    ) -> "Tokenizer":
        """Loads a `tokenizer.json` file, and raises `UserError` if it is not usable."""
        definition = storage.read_bytes(path)
        try:
            return cls(definition.decode("utf-8-sig"), prompt, lowercase, adds_special_tokens)
        except Exception as error:  # The tokenizers library raises a bare Exception.
            raise UserError(f"{path}: not a usable tokenizer: {error}") from None

    @classmethod
    def from_pieces(cls, pieces: Sequence[str]) -> "Tokenizer":
        """Builds a cased WordPiece tokenizer that keeps accents.

        Args:
            pieces: The subwords in the order of their ids, beginning with `RESERVED`.
        """
        ids = {subword: index for index, subword in enumerate(pieces)}
        backend = tokenizers.Tokenizer(
            tokenizers.models.WordPiece(
                ids, unk_token="[UNK]", max_input_chars_per_word=MAX_WORD_CHARACTERS
            )
        )
        cleaning = tokenizers.normalizers.BertNormalizer(strip_accents=False, lowercase=False)
        backend.normalizer = tokenizers.normalizers.Sequence(
            [cleaning, tokenizers.normalizers.NFC()]
        )
        backend.pre_tokenizer = robust_pre_tokenizer(pieces)
        backend.post_processor = tokenizers.processors.TemplateProcessing(
            single="[CLS] $A [SEP]",
            pair="[CLS] $A [SEP] $B [SEP]",
            special_tokens=[(token, ids[token]) for token in ("[CLS]", "[SEP]")],
        )
        backend.decoder = tokenizers.decoders.WordPiece()
        backend.add_special_tokens(list(RESERVED))
        return cls(backend.to_str())

    def changed(self, *, prompt: str | None = None, exact: bool | None = None) -> "Tokenizer":
        """Returns a cheap copy with another `prompt` or `exact`. None keeps the present value."""
        tokenizer = copy.copy(self)
        if prompt is not None:
            tokenizer.prompt = prompt
        if exact is not None:
            tokenizer.exact = exact
        return tokenizer

    @property
    def special_ids(self) -> tuple[int, ...]:
        """The ids of the padding, unknown, start, end and mask tokens, as far as they exist."""
        ids = self.pad_id, self.unknown_id, self.start_id, self.end_id, self.mask_id
        return tuple(index for index in ids if index >= 0)

    @property
    def prefix(self) -> list[int]:
        """The ids before every text: the start token's, if there is one."""
        return [self.start_id] if self.start_id >= 0 else []

    @property
    def suffix(self) -> list[int]:
        """The ids after every text: the end token's, if there is one."""
        return [self.end_id] if self.end_id >= 0 else []

    @property
    def text_span(self) -> slice:
        """Where the text's own tokens lie in a sequence, between `prefix` and `suffix`."""
        return slice(len(self.prefix), -len(self.suffix) or None)

    def without_spare_tokens(self, size: int) -> "Tokenizer":
        """Drops the special tokens from id `size` on, such as Gemma's for images."""
        definition = self.parse_definition()
        definition["added_tokens"] = [
            token
            for token in definition["added_tokens"]
            if token["id"] < size or not token["special"]
        ]
        return Tokenizer(json.dumps(definition), self.prompt, self.lowercase)

    def piece(self, index: int) -> str:
        """Returns the subword with this id."""
        return str(self._backend.id_to_token(index))

    def parse_definition(self) -> dict[str, Any]:
        """Parses `tokenizer.json`, in the library's current schema whichever release wrote it."""
        return dict(json.loads(self._backend.to_str()))

    def words(self, text: str) -> list[str]:
        """Normalises and pre-tokenises text into words, with unknown characters left in them."""
        text = self._preprocess(text)
        if self._backend.normalizer is not None:
            text = self._backend.normalizer.normalize_str(text)
        splitter = _WORD_SPLITTER if self.is_robust else self._backend.pre_tokenizer
        return [word for word, _ in splitter.pre_tokenize_str(text)]

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokenises each text in full, after the prompt, with no start or end token."""
        preprocessed = [self._preprocess(self.prompt + text) for text in texts]
        if self._fast is None:
            return self._tokenize(preprocessed)
        known = self._fast.known_ids(preprocessed)
        rest = [text for text, ids in zip(preprocessed, known, strict=True) if ids is None]
        others = iter(self._tokenize(rest))
        return [next(others) if ids is None else ids for ids in known]

    def first_ids(self, texts: Sequence[str], limit: int) -> list[list[int]]:
        """Computes the first `limit` of each text's `ids`, tokenising only a long text's start."""
        # The spare tokens keep a word that is cut in two out of the ids that are returned.
        wanted_tokens = limit + MAX_WORD_CHARACTERS
        first_guess = _CHARACTERS_PER_TOKEN_GUESS * wanted_tokens
        sequences = self.ids([text[:first_guess] for text in texts])
        for index, text in enumerate(texts):
            characters = first_guess
            while characters < len(text) and len(sequences[index]) <= wanted_tokens:
                characters *= 4
                sequences[index] = self.ids([text[:characters]])[0]
        return [ids[:limit] if len(ids) > limit else ids for ids in sequences]

    def sequences(
        self, texts: Sequence[str], max_length: int
    ) -> tuple[list[list[int]], list[bool]]:
        """Builds each text's encoder input: at most `max_length` ids, special ones included.

        Returns:
            The sequences, and whether each text was truncated.
        """
        start, end = self.prefix, self.suffix
        max_text_tokens = max_length - len(start) - len(end)
        text_ids = self.first_ids(texts, max_text_tokens + 1)
        sequences = [start + ids[:max_text_tokens] + end for ids in text_ids]
        return sequences, [len(ids) > max_text_tokens for ids in text_ids]

    def is_mostly_unknown(self, text: str, ids: Sequence[int], is_truncated: bool = False) -> bool:
        """Tells whether at least half of a text's letters became the unknown token in `ids`.

        In a truncated text, the letters that `ids` cover cannot be counted, so each unknown token
        counts as one letter.
        """
        if self.unknown_id not in ids:
            return False
        subwords = "".join(self.piece(index) for index in ids if index not in self.special_ids)
        known_letters = _count_letters(subwords) - _count_letters(self.prompt)
        if is_truncated:
            return known_letters <= ids.count(self.unknown_id)
        return 2 * known_letters <= _count_letters(compose_letters(text))

    def _find_start_and_end_ids(self) -> tuple[int, int]:
        if not self.adds_special_tokens:
            return -1, -1
        ids = self._backend.encode("").ids
        if len(ids) == 2:
            return ids[0], ids[1]
        if len(ids) != 1:
            raise UserError("it must put one token before a sentence, one after it, or both")
        comes_first = self._backend.encode("a").special_tokens_mask[0]
        return (ids[0], -1) if comes_first else (-1, ids[0])

    def _find_special_id(self, *spellings: str) -> int:
        """Returns the id of the first spelling in the vocabulary, or else -1."""
        for spelling in spellings:
            token_id = self._backend.token_to_id(spelling)
            if token_id is not None:
                return int(token_id)
        return -1

    def _preprocess(self, text: str) -> str:
        """Composes letters unless the repair is off, and lowercases if the model wants that."""
        if not self.exact:
            text = compose_letters(text)
        return text.lower() if self.lowercase else text

    def _tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokenises preprocessed texts with the `tokenizers` library, and repairs unknown words."""
        encodings = self._backend.encode_batch_fast(texts, add_special_tokens=False)
        sequences = [encoding.ids for encoding in encodings]
        if self._is_wordpiece and not self.exact and not self.is_robust:
            for index, ids in enumerate(sequences):
                if self.unknown_id in ids:
                    sequences[index] = self._tokenize_with_repair(texts[index])
        return sequences

    def _tokenize_with_repair(self, text: str) -> list[int]:
        """Tokenises text, and replaces each word that became `[UNK]` by `tokenize_word`'s ids."""
        encoding = self._backend.encode(text, add_special_tokens=False)
        unknown_token = self.piece(self.unknown_id)
        ids = []
        for token_id, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            # A literal "[UNK]" in the text stays as it is.
            if token_id != self.unknown_id or text[start:end] == unknown_token:
                ids.append(token_id)
                continue
            for word in self.words(text[start:end]):
                ids += tokenize_word(word, self._backend.token_to_id, self.unknown_id)
        return ids


def _count_letters(text: str) -> int:
    return sum(map(str.isalpha, text))
