"""Checks for TensorFlow, which labse-jax does not install where tensorflow-text has no wheel."""

import importlib.util

from labse_jax.errors import require

# The module, and the package that provides it.
_PACKAGES = {"tensorflow": "tensorflow", "tensorflow_text": "tensorflow-text", "seqio": "seqio"}


def require_tensorflow(purpose: str) -> None:
    """Raises a `UserError` unless TensorFlow, tensorflow-text and seqio are installed.

    It imports none of them, which would take seconds.

    Args:
        purpose: What needs them, as the subject of the message, such as "training".
    """
    missing = [name for module, name in _PACKAGES.items() if not importlib.util.find_spec(module)]
    require(
        not missing,
        f"{purpose} needs packages that are not installed: {', '.join(missing)}. labse-jax leaves "
        "them out where tensorflow-text has no wheel, as on Windows; use Linux, or WSL. embed, "
        "mine, score, filter, align, eval and translate work without them, also with a model "
        "that was trained elsewhere",
    )
