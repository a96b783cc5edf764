"""The exceptions that end a command with a message instead of a traceback."""


class UserError(ValueError):
    """A problem with a file, flag or setting. The command line prints it without a traceback."""


class Preempted(Exception):
    """Training was told to stop, by SIGTERM, and has saved a checkpoint to resume from."""


def require(condition: object, message: str) -> None:
    """Raises a `UserError` with `message` unless `condition` is true."""
    if not condition:
        raise UserError(message)
