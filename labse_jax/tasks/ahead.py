"""Prefetching, so that the host prepares one item while the devices work on the one before."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def one_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Yields an iterator's items while a thread computes the next one. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        item = pool.submit(next, items, None).result()
        while item is not None:
            next_item = pool.submit(next, items, None)
            yield item
            item = next_item.result()
