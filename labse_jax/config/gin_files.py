"""Parses gin files and bindings into validated settings. No other module imports gin."""

import contextlib
import dataclasses
import difflib
import functools
import hashlib
import io
import itertools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gin

from labse_jax import storage
from labse_jax.config.settings import SECTIONS, Settings, default_bindings, validate_section
from labse_jax.corpus.settings import Cleaning
from labse_jax.errors import UserError
from labse_jax.formats.lines import read_lines

_PACKAGE = Path(__file__).parents[1]
# The folder of shipped gin files lies inside the package in a wheel, and beside it in a checkout.
SHIPPED = next(p for p in (_PACKAGE / "gin_configs", _PACKAGE.parent / "gin_configs") if p.is_dir())
_INCLUDE = re.compile(r"""^\s*include\s+["']([^"']+)["']""")
# The folders of the user's gin files, in which their includes are looked up.
_search_path: list[str] = []
# The lines that have been parsed from those files.
_users_text: list[str] = []


def load_settings(
    files: Sequence[str],
    bindings: Sequence[str],
    overrides: dict[str, Any],
    saved: dict[str, Any] | None = None,
) -> tuple[Settings, dict[str, Any]]:
    """Builds a run's settings from the defaults, gin files, bindings and flags, in that order.

    Args:
        files: Paths of gin files, or names of shipped ones.
        bindings: Lines of gin, as given to `--gin_bindings`.
        overrides: Values by gin name, from flags such as `--pairs`.
        saved: The config that an earlier start of this run returned. If it came from the same
            files, it is parsed in their place. A run therefore resumes as it began, even if the
            shipped files or the defaults have changed since.

    Returns:
        The settings, and the config to save with the run. That holds `files`, an identifier of
        each gin file; `text`, the gin config before the bindings; `imports`, the modules that the
        config imports; and `shipped`, the names that neither the user's files nor bindings set.
    """
    _reset_gin()
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # For `import my_tasks` in a gin file.
    with _as_user_errors():
        identifiers = [_identify_file(name) for name in files]
        if saved and saved["files"] == identifiers:
            base_config = saved["text"]
            gin.parse_config(base_config)
            shipped = set(saved.get("shipped", ()))
        else:
            base_config = _parse_over_defaults(files)
            shipped = set(default_bindings()) - _names_in(_users_text)
        gin.parse_config(list(bindings))
        full_config = gin.config_str()
        _refuse_scopes(full_config)
        values = _bound_values()
    imports = re.findall(r"^import (\S+)", full_config, re.MULTILINE)
    config = {"files": identifiers, "text": base_config, "imports": imports}
    config["shipped"] = sorted(shipped - _names_in(bindings))
    return Settings.from_bindings(values | overrides), config


def load_cleaning(files: Sequence[str], bindings: Sequence[str]) -> Cleaning:
    """Builds the settings of `corpus clean` from gin files, and then bindings."""
    _reset_gin()
    with _as_user_errors():
        for name in files:
            _identify_file(name)
            _parse_file(name)
        gin.parse_config(list(bindings))
        values = gin.get_bindings("labse_jax.Cleaning")
    cleaning: Cleaning = validate_section(Cleaning, values)
    return cleaning


@functools.cache
def _register_sections() -> None:
    for section in (*SECTIONS, Cleaning):
        gin.external_configurable(section, module="labse_jax")


def _reset_gin() -> None:
    """Clears gin's global state, so that one process can load several configs."""
    _register_sections()
    gin.clear_config()
    _search_path.clear()
    _users_text.clear()


def _find_file(name: str) -> str | None:
    """Looks for a gin file as it is named, beside the user's files, and among the shipped ones."""
    for folder in ("", *_search_path, str(SHIPPED)):
        path = os.path.join(folder, name)
        if storage.filesystem(path).isfile(path):
            return path
    return None


def _is_shipped(path: str) -> bool:
    """Tells whether a gin file is one of the package's own."""
    return not storage.is_remote(path) and Path(path).resolve().is_relative_to(SHIPPED.resolve())


def _names_in(lines: Sequence[str]) -> set[str]:
    """Finds the names, such as `Ranking.steps`, that some lines of gin bind."""
    return set(re.findall(r"^\s*(?:labse_jax\.)?(\w+\.\w+)\s*=", "\n".join(lines), re.MULTILINE))


def _identify_file(name: str, included_from: tuple[str, ...] = ()) -> str:
    """Returns a shipped gin file's name, or else a hash of the file and of all that it includes.

    A name stays the same when a release edits the file. A user's file also adds its folder to
    the search path.

    Raises:
        UserError: If the file is missing or includes itself.
    """
    path = _find_file(name)
    if path is None:
        shipped = ", ".join(sorted(file.name for file in SHIPPED.glob("*.gin")))
        raise UserError(f"{name}: no such gin file; the shipped ones are {shipped}")
    if _is_shipped(path):
        return str(Path(path).resolve().relative_to(SHIPPED.resolve()))
    if path in included_from:
        raise UserError(f"{name} includes itself; give it another name than the file it includes")
    folder = os.path.dirname(path)
    if folder not in _search_path:
        _search_path.append(folder)
    lines = list(read_lines(path))
    includes = filter(None, map(_INCLUDE.match, lines))
    identifiers = [_identify_file(include[1], (*included_from, path)) for include in includes]
    return hashlib.sha256("\n".join(lines + identifiers).encode()).hexdigest()[:32]


def _parse_file(name: str) -> None:
    """Parses a gin file and its includes. gin's own reader takes no bucket or byte-order mark."""
    path = _find_file(name) or name
    numbered_lines = enumerate(read_lines(path))
    for include, block in itertools.groupby(numbered_lines, lambda line: _INCLUDE.match(line[1])):
        if include:
            _parse_file(include[1])
            continue
        line_numbers, lines = zip(*block, strict=True)
        if not _is_shipped(path):
            _users_text.extend(lines)
        # Blank lines in front keep the line numbers in gin's messages right.
        text = io.StringIO("\n" * line_numbers[0] + "\n".join(lines) + "\n")
        text.name = name
        gin.parse_config(text)


def _parse_over_defaults(files: Sequence[str]) -> str:
    """Binds every default, parses the files, and returns the resulting config as gin text."""
    gin.parse_config([f"{name} = {value!r}" for name, value in default_bindings().items()])
    for name in files:
        _parse_file(name)
    return str(gin.config_str())


def _refuse_scopes(config: str) -> None:
    """Raises an error for a binding such as `train/Ranking.steps`, which would be ignored."""
    scoped = re.search(r"^(\w+/\S+\.\w+) =", config, re.MULTILINE)
    if scoped:
        raise UserError(f"gin: {scoped[1]} has a scope, which nothing would read; drop it")


def _bound_values() -> dict[str, Any]:
    """Returns what gin has bound, by names such as `Ranking.steps`."""
    return {
        f"{section.__name__}.{key}": value
        for section in SECTIONS
        for key, value in gin.get_bindings(f"labse_jax.{section.__name__}").items()
    }


@contextlib.contextmanager
def _as_user_errors() -> Iterator[None]:
    """Turns any error within the block into a one-line `UserError`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # gin passes on whatever a config's text or imports raise.
        message = " ".join(str(error).split())
        raise UserError(f"gin: {message}{_spelling_advice(message)}") from None


def _spelling_advice(message: str) -> str:
    """Suggests the setting that is closest to an unknown name in gin's error message, if any."""
    unknown_parameter = re.search(r"'(\w+)' doesn't have a parameter named '(\w+)'", message)
    if unknown_parameter:
        name = f"{unknown_parameter[1]}.{unknown_parameter[2]}"
    else:
        assigned = re.findall(r"\w+\.\w+(?= *=)", message)
        name = assigned[-1] if assigned else ""
    known = [*default_bindings(), *(f"Cleaning.{x.name}" for x in dataclasses.fields(Cleaning))]
    if name in known:
        return ""
    closest = difflib.get_close_matches(name, known, 1)
    return f" Did you mean {closest[0]}?" if closest else ""
