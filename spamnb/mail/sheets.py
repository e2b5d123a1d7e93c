"""Applying style sheets. css-inline does selectors, specificity, rule order and variables.

It is handed only the rules that hold on a desktop screen, and of those only what can hide text.
A rule that we cannot be sure of marks whatever it might match as uncertain.
"""

import re
from functools import lru_cache, partial

from selectolax.lexbor import LexborHTMLParser

from spamnb import limits
from spamnb.mail import css
from spamnb.mail.content import Content
from spamnb.memo import Memo

Rule = tuple[str, str]  # one selector, and declarations that it may share with others

_MAYBE = f"{css.MAYBE}:1"
_DESKTOP_WIDTHS = (800, 1280, 2560)
_NOISE = re.compile(
    r"""/\*.*?(?:\*/|\Z)|<!--|-->|u(?i:rl)\([^()]*+\)|U(?i:rl)\([^()]*+\)|"[^"\n]*+"|'[^'\n]*+'""",
    re.DOTALL,
)
_BRACE = re.compile(r"([{}])")
_NAME = r"-?[a-zA-Z_][\w-]*+"
_SIMPLE = (
    rf"""[.#]{_NAME}|\[{_NAME}(?:[~|^$*]?=(?:{_NAME}|"[^"\\]*+"|'[^'\\]*+'))?\]"""
    r"|:(?:root|link|visited|hover|active|focus|empty|(?:first|last|only)-child)(?![\w-])"
)
_CONDITION = re.compile(_SIMPLE)
# The selectors that both browsers and css-inline understand, and that are cheap to match. Each
# condition is first written as "{", since one pattern for it all is slow to compile.
_PLAIN = rf"(?:\*|{_NAME}|\{{)\{{*+"
_SELECTOR = re.compile(
    rf"(?:(?:{_PLAIN}|(?=:))(?::(?:not|is|where)\({_PLAIN}\)\{{*+)*+(?: ?[>+] ?(?=.)| |$)){{1,9}}"
)
_SUBJECT = rf"(?:^|[ >+~])((?:\*|{_NAME}|{_SIMPLE})(?:{_SIMPLE})*+)(?::[\w:-]++(?:\([^()]*+\))?)*+$"
_NOT_TEXT = re.compile(r":(?:before|after|marker|selection|placeholder|-\w+-[\w-]+)$")
_FEATURE = re.compile(
    r"\( ?(min-|max-)?(?:device-)?width ?(?::|([<>])=?) ?(\d+(?:\.\d+)?)(px|r?em)? ?\)"
)
_SETTLED = {"(prefers-color-scheme:dark)": False, "(-webkit-min-device-pixel-ratio:0)": True}
_SETTLED |= {"screen": True, "all": True, "": True}
_CLASS = re.compile(rf"\.({_NAME})(?![^\[]*\])")
_MOST_VARIABLES, _LEAST_RULE_SIZE, _LONGEST_QUERY = 100, 50, 500


def applied(html: str, document: LexborHTMLParser, tags: int, content: Content) -> str | None:
    """Return the HTML with its rules in style attributes, or None if that could cost too much."""
    rules: list[Rule] = []
    size = 0
    for sheet in document.tags("style"):
        text = _PLAIN_SHEETS[sheet.text()]
        if not content.is_within(limits.STYLE_SIZE, size := size + len(text)):
            return None
        holds = _holds((sheet.attributes.get("media") or "")[:_LONGEST_QUERY])
        # A sheet of another type, or in an element with rules of its own, may not be used at all.
        is_usual = (sheet.attributes.get("type") or "text/css").lower() == "text/css"
        is_usual &= "title" not in sheet.attributes
        rules += _RULES[holds and (is_usual or None)][text]
    has_variables = "var(" in html
    if not rules and not has_variables:
        return html
    if document.css_first("[data-css-inline]"):  # the library's off switch
        return None
    # Each rule may be tried on each element and its ancestors, and then be copied into it.
    elements = max(tags, len(document.css("*")))
    work = sum(max(len(selector) + len(block), _LEAST_RULE_SIZE) for selector, block in rules)
    if not content.is_within(limits.STYLE_WORK, elements * work):
        return None
    if tags > limits.HTML_DEPTH.most and document.css_first("* > " * limits.HTML_DEPTH.most + "*"):
        content.cut_short[limits.HTML_DEPTH] = None
        return None
    if html.lstrip()[:9].lower() != "<!doctype":  # then classes match in any case
        rules = [(_CLASS.sub(r'[class~="\1" i]', selector), block) for selector, block in rules]
    sheet_text = "".join(f"{selector}{{{block}}}" for selector, block in rules)
    import css_inline

    try:
        return css_inline.inline(
            html,
            style_tags="remove",
            link_tags="remove",  # so that nothing is ever fetched
            keep_uninlined_css="none",
            extra_css=sheet_text,
            resolve_css_variables=has_variables and _variables_are_tame(sheet_text, document),
        )
    except css_inline.InlineError:
        return None


def _without_noise(found: re.Match[str]) -> str:
    text = found[0]
    if text[0] in "\"'":  # a selector may need a string, but nothing needs one with braces
        return text if len(text) < 200 and set(text).isdisjoint("{};,") else '""'
    return "url()" if text[0] in "uU" else " "


def _variables_are_tame(sheet: str, document: LexborHTMLParser) -> bool:
    """Variables that are long, or made of other variables, could expand without bound."""
    inline = [
        node.attributes.get("style") or ""
        for node in document.css('[style*="--"], [style*="\\\\"]')
    ]
    text = ";".join([sheet, *inline]).lower()
    defined = re.findall(r"(?<![\w(-])--[^:;]*+:([^;}]*+)", text)
    is_short = len(defined) <= _MOST_VARIABLES and all(len(value) <= 200 for value in defined)
    return is_short and "\\" not in text and not any("var(" in value for value in defined)


def _rules(sheet: str, holds: bool | None) -> list[Rule]:
    """Return a sheet's rules, one for each selector."""
    rules: list[Rule] = []
    # For each open block: its selectors if it is a rule, and whether it holds.
    blocks: list[tuple[str | None, bool | None]] = [(None, holds)]
    pieces = _BRACE.split(sheet + "}")
    for text, brace in zip(pieces[::2], pieces[1::2], strict=False):
        selectors, holds = blocks[-1]
        body, _, prelude = text.rpartition(";") if brace == "{" else (text, "", "")
        if selectors is not None and holds is not False:
            rules += _rule(selectors, body, holds) if len(body) < 5000 else [("*", _MAYBE)]
        if brace == "}":
            del blocks[max(len(blocks) - 1, 1) :]
            continue
        prelude = " ".join(prelude.split())
        # Stray text before a rule, and a rule inside a rule, change what it matches.
        if holds and (
            selectors is not None or (body.strip() and not body.lstrip().startswith("@"))
        ):
            holds = None
        if not prelude.startswith("@"):
            blocks.append((prelude[:2000], holds))
        elif re.match("(?i)@(?:font-face|page|(?:-\\w+-)?(?:keyframes|viewport))", prelude):
            blocks.append((None, False))
        else:
            inner = _holds(prelude[6:_LONGEST_QUERY]) if prelude[:6].lower() == "@media" else None
            blocks.append((selectors, False if False in (holds, inner) else holds and inner))
    return rules


# A sender uses the same sheet in message after message.
_PLAIN_SHEETS = Memo(partial(_NOISE.sub, _without_noise))
_RULES = {holds: Memo(partial(_rules, holds=holds)) for holds in (True, None, False)}


@lru_cache(maxsize=512)
def _rule(selectors: str, body: str, holds: bool | None) -> tuple[Rule, ...]:
    style = css.declarations(body)
    each = [selector.strip() for selector in selectors.split(",")] if style else []
    if holds and all(map(_is_understood, each)) and len(style) <= _MOST_VARIABLES:
        block = ";".join(f"{name}:{value}" for name, value in style.items())
        return tuple((selector, block) for selector in each)
    if set(style) <= {"width", "max-width", "min-width", "min-height", "height"}:
        return ()
    subjects = (
        re.search(_SUBJECT, selector[-200:]) for selector in each if not _NOT_TEXT.search(selector)
    )
    return tuple((subject[1] if subject else "*", _MAYBE) for subject in subjects)


def _is_understood(selector: str) -> bool:
    return _SELECTOR.fullmatch(_CONDITION.sub("{", selector)) is not None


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
