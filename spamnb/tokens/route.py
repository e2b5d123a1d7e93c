"""The way a message came, without the part that is the user's own.

Receiving hosts and forwarders carry good mail and spam alike, whichever they have carried so far.
They are told by the recipients that they took the message for.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from spamnb.mail import addresses
from spamnb.mail.headers import Headers
from spamnb.memo import Memo
from spamnb.tokens import hosts, style

_MOST_HOPS, _MOST_RECIPIENTS = 50, 5
_LOWER_WITHOUT_TABS = bytes.maketrans(b"\t", b" ").lower()
_RECIPIENT = re.compile(rb" for +<?([^\s<>@;]+@[a-z0-9.-]+)")
_PROTOCOL = re.compile(rb" (with [a-z]{1,12})")
_HOST = re.compile(
    rb"(?<![\w@.:-])(?:ipv6:)?"
    rb"([0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}(?![\w.:])|[\w-]++(?:\.[\w-]++)++)"
)


def _senders(clause: bytes) -> tuple[list[bytes], list[bytes]]:
    """Return the names and addresses of the host that handed a message over, and their tokens."""
    found = _HOST.findall(clause)
    return found, [token for host in found for token in hosts.with_parents(host)]


_SENDERS = Memo(_senders)


def _is_next(receiver: bytes, handed_over_by: bytes) -> bool:
    """Tell whether a hop was written by the host that the hop above it had the message from."""
    host = hosts.ending(receiver.lstrip().partition(b" ")[0])
    named = _SENDERS[handed_over_by][0]
    return not named or b"127.0.0.1" in named or host in map(hosts.ending, named)


class Route:
    """Tells the user's own hosts from the others."""

    def __init__(self, headers: Headers) -> None:
        hops: list[tuple[bytes, bytes]] = []  # each Received header, before and after its "by"
        arrivals: dict[bytes, int] = {}  # the newest hop for each recipient
        is_linked = True
        for value in headers.values.get(b"received", ()):
            # A hop by LMTP is the delivery agent's own.
            if len(hops) < _MOST_HOPS and value.find(b"LMTP") < 0:
                line = b" " + value[:1000].partition(b";")[0].translate(_LOWER_WITHOUT_TABS)
                sender, _, receiver = line.partition(b" by ")
                recipient = _RECIPIENT.search(receiver)
                # A hop that does not follow on from those above it is the sender's own writing.
                is_linked = is_linked and (not arrivals or _is_next(receiver, hops[-1][0]))
                if recipient and is_linked:
                    arrivals.setdefault(recipient[1], len(hops))
                hops.append((sender, receiver))
        named = addresses.addresses(headers, b"to", b"delivered-to")[:_MOST_RECIPIENTS]
        self._own = {address.partition(b"@")[2] for address in (*arrivals, *named)}
        for number in (0, *arrivals.values()) if hops else ():
            self._own.add(hops[number][1].lstrip().partition(b" ")[0])
        self._own_endings = set(map(hosts.ending, self._own))
        # Every hop since the message reached its first recipient only passed it on.
        self._hops = hops[max(arrivals.values(), default=0) :]

    def is_own(self, host: bytes) -> bool:
        """Tell whether a host belongs to someone who receives for the user."""
        if hosts.ending(host) not in self._own_endings:
            return False
        return host in self._own or any(hosts.same_owner(host, own) for own in self._own)

    @cached_property
    def _outside(self) -> list[tuple[bytes, bytes]]:
        return [hop for hop in self._hops if not any(map(self.is_own, _SENDERS[hop[0]][0]))]

    def tokens(self) -> list[bytes]:
        """Return the other hosts that handed it on, with their domains, networks and protocols."""
        found: list[bytes] = []
        for sender, receiver in self._outside:
            found += _SENDERS[sender][1] + _PROTOCOL.findall(receiver)[:1]
        return found

    def handover(self, author: bytes) -> Iterator[bytes]:
        """Yield how the host that delivered to the user's server is named, but not its name."""
        named = ((_SENDERS[sender][0], receiver) for sender, receiver in self._outside)
        found, receiver = next((each for each in named if each[0]), (None, b""))
        if found is None:
            return
        names = [host for host in found if not host[-1:].isdigit() and b":" not in host]
        endings = set(map(hosts.ending, names))
        yield b"%d names" % min(len(names), 2)
        yield b"%d domains" % len(endings)
        yield (
            b"the sender's own"
            if hosts.ending(author.partition(b"@")[2]) in endings
            else b"another's"
        )
        yield b"".join(_PROTOCOL.findall(receiver)[:1]) or b"no protocol"
        for name in names[-1:]:
            yield b"named like " + style.squeeze(style.shape(name.partition(b".")[0]))[:6]
            yield b"ends in ." + name.rpartition(b".")[2]
            yield b"%d dots" % min(name.count(b"."), 4)
