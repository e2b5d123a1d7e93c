"""The kinds of token: where each comes from, and how far it is trusted."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from spamnb.bayes.formula import Field, Part
from spamnb.labels import SPAM_CLASSES
from spamnb.tokens import headers, text
from spamnb.tokens import warning_signs as signs
from spamnb.tokens.view import View


class Kind(Enum):
    """What an explanation says that some evidence is about."""

    WORD = auto()
    SENDER = auto()
    LINK = auto()
    TRICK = auto()
    ATTACHMENT = auto()
    ROUTE = auto()
    STYLE = auto()
    STRUCTURE = auto()
    RULE = auto()  # no field's: a rule about the sender, or a named share such as doubt


class Row(NamedTuple):
    """One kind of token."""

    name: str
    number: int  # seeds its keys, so it never changes
    kind: Kind
    weighing: Field
    extract: Callable[[View], Iterable[bytes]]

    @property
    def is_of_headers(self) -> bool:
        """Whether the headers alone give its tokens. Those of signer also depend on the links."""
        return self.weighing.part == Part.HEADERS and self.name != "signer"


# The ledger knows a field by its position, so a change here needs a migration.
FIELDS = (
    Row("body", 0, Kind.WORD, Field(0.9, Part.WORDS), lambda view: view.body_words),
    Row("phrase", 1, Kind.WORD, Field(0.8, Part.WORDS), text.phrases),
    Row("subject", 2, Kind.WORD, Field(2.1, Part.TRAITS), text.subject),
    Row("word-shape", 5, Kind.STYLE, Field(0.5, Part.STYLE), text.word_shapes),
    Row("layout", 6, Kind.STYLE, Field(0.6, Part.STYLE), text.layout),
    Row("edges", 7, Kind.WORD, Field(1.3, Part.WORDS), text.edges),
    Row("link", 8, Kind.LINK, Field(0.7, Part.LINKS), text.links),
    Row("sender", 9, Kind.SENDER, Field(1.1, Part.HEADERS), headers.sender),
    Row("route", 10, Kind.ROUTE, Field(1.0, Part.HEADERS), lambda view: view.route.tokens()),
    Row("header", 11, Kind.STRUCTURE, Field(0.5, Part.HEADERS), headers.other),
    Row("structure", 12, Kind.STRUCTURE, Field(2.1, Part.HEADERS), headers.structure),
    Row("format", 13, Kind.STRUCTURE, Field(1.6, Part.TRAITS), headers.formats),
    Row("attachment", 14, Kind.ATTACHMENT, Field(0.2, Part.TRAITS, 0.0), text.attachments),
    Row("warning", 16, Kind.TRICK, Field(0.4, Part.TRAITS, suspicion=0.0), signs.warnings),
    Row("disguise", 17, Kind.TRICK, Field(1.4, Part.TRAITS, suspicion=0.75), signs.disguises),
    Row("signer", 18, Kind.SENDER, Field(2.1, Part.HEADERS), headers.signers),
    # Spam and good mail come to the same addresses, whichever of them the kept mail shows.
    Row("recipient", 11, Kind.STRUCTURE, Field(1.5, Part.HEADERS, None, True), headers.recipients),
    Row("domain", 19, Kind.SENDER, Field(1.6, Part.HEADERS), headers.domain),
    Row("handover", 20, Kind.ROUTE, Field(2.0, Part.HEADERS), lambda v: v.route.handover(v.author)),
)
FIELD_NAMES = tuple(row.name for row in FIELDS)
KINDS = {row.name: row.kind for row in FIELDS}
BODY, SUBJECT = FIELD_NAMES.index("body"), FIELD_NAMES.index("subject")
PHRASE = FIELD_NAMES.index("phrase")
WORD_FIELDS = (BODY, SUBJECT)  # whose single words are kept readable


def weighing(classes: tuple[str, ...]) -> tuple[Field, ...]:
    """Return how a model weighs the fields. A field is one-sided only between ham and spam."""
    is_spam = classes == SPAM_CLASSES
    return tuple(row.weighing if is_spam else Field(*row.weighing[:2]) for row in FIELDS)
