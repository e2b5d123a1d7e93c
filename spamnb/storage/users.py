"""A folder with a model for each user, and the site model that they all lean on."""

import os
import re

_NAME = re.compile(r"[^./\s][^/\s]{0,199}")


class Models:
    """The layout of that folder."""

    def __init__(self, folder: str) -> None:
        self.folder = os.path.abspath(folder)
        self.site, self._users = (os.path.join(self.folder, name) for name in ("site.npz", "users"))

    def path_of(self, name: str) -> str | None:
        """Return where a user's model belongs, or None if this can be no user's name."""
        if not (_NAME.fullmatch(name) and name.isprintable() and len(os.fsencode(name)) < 255):
            return None
        return os.path.join(self._users, name.lower(), "model.npz")

    def find(self, name: str) -> str | None:
        """Return a user's model, if there is one. A login name stands for itself at any domain."""
        paths = filter(None, map(self.path_of, (name, name.partition("@")[0])))
        return next(filter(os.path.exists, paths), None)

    def all(self) -> dict[str, str]:
        """Return each user's model, by name."""
        names = sorted(os.listdir(self._users)) if os.path.isdir(self._users) else []
        return {name: path for name in names if (path := self.path_of(name))}
