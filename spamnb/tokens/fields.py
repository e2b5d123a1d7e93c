"""The kinds of token, and how far each is trusted."""

# Name, weight, and suspicion: None for a field that may favour either class, else the lean
# towards spam that its tokens start from, in a field that never favours ham.
# Models and ledgers know a field by its position, so new ones go at the end.
FIELDS: tuple[tuple[str, float, float | None], ...] = (
    ("body", 1.0, None),
    ("phrase", 1.0, None),
    ("subject", 1.3, None),
    ("subject-shape", 0.7, None),
    ("capitals", 1.0, None),
    ("word-shape", 1.0, None),
    ("layout", 1.0, None),
    ("edges", 1.0, None),
    ("link", 1.3, None),
    ("sender", 1.0, None),
    ("route", 1.5, None),
    ("header", 1.0, None),
    ("structure", 1.5, None),
    ("format", 1.3, None),
    ("attachment", 1.0, None),
    ("html", 0.15, 0.0),
    ("warning", 1.0, 0.0),
    ("disguise", 1.0, 0.7),
)
FIELD_NAMES = tuple(name for name, _weight, _suspicion in FIELDS)
FROM_HEADERS = frozenset(("sender", "route", "header", "structure"))
BODY, SUBJECT = FIELD_NAMES.index("body"), FIELD_NAMES.index("subject")
