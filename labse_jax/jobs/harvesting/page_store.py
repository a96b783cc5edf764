"""The pages of a crawl in a temporary database on disk, so that one site at a time is in memory."""

import contextlib
import json
import sqlite3
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator

from labse_jax import storage
from labse_jax.corpus.sites import host_of, site_of
from labse_jax.jobs.harvesting.reading import Page


class PageStore:
    """Pages by number and by site. Of several with one address, the first is kept."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("PRAGMA journal_mode = OFF")
        database.execute(
            "CREATE TABLE pages (site TEXT, host TEXT, address TEXT UNIQUE, page BLOB)"
        )
        database.execute("CREATE INDEX by_site ON pages (site, address)")

    @classmethod
    @contextlib.contextmanager
    def inside(cls, folder: str) -> Iterator["PageStore"]:
        """Opens an empty store in a work directory, or locally if that is in a bucket."""
        parent = None if storage.is_remote(folder) else folder
        with (
            tempfile.TemporaryDirectory(prefix="pages-", dir=parent) as scratch,
            contextlib.closing(sqlite3.connect(f"{scratch}/pages.db")) as database,
        ):
            yield cls(database)

    def add(self, pages: Iterable[Page], languages: Collection[str]) -> int:
        """Stores pages under their sites, by `site_of`. Returns how many repeat an address."""
        repeats = 0
        with self._database:
            for page in pages:
                host, content = host_of(page.address), zlib.compress(json.dumps(page).encode(), 1)
                row = site_of(host, languages), host, page.address, content
                added = self._database.execute("INSERT OR IGNORE INTO pages VALUES (?,?,?,?)", row)
                repeats += 1 - added.rowcount
        return repeats

    def sites(self) -> list[tuple[str, str, int]]:
        """Lists each site with the first of its hosts and its number of pages."""
        query = "SELECT site, MIN(host), COUNT(*) FROM pages GROUP BY site ORDER BY site"
        return self._database.execute(query).fetchall()

    def numbers_in(self, site: str) -> list[int]:
        """Lists the numbers of a site's pages, in the order of their addresses."""
        query = "SELECT rowid FROM pages WHERE site = ? ORDER BY address"
        return [number for (number,) in self._database.execute(query, [site])]

    def __getitem__(self, number: int) -> Page:
        query = "SELECT page FROM pages WHERE rowid = ?"
        (content,) = self._database.execute(query, [number]).fetchone()
        return Page(*json.loads(zlib.decompress(content)))
