"""Matching CSS selectors, with every step paid for.

Types, classes, ids, attributes and their ancestors are matched exactly. Any other condition is
left out, so that the selector matches too much, and is then called inexact.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from spamnb.mail.budget import Budget

_NAME = r"-?(?:[a-zA-Z_]|\\[^0-9a-fA-F\s])(?:[\w-]|\\[^0-9a-fA-F\s])*+"
_PIECE = re.compile(
    rf"""(?P<tag>\*|{_NAME}) | (?P<key>[.\#]{_NAME}) | (?P<combinator>\s*+[>+~]\s*+|\s++)
    | \[(?P<attribute>[\w-]++)(?:[~|^$*]?=["']?(?P<value>[^]"'\\\s]*+)[^]]*+)?\]
    | (?P<pseudo>::?[\w-]*+(?:\([^()]*+\))?) | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_NOT_TEXT = re.compile(r":(?:before|after|marker|selection|placeholder|-\w+-[\w-]+)$")
_INTERACTIVE = (":hover", ":active", ":focus")


class Element(NamedTuple):
    """What a selector can ask of an element."""

    keys: frozenset[str]  # its tag, each .class and its #id, and "*"
    attributes: Mapping[str, str | None]
    previous: frozenset[str]  # the keys of the element just before it


class Compound(NamedTuple):
    """The conditions on one element."""

    keys: frozenset[str] = frozenset()
    attributes: tuple[tuple[str, str], ...] = ()  # each must be there, and hold this text
    is_child: bool = False  # of the element before it in the selector, and not any descendant
    previous: frozenset[str] = frozenset()


class Selector(NamedTuple):
    """One selector, from the outermost element to its subject. It has none if it never applies."""

    compounds: tuple[Compound, ...]
    specificity: tuple[int, int, int] = (0, 0, 0)
    is_exact: bool = False

    @property
    def key(self) -> str:
        """Something that its subject must have, by which it is looked up."""
        return min(self.compounds[-1].keys, key=lambda key: (key[0] not in ".#", key), default="*")


@lru_cache(maxsize=1024)
def parsed(text: str) -> Selector:
    """Parse one selector."""
    if not text or _NOT_TEXT.search(text):
        return Selector(())
    compounds, counts, is_exact = [Compound()], [0, 0, 0], True
    is_empty = True  # nothing has been said of the last element yet
    for piece in _PIECE.finditer(text):
        last = compounds[-1]
        kind, written = piece.lastgroup, piece[0].replace("\\", "")
        if kind == "other":
            return Selector((Compound(),))
        if kind == "combinator":
            is_beside = written.strip() in ("+", "~")
            is_exact &= not is_empty and not is_beside
            if is_beside:  # siblings have the same ancestors
                previous = last.keys if "+" in written else frozenset()
                compounds[-1] = Compound(is_child=last.is_child, previous=previous)
            else:
                compounds.append(Compound(is_child=">" in written))
        elif kind == "pseudo":
            if written in _INTERACTIVE:
                return Selector((), is_exact=is_exact and piece.end() == len(text))
            is_exact = False
        elif kind in ("attribute", "value"):
            condition = piece["attribute"].lower(), (piece["value"] or "").lower()
            compounds[-1] = last._replace(attributes=(*last.attributes, condition))
            counts[1] += 1
            is_exact &= kind == "attribute"
        elif written != "*":
            key = written.lower() if kind == "tag" else written
            compounds[-1] = last._replace(keys=last.keys | {key})
            counts[2 if kind == "tag" else written[0] == "."] += 1
        is_exact &= kind != "tag" or is_empty
        is_empty = kind == "combinator"
    return Selector(tuple(compounds), (counts[0], counts[1], counts[2]), is_exact and not is_empty)


def keys_of(
    tag: str, attributes: Mapping[str, str | None], *, ignores_case: bool
) -> frozenset[str]:
    """Return the keys of an element."""
    classes, name = attributes.get("class") or "", attributes.get("id") or ""
    classes, name = (classes.lower(), name.lower()) if ignores_case else (classes, name)
    return frozenset(["*", tag, "#" + name, *map(".".__add__, classes.split())])


def matches(compounds: Sequence[Compound], path: Sequence[Element], budget: Budget) -> bool:
    """Tell whether the last element of a path from the root is the subject of a selector."""
    # The depths at which the compound in hand may lie, given those that come after it.
    depths = [len(path) - 1]
    for keys, attributes, is_child, previous in reversed(compounds):
        budget.spend(1 + len(depths) * (1 + len(keys) + len(previous) + len(attributes)) // 2)
        found = [d for d in depths if keys <= path[d].keys and previous <= path[d].previous]
        found = [d for d in found if _has(path[d], attributes, budget)] if attributes else found
        if not found:
            return False
        depths = [d - 1 for d in found if d] if is_child else list(range(max(found)))
    return True


def _has(element: Element, conditions: tuple[tuple[str, str], ...], budget: Budget) -> bool:
    for name, text in conditions:
        budget.spend(len(value := element.attributes.get(name) or "") // 50)
        if name not in element.attributes or text not in value.lower():
            return False
    return True
