"""Reads text from a seqio task that the user has registered."""

from collections.abc import Iterator

import seqio

from labse_jax.errors import require
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import Texts


def read_task(name: str, sides: int, reading: Reading) -> Iterator[Texts]:
    """Yields the rows of a task's train split.

    Args:
        name: The task's name in `seqio.TaskRegistry`.
        sides: 2 for the string features `source` and `target`, or 1 for `text`.
        reading: Says whether an empty or undecodable row is skipped, or is an error.
    """
    require(
        name in seqio.TaskRegistry.names(),
        f"no seqio task {name!r} is registered; import the module that adds it in your gin file",
    )
    dataset = seqio.TaskRegistry.get(name).get_dataset(None, "train", shuffle=False, seed=0)
    features = ("source", "target") if sides == 2 else ("text",)
    spec = dataset.element_spec
    require(
        all(
            key in spec and spec[key].dtype == "string" and not spec[key].shape.rank
            for key in features
        ),
        f"the seqio task {name!r} must give {' and '.join(features)} as strings",
    )
    for number, example in enumerate(dataset.as_numpy_iterator(), 1):
        try:
            texts = tuple(example[key].decode().strip() for key in features)
        except UnicodeDecodeError:
            texts = ("",)
        if all(texts):
            yield texts
        else:
            reading.bad_row(f"seqio:{name}", number, "a side is empty or not UTF-8")
