"""The failures that spamnb reports to its user, each as one line with cause and remedy."""


class SpamnbError(Exception):
    """Anything that the user can put right."""


class MailError(SpamnbError):
    """A message that cannot be read, or lies past a limit."""


class ServerError(SpamnbError):
    """A failure of the network or of a mail server, which may pass."""

    def __init__(self, cause: str, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.wait = wait  # the seconds that the server has asked us to stay away


class LoginError(SpamnbError):
    """A server's refusal of the user or the secret."""


class ModelError(SpamnbError):
    """A model or ledger that is missing, damaged, too new or of the wrong kind."""

    def __init__(self, cause: str, remedy: str | None = None) -> None:
        super().__init__(f"{cause}; {remedy}" if remedy else cause)
        self.cause = cause


def describe(error: BaseException) -> str:
    """Say in one line what went wrong."""
    if isinstance(error, SpamnbError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"internal error: {error!r}"
