"""A Hugging Face `config.json`, whose options are checked as they are read."""

from pathlib import Path
from typing import Any, NamedTuple

from labse_jax.errors import require


class ConfigFile(NamedTuple):
    """The path of a `config.json`, and its content."""

    path: Path
    entries: dict[str, Any]

    def choice(self, key: str, default: Any, *supported: Any) -> Any:
        """Returns an option, and raises `UserError` if its value is not one of `supported`."""
        value = self.entries.get(key, default)
        listed = " or ".join(map(str, supported))
        require(value in supported, f"{self.path}: {key} {value!r} is not supported, only {listed}")
        return value

    def sizes(self) -> dict[str, Any]:
        """Returns the fields of `EncoderConfig` that every architecture names alike."""
        return {
            "vocab_size": self.entries["vocab_size"],
            "width": self.entries["hidden_size"],
            "layers": self.entries["num_hidden_layers"],
            "heads": self.entries["num_attention_heads"],
            "feed_forward": self.entries["intermediate_size"],
            "max_positions": self.entries["max_position_embeddings"],
        }
