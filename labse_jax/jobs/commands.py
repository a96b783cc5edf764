"""The registry of commands. Each joins a class of options to the function that does the work."""

import inspect
import pkgutil
import textwrap
import typing
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec

from labse_jax import storage
from labse_jax.display.progress import reporting
from labse_jax.errors import UserError
from labse_jax.jobs.flags import Options, Result, options_of

Given = ParamSpec("Given")


class Command(NamedTuple):
    """A command of the command line, and a function of `labse_jax.jobs`.

    Attributes:
        options: Its class of options, whose docstring describes the command.
        function: `module:function` below `labse_jax.jobs`. It is imported only when the command
            runs, so that `--help` and a wrong flag need not wait for JAX.
        example: A call of its Python function, for the docstring.
    """

    options: type[Options[Any]]
    function: str
    example: str

    @property
    def result(self) -> type:
        """The type that the options name as `Options[...]`."""
        bases = (x for kind in self.options.__mro__ for x in vars(kind).get("__orig_bases__", ()))
        return next(typing.get_args(x)[0] for x in bases if typing.get_origin(x) is Options)

    def run(self, options: Options[Result]) -> Result:
        """Imports the command's function, and calls it with these options."""
        function = pkgutil.resolve_name(f"labse_jax.jobs.{self.function}")
        with storage.rereadable_streams():
            return typing.cast(Result, function(options))


COMMANDS: dict[str, Command] = {}


def _docstring(entry: Command) -> str:
    """Writes a function's docstring from its command's description and the help of its flags."""
    arguments = (
        f"{option.name}: {option.flag.help or 'show progress and logs on standard error'}"
        for option in options_of(entry.options)
    )
    lines = [
        textwrap.fill(text, 96, initial_indent="    ", subsequent_indent="        ")
        for text in arguments
    ]
    returned = f"    A `{entry.result.__name__}`, which prints as the command's output."
    example = textwrap.indent(entry.example, "    ")
    sections = "Args:", *lines, "", "Returns:", returned, "", "Example:", example
    return "\n".join([str(entry.options.__doc__), "", *sections])


def command(
    words: str, options: Callable[Given, Options[Result]], function: str, example: str
) -> Callable[Given, Result]:
    """Registers a command, and returns it as a function whose keywords are its flags.

    Args:
        words: Its name on the command line, such as `corpus clean`.
        options: Its class of options.
        function: As in `Command`.
        example: The arguments of a call that the docstring shows.
    """
    name = words.replace(" ", "_")
    call = f"print(labse_jax.jobs.{name}({example}))"
    entry = COMMANDS[words] = Command(typing.cast(type[Options[Any]], options), function, call)

    def run(*arguments: Given.args, **keywords: Given.kwargs) -> Result:
        given = options(*arguments, **keywords)
        try:
            with reporting(given.progress):
                return entry.run(given)
        except OSError as error:
            raise UserError(str(error)) from error

    declared = inspect.signature(options).parameters
    parameters = [
        declared[option.name].replace(annotation=option.annotation)
        for option in options_of(entry.options)
    ]
    vars(run)["__signature__"] = inspect.Signature(parameters, return_annotation=entry.result)
    run.__doc__ = _docstring(entry)
    run.__name__ = run.__qualname__ = name
    run.__module__ = "labse_jax.jobs"
    return run
