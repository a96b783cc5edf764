"""Reports as single HTML pages, with no script and nothing to fetch."""

from typing import Any

import jinja2

from labse_jax import storage
from labse_jax.display.tables import printable

_LONGEST_SHOWN = 600


def _shown(value: object) -> str:
    """Formats a value for a page: numbers with separators, and long text cut short."""
    text = f"{value:,}" if isinstance(value, int) else str(value)
    if len(text) > _LONGEST_SHOWN:
        text = text[:_LONGEST_SHOWN] + "…"
    return printable(text)


def write_page(path: str, template: str, **values: Any) -> None:
    """Renders a Jinja template of `templates/` to a file, escaping every value as text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("labse_jax.jobs"), autoescape=True, trim_blocks=True
    )
    environment.filters["shown"] = _shown
    environment.filters["printable"] = printable
    page = environment.get_template(template).render(values)
    storage.write_bytes(path, page.encode(errors="backslashreplace"))
