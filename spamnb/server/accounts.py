"""Which model answers a request, and who may claim to be whom."""

import os
import pwd
import socket
import struct
from collections import OrderedDict
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

from spamnb.errors import SpamnbError
from spamnb.judging import models
from spamnb.judging.classifier import Classifier
from spamnb.labels import SPAM_CLASSES
from spamnb.server.protocol import EX_NOPERM, RefusalError
from spamnb.settings import Settings
from spamnb.storage.model_file import Trained
from spamnb.storage.users import Models
from spamnb.training import fitting, store

MODEL_BUDGET = 24 << 20  # bytes of users' model files that one worker keeps open
_LEAST_COST = 1 << 20  # an open model needs this much, however small its file


class Peer(NamedTuple):
    """A client. Over TCP, and where the system does not tell, it has no uid."""

    may_tell: bool
    uid: int | None

    @classmethod
    def of(cls, connection: socket.socket, may_tell: bool) -> "Peer":
        """Ask the system who has connected."""
        if connection.family != socket.AF_UNIX:
            return cls(may_tell, None)
        if not hasattr(socket, "SO_PEERCRED"):
            is_private = not os.stat(connection.getsockname()).st_mode & 0o077
            return cls(may_tell, os.geteuid() if is_private else None)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return cls(may_tell, struct.unpack("iII", credentials)[1])


class OneModel:
    """One model for everyone. It is reopened when its file, or its site model's, is replaced."""

    def __init__(self, path: str, settings: Settings) -> None:
        self._path, self._settings = path, settings
        self._loaded: tuple[Classifier, object] | None = None

    def choose(self, _user: str, _peer: Peer) -> str | None:
        """Return the model of a request."""
        return self._path

    def choose_to_teach(self, _user: str, _peer: Peer) -> str:
        """Return the model that a request may teach."""
        return self._path

    def classifier(self, _path: str | None = None) -> Classifier:
        """Return a classifier for the model as it is now."""
        own = _version(self._path)
        site = _version(self._loaded[0].base) if self._loaded else None
        if self._loaded is None or self._loaded[1] != (own, site):
            # If the site model is a new one, the versions differ again and we reopen once more.
            classifier = Classifier.open(self._path, self._settings)
            classifier.preload()
            self._loaded = classifier, (own, site)
        return self._loaded[0]


class ModelForEach:
    """A model for each user, of which those used lately stay open."""

    def __init__(self, folder: str, settings: Settings, trusted: Collection[str]) -> None:
        self._models, self._settings = Models(folder), settings
        self._trusted = {0, os.geteuid(), *map(_uid_of, trusted)}
        self._open: OrderedDict[str | None, tuple[Classifier, object, int]] = OrderedDict()
        self._site: Callable[[object], Trained | None] = lru_cache(maxsize=1)(
            partial(_site_at, self._models.site)
        )

    def choose(self, user: str, peer: Peer) -> str | None:
        """Return the model of a request, or None for the site's verdict."""
        return self._models.find(user if peer.uid in self._trusted else _login_of(peer))

    def choose_to_teach(self, user: str, peer: Peer) -> str:
        """Return the model that a request may teach, which is made if need be. Never the site's."""
        path = self.choose(user, peer)
        if peer.uid in self._trusted:
            path = path or self._models.path_of(user)
        elif path != self._models.find(user):
            path = None
        if not path:
            raise RefusalError(EX_NOPERM, "You may not teach this user; see --trust")
        with store.opened(path, self._settings, sorts=False, create=True) as opened:
            opened.lean_on(self._models.site)
        return path

    def classifier(self, path: str | None = None) -> Classifier:
        """Return a classifier for a user's model as it is now, or for a user who has none."""
        site_version = _version(self._models.site)
        version = path and _version(path), site_version
        found = self._open.pop(path, None)
        if not found or found[1] != version:
            site = self._site(site_version) if path else models.open_site(self._models.site)
            own = models.open_model(path) if path else fitting.build(SPAM_CLASSES, (), {})[0]
            classifier = Classifier(own, site, self._settings)
            classifier.preload(is_changing=True)
            found = classifier, version, max(os.path.getsize(path) if path else 0, _LEAST_COST)
        while self._open and found[2] + sum(e[2] for e in self._open.values()) > MODEL_BUDGET:
            self._open.popitem(last=False)
        self._open[path] = found
        return found[0]


def _site_at(path: str, _version: object) -> Trained | None:
    return models.site_if_usable(path)


def _version(path: str) -> object:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None


def _uid_of(name: str) -> int:
    try:
        return int(name) if name.isdecimal() else pwd.getpwnam(name).pw_uid
    except KeyError:
        raise SpamnbError(f"there is no user {name}; check --trust") from None


def _login_of(peer: Peer) -> str:
    with suppress(KeyError):
        return "" if peer.uid is None else pwd.getpwuid(peer.uid).pw_name
    return ""
