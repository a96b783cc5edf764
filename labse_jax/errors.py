"""The one exception that is meant for users' eyes."""


class UserError(ValueError):
    """A problem with a file, flag or setting. The command line prints it without a traceback."""


class Preempted(Exception):
    """SIGTERM arrived, and the run has saved itself."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
