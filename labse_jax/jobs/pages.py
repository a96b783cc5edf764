"""Reports as single HTML pages, with nothing to fetch."""

import base64
import hashlib
import json
from importlib import resources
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


def with_key(data: dict[str, Any]) -> dict[str, Any]:
    """Adds a hash of a page's data as its `key`, under which a browser keeps the user's work."""
    return data | {"key": hashlib.sha256(json.dumps(data).encode()).hexdigest()[:32]}


def _script() -> dict[str, str]:
    """Reads the pages' script, with the hash by which their security policy allows it alone."""
    text = resources.files(__package__).joinpath("templates/pages.js").read_text("utf-8")
    return {"text": text, "hash": base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}


def write_page(path: str, template: str, **values: Any) -> None:
    """Renders a Jinja template of `templates/` to a file, escaping every value as text.

    A page whose values have an `editor`, or a `sample` to rate, gets the script.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("labse_jax.jobs"), autoescape=True, trim_blocks=True
    )
    environment.filters["shown"] = _shown
    environment.filters["printable"] = printable
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    is_interactive = values.get("editor") or values.get("sample")
    page = environment.get_template(template).render(values, script=is_interactive and _script())
    storage.write_bytes(path, page.encode(errors="backslashreplace"))
