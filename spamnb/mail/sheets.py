"""A page's style sheets, as a desktop screen applies them.

Only what can hide text is kept. A rule that we cannot be sure of puts whatever it might match
in doubt.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from spamnb.mail import css, selectors
from spamnb.mail.budget import Budget
from spamnb.mail.selectors import Compound, Element

_DESKTOP_WIDTHS = (800, 1280, 2560)
_NOISE = re.compile(
    r"""/\*.*?(?:\*/|\Z)|<!--|-->|u(?i:rl)\([^()]*+\)|U(?i:rl)\([^()]*+\)|"[^"\n]*+"|'[^'\n]*+'""",
    re.DOTALL,
)
_BRACE = re.compile(r"([{}])")
_FEATURE = re.compile(
    r"\( ?(min-|max-)?(?:device-)?width ?(?::|([<>])=?) ?(\d+(?:\.\d+)?)(px|r?em)? ?\)"
)
_SETTLED = {"(prefers-color-scheme:dark)": False, "(-webkit-min-device-pixel-ratio:0)": True}
_SETTLED |= {"screen": True, "all": True, "": True}
_LONGEST_QUERY, _LONGEST_PRELUDE, _LONGEST_RULE = 500, 2000, 5000
_ONLY_SIZES = {"width", "max-width", "min-width", "min-height", "height"}
_STEPS_FOR_SELECTOR = 20


class Rule(NamedTuple):
    """One selector with its declarations. Of two rules, the later in sort order wins."""

    specificity: tuple[int, int, int]
    position: int
    compounds: tuple[Compound, ...]
    block: str


class Sheets:
    """All the rules of one page."""

    def __init__(self, document: LexborHTMLParser, budget: Budget, *, ignores_case: bool) -> None:
        self._budget, self.ignores_case = budget, ignores_case
        self.by_key: dict[str, list[Rule]] = defaultdict(list)
        found = (each for sheet in document.tags("style") for each in self._read(sheet))
        for position, (selector, block) in enumerate(found):
            self.by_key[selector.key].append(
                Rule(selector.specificity, position, selector.compounds, block)
            )

    def _read(self, sheet: LexborNode) -> Iterator[tuple[selectors.Selector, str]]:
        text, attributes = sheet.text(), sheet.attributes
        self._budget.spend(len(text) // 20 + sum(map(text.count, "\"'<(/")))
        media = (attributes.get("media") or "")[:_LONGEST_QUERY]
        self._budget.spend(len(text := _NOISE.sub(_without_noise, text)) + 4 * len(media))
        # A sheet of another type, or with a title, may not be used at all.
        is_usual = (attributes.get("type") or "text/css").lower() == "text/css"
        is_usual &= "title" not in attributes
        for prelude, body, holds in _rules(
            text, _holds(media) and (is_usual or None), self._budget
        ):
            if style := css.declarations(body) if len(body) < _LONGEST_RULE else {css.DOUBT: "1"}:
                self._budget.spend(
                    2 * len(prelude) + _STEPS_FOR_SELECTOR * (prelude.count(",") + 1)
                )
                yield from _applied(prelude.lower() if self.ignores_case else prelude, style, holds)

    def style_of(self, path: Sequence[Element]) -> str:
        """Return the declarations that the rules give the last element of a path from the root."""
        rules = [rule for key in path[-1].keys for rule in self.by_key.get(key, ())]
        self._budget.spend(len(path[-1].keys) + len(rules))
        found = (r for r in sorted(rules) if selectors.matches(r.compounds, path, self._budget))
        return "".join(rule.block for rule in found)


def _without_noise(found: re.Match[str]) -> str:
    text = found[0]
    if text[0] in "\"'":  # a selector may need a string, but nothing needs one with braces
        return text if len(text) < 200 and set(text).isdisjoint("{};,") else '""'
    return "url()" if text[0] in "uU" else " "


def _rules(
    sheet: str, holds: bool | None, budget: Budget
) -> Iterator[tuple[str, str, bool | None]]:
    """Yield the selectors and the declarations of each rule that may hold, and whether it does."""
    # For each open block: its selectors if it is a rule, and whether it holds.
    blocks: list[tuple[str | None, bool | None]] = [(None, holds)]
    budget.spend(4 * (sheet.count("{") + sheet.count("}")))
    pieces = _BRACE.split(sheet + "}")
    for text, brace in zip(pieces[::2], pieces[1::2], strict=False):
        around, holds = blocks[-1]
        body, _, prelude = text.rpartition(";") if brace == "{" else (text, "", "")
        if around is not None and holds is not False:
            yield around, body, holds
        if brace == "}":
            del blocks[max(len(blocks) - 1, 1) :]
            continue
        prelude = " ".join(prelude.split())
        # Stray text before a rule, and a rule inside a rule, change what it matches.
        if holds and (around is not None or (body.strip() and not body.lstrip().startswith("@"))):
            holds = None
        if not prelude.startswith("@"):
            blocks.append((prelude if len(prelude) <= _LONGEST_PRELUDE else "?", holds))
        elif re.match("(?i)@(?:font-face|page|(?:-\\w+-)?(?:keyframes|viewport))", prelude):
            blocks.append((None, False))
        else:
            budget.spend(4 * len(prelude))
            inner = _holds(prelude[6:_LONGEST_QUERY]) if prelude[:6].lower() == "@media" else None
            blocks.append((around, False if False in (holds, inner) else holds and inner))


def _applied(
    prelude: str, style: css.Declarations, holds: bool | None
) -> Iterator[tuple[selectors.Selector, str]]:
    each = [selectors.parsed(text.strip()) for text in prelude.split(",")]
    # A browser drops the whole rule for one selector that it does not know.
    is_sure = holds and all(selector.is_exact for selector in each)
    if is_sure or not style.keys() <= _ONLY_SIZES:
        declared = style if is_sure else {css.DOUBT: "1"}
        block = "".join(f"{name}:{value};" for name, value in declared.items())
        yield from ((selector, block) for selector in each if selector.compounds)


@lru_cache(maxsize=256)
def _holds(queries: str) -> bool | None:
    """Tell whether a media query holds on every desktop screen, on none, or neither."""
    outcomes = {
        max((_matches(query.strip(), width) for query in queries.lower().split(",")), key=_rank)
        for width in _DESKTOP_WIDTHS
    }
    return outcomes.pop() if len(outcomes) == 1 else None


def _rank(outcome: bool | None) -> int:
    return {False: 0, None: 1, True: 2}[outcome]


def _matches(query: str, width: int) -> bool | None:
    outcomes: list[bool | None] = []
    for term in re.split(r"\s+and\s+", re.sub(r"^(?:only|not)\s+", "", query)):
        if feature := _FEATURE.fullmatch(term):
            bound = float(feature[3]) * (16 if "em" in (feature[4] or "") else 1)
            is_least = feature[1] == "min-" or feature[2] == ">"
            outcomes.append(
                width >= bound if is_least else width <= bound if feature[1] or feature[2] else None
            )
        else:
            outcomes.append(_SETTLED.get(term.replace(" ", ""), False if term.isalpha() else None))
    outcome = min(outcomes, key=_rank)
    return not outcome if outcome is not None and query.startswith("not ") else outcome
