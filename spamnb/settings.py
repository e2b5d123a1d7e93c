"""Where the model lives, and the choices that turn a score into a verdict."""

import math
import os
import re
from typing import Any, NamedTuple

from spamnb.errors import SpamnbError

LEARNED = "learned"
DAY = 86_400  # seconds


class Login(NamedTuple):
    """An IMAP account, and the command that prints its secret."""

    url: str = ""
    password_command: str | None = None
    token_command: str | None = None
    unsure: str | None = None  # the folder in which a sweep sets unsure mail apart


def is_url(path: str) -> bool:
    """Tell an IMAP address from a path on disk."""
    return path.lower().startswith(("imap://", "imaps://"))


class Settings(NamedTuple):
    """The keys of the configuration file."""

    spam_cutoff: float = 0.99  # junking good mail costs as much as missing 99 spams
    ham_cutoff: float = 0.2
    prior: float | str = 0.5
    ledger_limit: int = 50_000
    allow: tuple[str, ...] = ()  # addresses and @domains, in lower case
    deny: tuple[str, ...] = ()
    accounts: tuple[tuple[str, Login], ...] = ()  # by name
    # Those whose Authentication-Results to believe. None means to learn them from the mail.
    trusted_servers: tuple[str, ...] | None = None

    def cutoff_log_odds(self) -> tuple[float, float]:
        """Return the cut-offs of ham and spam. The default stands in for one that means never."""
        ham = self.ham_cutoff % 1 or Settings().ham_cutoff
        spam = self.spam_cutoff % 1 or Settings().spam_cutoff
        return math.log(ham / (1 - ham)), math.log(spam / (1 - spam))

    def prior_for(self, ham: int, spam: int) -> float:
        """Return the share of spam to expect, given the messages learned."""
        return (spam + 1) / (ham + spam + 2) if self.prior == LEARNED else float(self.prior)


def model_path(given: str | os.PathLike[str] | None = None) -> str:
    """Return the model's path: as given, else from the environment, else the default."""
    path = given or os.environ.get("SPAMNB_MODEL")
    default = os.path.join(_xdg("XDG_DATA_HOME", "~/.local/share"), "spamnb", "model.npz")
    return os.path.expanduser(path or default)  # procmail leaves "~" as it is


def config_path() -> str:
    """Return the path of the configuration file, which need not exist."""
    return os.path.join(_xdg("XDG_CONFIG_HOME", "~/.config"), "spamnb", "config.toml")


def _xdg(variable: str, default: str) -> str:
    value = os.environ.get(variable, "")
    return value if os.path.isabs(value) else os.path.expanduser(default)


def load(**options: float | str | None) -> Settings:
    """Return the configuration file's settings, overridden by the options that are not None."""
    settings = Settings()
    given = {key: value for key, value in options.items() if value is not None}
    for chosen, origin in ((_read_file(), config_path() + ": "), (given, "")):
        try:
            settings = _apply(settings, chosen)
        except ValueError as error:
            raise SpamnbError(f"{origin}{error}") from None
    return settings


def _read_file() -> dict[str, Any]:
    path = config_path()
    if not os.path.exists(path):
        return {}
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            table = tomllib.loads(file.read())
    except ValueError as error:
        raise SpamnbError(f"{path} is not valid TOML in UTF-8: {error}") from None
    return {key.lower().replace("-", "_"): value for key, value in table.items()}


def _apply(settings: Settings, chosen: dict[str, Any]) -> Settings:
    checked = {key: _checked(key, value) for key, value in chosen.items()}
    settings = settings._replace(**checked)
    if settings.ham_cutoff <= settings.spam_cutoff:
        return settings
    if "ham_cutoff" in chosen and "spam_cutoff" in chosen:
        raise ValueError("the ham cut-off is above the spam cut-off; swap them")
    # One cut-off that is moved past the other takes it along.
    both = checked.get("ham_cutoff", settings.spam_cutoff)
    return settings._replace(ham_cutoff=both, spam_cutoff=both)


def _checked(key: str, value: Any) -> Any:
    if key not in Settings._fields:
        raise ValueError(f"unknown key {key!r}; the keys are {', '.join(Settings._fields)}")
    if key == "ledger_limit":
        if type(value) is not int or value < 1:
            raise ValueError(f"ledger_limit must be a whole number above 0, not {value!r}")
        return value
    if key == "accounts":
        tables = value.items() if isinstance(value, dict) else [("", value)]
        return tuple((name, _login(name, table)) for name, table in tables)
    if key == "trusted_servers":
        entries = value if isinstance(value, list) else [value]
        if not all(isinstance(entry, str) and entry.strip() for entry in entries):
            raise ValueError(f'{key} takes a list of names such as "mx.example.org", not {value!r}')
        return tuple(entry.strip().lower() for entry in entries)
    if key in ("allow", "deny"):
        entries = value if isinstance(value, list) else [value]
        for entry in entries:
            if not isinstance(entry, str) or not re.fullmatch(
                r"[^\s@<>*]*@[^\s@<>*,]+", entry.strip()
            ):
                raise ValueError(f"{key} takes a list of addresses and @domains, not {entry!r}")
        return tuple(entry.strip().lower() for entry in entries)
    if key == "prior" and str(value).lower() == LEARNED:
        return LEARNED
    try:
        number = float(str(value))
    except ValueError:
        number = -1.0
    if key == "prior" and not 0 < number < 1:
        raise ValueError(f"prior must be above 0 and below 1, or {LEARNED!r}, not {value!r}")
    if not 0 <= number <= 1:
        raise ValueError(f"{key} must be a number from 0 to 1, not {value!r}")
    return number


def _login(name: str, table: Any) -> Login:
    given = (
        {key.lower().replace("-", "_"): table[key] for key in table}
        if isinstance(table, dict)
        else {}
    )
    is_valid = set(given) <= set(Login._fields) and all(
        isinstance(each, str) for each in given.values()
    )
    if not is_valid or not is_url(given.get("url", "")):  # no value is shown: it may be a password
        keys = 'url = "imaps://USER@HOST", password_command or token_command, and unsure'
        raise ValueError(f"[accounts.{name or 'NAME'}] takes {keys}")
    return Login(**given)
