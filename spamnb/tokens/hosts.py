"""Host names and addresses."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from spamnb.memo import Memo

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

_IPV6_NETWORKS = (64, 48, 32)  # one link, one customer, one provider
ADDRESS = re.compile(rb"(?<![\w.+=-])[\w.+=-]{1,100}+@([a-z0-9.-]{1,255})")


def _with_parents(host: bytes) -> tuple[bytes, ...]:
    """Return a host with its domains, or an address with its networks."""
    if b":" in host:
        return _ipv6_networks(host)
    labels = host[-255:].strip(b".").split(b".")[-10:]
    if not labels[-1].isdigit():
        return tuple(b".".join(labels[start:]) for start in range(len(labels)))
    if len(labels) == 4:
        return tuple(b".".join(labels[:end]) for end in (4, 3, 2, 1))
    return ()


def _ipv6_networks(address: bytes) -> tuple[bytes, ...]:
    from ipaddress import IPv6Address, IPv6Network

    try:
        parsed = IPv6Address(address.strip(b"[]").decode())
    except ValueError:
        return ()
    networks = (IPv6Network((parsed, bits), strict=False) for bits in _IPV6_NETWORKS)
    return tuple(str(each).encode() for each in (parsed, *networks))


with_parents = Memo(_with_parents).__getitem__


def same_owner(one: bytes, other: bytes) -> bool:
    """Tell whether two hosts share a registered domain, by the public suffix list."""
    return one == other or (ending(one) == ending(other) and owner(one) == owner(other))


def _ending(host: bytes) -> bytes:
    """Return the last two labels. Hosts that differ here have different owners."""
    return host[host.rfind(b".", 0, host.rfind(b".")) + 1 :]


ending = Memo(_ending).__getitem__


def has_public_suffix(name: bytes) -> bool:
    """Tell a host from a file name such as report.pdf, or a person such as john.smith."""
    return _IS_TOP_LEVEL[name.rpartition(b".")[2]]


def _owner(host: bytes) -> bytes:
    if host.count(b".") < 2:
        return host
    name = host.decode(errors="replace")
    return (_suffixes(host.rpartition(b".")[2]).privatesuffix(name) or name).encode()


owner = Memo(_owner).__getitem__


@lru_cache(maxsize=512)
def _suffixes(top_level: bytes) -> "PublicSuffixList":
    """Parse the rules of one top-level domain: all of them would double a delivery's time."""
    from publicsuffixlist import PublicSuffixList

    suffix = b".%b" % top_level
    pieces = _all_rules().split(suffix + b"\n")[:-1]
    rules = [piece.rpartition(b"\n")[2] + suffix for piece in pieces]
    return PublicSuffixList(rules, accept_encoded_idn=False)


@cache
def _all_rules() -> bytes:
    from publicsuffixlist import PSLFILE

    with open(PSLFILE, "rb") as file:
        return file.read()


_IS_TOP_LEVEL: Memo[bytes, bool] = Memo(lambda label: b"\n%b\n" % label in _all_rules())
