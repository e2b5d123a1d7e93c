"""Following a message through a procmail rc file on paper, so that nothing is run or delivered."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

_PATH = "$HOME/bin:/usr/local/bin:/usr/bin:/bin"
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\s*=\s*(.*)")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_OUR_COMMAND = re.compile(r"(spamnb\S*\s+filter|\bspamc\b)")
_HEAD = "From: someone@example.org\nTo: you@example.org\nSubject: hello\n"
_STAMPS = {"spam": "X-Spamnb: spam; p=0.9999\n", "ham": "X-Spamnb: ham; p=0.0001\n"}
_SERVER_STAMPS = {
    "spam": "X-Spam-Flag: YES\nX-Spam-Status: Yes, score=9.6 required=5.0\nX-Spam-Level: ******\n",
    "ham": "X-Spam-Status: No, score=-8.8 required=5.0\n",
}
_MOST_INCLUDED = 20


class Journey(NamedTuple):
    """What becomes of a message."""

    is_filtered: bool
    destination: str
    faults: list[str]


def faults(path: str, model: str) -> list[str]:
    """Return what would keep spam from being marked and filed, each with its remedy."""
    with open(path, "rb") as file:
        if b"\r\n" in file.read():
            return ["it has CRLF line endings, which procmail misreads; save it with LF"]
    spam, ham = (_Walk(model, verdict).journey(path) for verdict in ("spam", "ham"))
    paste = "paste `spamnb recipe procmail` at the top"
    if not spam.is_filtered:
        return [f"mail goes to {spam.destination} without passing through spamnb; {paste}"]
    if spam.faults:
        return spam.faults
    if spam.destination == ham.destination:
        remedy = "check the spelling of `* ^X-Spamnb: spam`, and that no catch-all stands before it"
        return [f"spam would go to {spam.destination}, as good mail does; {remedy}"]
    if not spam.destination.startswith(("|", "!")) and not os.path.isdir(
        os.path.dirname(spam.destination.rstrip("/"))
    ):
        return [f"spam would go to {spam.destination}, in a folder that is not there; set MAILDIR"]
    return []


class _Walk:
    """Conditions that we cannot judge, such as the size or another program, are taken to fail."""

    def __init__(self, model: str, verdict: str) -> None:
        self._model, self._verdict = model, verdict
        home = os.path.expanduser("~")
        self._variables = {"HOME": home, "MAILDIR": home, "DEFAULT": "/var/mail/$LOGNAME"}
        self._variables["PATH"] = self._expand(_PATH)
        self._head, self._is_filtered = _HEAD, False
        self._faults: list[str] = []

    def journey(self, path: str) -> Journey:
        lines, included, matched, skipped_blocks = _lines(path)[::-1], 0, False, 0
        flags: str | None = None
        conditions: list[str] = []
        while lines:
            line = lines.pop()
            if skipped_blocks:
                skipped_blocks += (line == "{") - (line == "}")
            elif line.startswith(":0"):
                flags, conditions = line[2:].partition("#")[0].partition(":")[0], []
            elif flags is not None and line.startswith("*"):
                conditions.append(line[1:].strip())
            elif flags is not None:
                follows = not matched if "E" in flags else matched or "a" not in flags.lower()
                matched = follows and "e" not in flags and all(map(self._holds, conditions))
                skipped_blocks = int(line == "{" and not matched)
                if matched and line != "{" and (destination := self._act(line, flags)):
                    return Journey(self._is_filtered, destination, self._faults)
                flags = None
            elif assignment := _ASSIGNMENT.fullmatch(line):
                value = self._variables[assignment[1]] = self._expand(
                    " ".join(_words(assignment[2]))
                )
                if (
                    assignment[1] == "INCLUDERC"
                    and os.path.isfile(self._path(value))
                    and (included := included + 1) <= _MOST_INCLUDED
                ):
                    lines += _lines(self._path(value))[::-1]
        return Journey(self._is_filtered, self._path(self._variables["DEFAULT"]), self._faults)

    def _holds(self, condition: str) -> bool:
        if condition.startswith("!"):
            return not self._holds(condition[1:].strip())
        if condition.startswith("?") and re.search(r"spamnb\S*\s+classify", condition):
            self._is_filtered = True
            return self._verdict == "spam"
        if condition.startswith("<"):
            return True  # a bound on the size, which ordinary mail is within
        try:
            return "??" not in condition and bool(
                re.search(condition.replace("\\/", ""), self._head, re.I | re.M)
            )
        except re.error:
            return False

    def _act(self, action: str, flags: str) -> str | None:
        """Do what a recipe says. Return where the message ends, if it does."""
        if action.startswith("|") and _OUR_COMMAND.search(self._expand(action)):
            words = [w if f"'{w}'" in action else self._expand(w) for w in _words(action[1:])]
            self._faults += self._filter_faults(flags, words)
            stamps = _STAMPS[self._verdict] + _SERVER_STAMPS[self._verdict] * ("spamc" in action)
            self._head, self._is_filtered = stamps + _HEAD, True
            return None
        if "f" in flags or "c" in flags or _ASSIGNMENT.fullmatch(action):
            return None
        if action.startswith(("|", "!")):
            return action
        first = next(iter(_words(action)), "")
        return self._path(first if f"'{first[:1]}" in action[:2] else self._expand(first))

    def _filter_faults(self, flags: str, words: list[str]) -> Iterator[str]:
        if "w" not in flags.lower():
            yield "the recipe lacks the `w` flag, so a failure would destroy mail; write `:0fw`"
        if "f" not in flags:
            yield "the recipe lacks the `f` flag, so mail ends in the pipe; write `:0fw`"
        # A "~" makes procmail hand the line to a shell, which expands it.
        program = os.path.expanduser(next((word for word in words if "=" not in word), ""))
        if not shutil.which(program, path=self._variables["PATH"]):
            yield f"procmail's PATH will not find {program}; `spamnb recipe procmail` has the path"
        used = dict(pairwise(words)).get("--model") or self._variables.get("SPAMNB_MODEL")
        if used and os.path.realpath(os.path.expanduser(used)) != os.path.realpath(self._model):
            yield f"delivery reads {used}, not {self._model}; give both the same --model"

    def _expand(self, text: str) -> str:
        return _VARIABLE.sub(lambda name: self._variables.get(name[1] or name[2], ""), text)

    def _path(self, name: str) -> str:
        return os.path.join(self._variables["HOME"], self._variables["MAILDIR"], name)


def _lines(path: str) -> list[str]:
    """Return the lines that say something, with each brace of a block on its own."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        text = re.sub(
            r"(?m)^\s*\{\s(.*?)(\s\}\s*)?$",
            lambda b: f"{{\n{b[1]}\n{b[2] or ''}",
            file.read().replace("\\\n", ""),
        )
    return [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:
        return text.split()
