"""Host names and addresses."""

import re

from spamnb.tokens.memo import Memo

ADDRESS = re.compile(rb"(?<![\w.+=-])[\w.+=-]{1,100}+@([a-z0-9.-]{1,255})")


def _with_parents(host: bytes) -> tuple[bytes, ...]:
    """Return a host with its domains, or an IPv4 address with its networks."""
    labels = host[-255:].strip(b".").split(b".")[-10:]
    if not labels[-1].isdigit():
        return tuple(b".".join(labels[start:]) for start in range(len(labels)))
    if len(labels) == 4:
        return tuple(b".".join(labels[:end]) for end in (4, 3, 2, 1))
    return ()


with_parents = Memo(_with_parents).__getitem__


def same_owner(one: bytes, other: bytes) -> bool:
    """Guess whether two hosts share a registered domain. A wrong guess costs one token."""
    return _registered(one) == _registered(other)


def _registered(host: bytes) -> list[bytes]:
    labels = host.split(b".")
    under_country = len(labels) > 2 and len(labels[-1]) == 2 and len(labels[-2]) <= 3
    return labels[-3:] if under_country else labels[-2:]
