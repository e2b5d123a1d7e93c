"""The kinds of token: where each comes from, and how far it is trusted."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from spamnb.bayes.formula import Field
from spamnb.tokens import headers, text, warning_signs
from spamnb.tokens.view import View


class Row(NamedTuple):
    """One kind of token."""

    name: str
    weighing: Field
    extract: Callable[[View], Iterable[bytes]]


# Models and ledgers know a field by its position, so new ones go at the end.
FIELDS = (
    Row("body", Field(1.0), lambda view: view.body_words),
    Row("phrase", Field(1.0), text.phrases),
    Row("subject", Field(1.3), text.subject),
    Row("subject-shape", Field(0.7), text.subject_shapes),
    Row("capitals", Field(1.0), text.capitals),
    Row("word-shape", Field(1.0), text.word_shapes),
    Row("layout", Field(1.0), text.layout),
    Row("edges", Field(1.0), text.edges),
    Row("link", Field(1.3), text.links),
    Row("sender", Field(1.0, from_headers=True), headers.sender),
    Row("route", Field(1.5, from_headers=True), headers.route),
    Row("header", Field(1.0, from_headers=True), headers.other),
    Row("structure", Field(1.5, from_headers=True), headers.structure),
    Row("format", Field(1.3), headers.formats),
    Row("attachment", Field(1.0), text.attachments),
    Row("html", Field(0.15, suspicion=0.0), lambda view: view.content.markup),
    Row("warning", Field(1.0, suspicion=0.0), warning_signs.warnings),
    Row("disguise", Field(1.0, suspicion=0.7), warning_signs.disguises),
)
FIELD_NAMES = tuple(row.name for row in FIELDS)
BODY, SUBJECT = FIELD_NAMES.index("body"), FIELD_NAMES.index("subject")
WORD_FIELDS = (BODY, SUBJECT)  # whose single words are kept readable
