"""The way a message came, without the part that is the user's own.

Receiving hosts and forwarders carry good mail and spam alike, whichever they have carried so far.
They are told by the recipients that they took the message for.
"""

import re
from typing import NamedTuple

from spamnb.mail import addresses
from spamnb.mail.headers import Headers
from spamnb.tokens import hosts

_MOST_HOPS, _MOST_RECIPIENTS = 50, 5
_RECIPIENT = re.compile(rb" for +<?([^\s<>@;]+@[a-z0-9.-]+)")
_PROTOCOL = re.compile(rb" (with [a-z]{1,12})")
_HOST = re.compile(
    rb"(?<![\w@.:-])(?:ipv6:)?"
    rb"([0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}(?![\w.:])|[\w-]++(?:\.[\w-]++)++)"
)


class Hop(NamedTuple):
    """One Received header."""

    sender: bytes  # the names and addresses of the host that handed the message over
    receiver: bytes
    rest: bytes


def _hop(value: bytes) -> Hop:
    sender, _, rest = (b" " + value[:1000].lower().partition(b";")[0].expandtabs(1)).partition(
        b" by "
    )
    receiver = rest.lstrip().partition(b" ")[0]
    return Hop(sender, receiver, rest)


class Route:
    """Tells the user's own hosts from the others."""

    def __init__(self, headers: Headers) -> None:
        # A hop by LMTP is the delivery agent's own.
        received = [hop for hop in headers.values.get(b"received", ()) if b"LMTP" not in hop]
        hops = list(map(_hop, received[:_MOST_HOPS]))
        arrivals: dict[bytes, int] = {}  # the newest hop for each recipient
        for number, hop in enumerate(hops):
            if recipient := _RECIPIENT.search(hop.rest):
                arrivals.setdefault(recipient[1], number)
        named = addresses.addresses(headers, b"to", b"delivered-to")[:_MOST_RECIPIENTS]
        self._own = {address.partition(b"@")[2] for address in (*arrivals, *named)}
        self._own.update(hops[number].receiver for number in (0, *arrivals.values()) if hops)
        self._own_endings = set(map(hosts.ending, self._own))
        # Every hop since the message reached its first recipient only passed it on.
        self._hops = hops[max(arrivals.values(), default=0) :]

    def is_own(self, host: bytes) -> bool:
        """Tell whether a host belongs to someone who receives for the user."""
        return hosts.ending(host) in self._own_endings and any(
            hosts.same_owner(host, own) for own in self._own
        )

    def tokens(self) -> list[bytes]:
        """Return the other hosts that handed it on, with their domains, networks and protocols."""
        found: list[bytes] = []
        for hop in self._hops:
            senders = _HOST.findall(hop.sender)
            if not any(map(self.is_own, senders)):
                for sender in senders:
                    found += hosts.with_parents(sender)
                found += _PROTOCOL.findall(hop.rest)[:1]
        return found
