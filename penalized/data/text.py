"""Text that is more likely a slip than a factor: numbers, dates, identifiers, and levels spelt twice."""

from __future__ import annotations

import re
from collections import defaultdict

import numpy as np

from .arrays import in_rows, listing
from .series import Factor

FEW_LEVELS = 15  # so few may be doses such as "5 mg", or counts that end in "4 or more"
RARE = 0.05  # words among numbers are slips if they are in a smaller share of the rows
LONELY_SHARE, FEWEST_LONELY = 0.8, 10  # an identifier has this share of rows, and so many, alone in a level

_PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_GROUPED = r"[-+−]?(?:\d{1,3}(?:[,.'’\s]\d{3})+|\d+)(?:[.,]\d+)?"
_SIGNS = r"[\s$€£¥₹%*'\"]*"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?\s*(?:[ap]m)?"
_DAYS = [
    r"[12]\d{3}([-/.])\d\d?\1\d\d?",
    r"\d\d?([/.])\d\d?\2(?:\d\d){1,2}",
    r"\d\d?-\d\d?-[12]\d{3}|\d\d-\d\d-\d\d",
    rf"\d\d?(?:st|nd|rd|th)?[-/ ]?{_MONTH}[-/, ]*(?:\d\d){{1,2}}",
    rf"{_MONTH}[-/ ]\d\d?(?:st|nd|rd|th)?[-/, ]+(?:\d\d){{1,2}}",
]
NUMBER = re.compile(rf"\s*{_PLAIN}\s*", re.I)
CODE = re.compile(r"0\d+")
DRESSED = re.compile(rf"[-(]?{_SIGNS}(?:{_PLAIN}|{_GROUPED}){_SIGNS}\)?", re.I)
WITH_UNIT = re.compile(rf"[<>~≤≥]?{_SIGNS}(?:{_PLAIN}|{_GROUPED})\s*[^\d\s]{{0,6}}\s*", re.I)
RANGE = re.compile(r"\d+\s*(?:\+|plus|(?:-|to|and)\s*\d+|(?:or|and)\s*[a-z]+)|[<>]=?\s*\d+", re.I)
WORDS = re.compile(r"(?!(?:na|nan|null|nil|none|missing|unknown|error)$)[a-z][a-z ]*", re.I)
DATE = re.compile(rf"\s*(?:[a-z]+,? )?(?:{'|'.join(_DAYS)})(?:[t ,]+{_TIME}.*)?\s*", re.I)
MONTH_OR_TIME = re.compile(
    rf"[12]\d{{3}}[-/ ]?(?:[-/]\d\d|q[1-4]|{_MONTH})|{_MONTH}[- ]\d{{2,4}}|{_TIME}", re.I
)


def objection(factor: Factor, repeats: np.ndarray) -> str | None:
    """Why a text column should not become a factor unasked, as the rest of a sentence about it.

    ``repeats`` is the number of observations that each row stands for.
    """
    texts = [str(level) for level in factor.levels]
    sizes = np.bincount(factor.codes + 1, repeats, len(texts) + 1)[1:]
    return _dates(texts) or _numbers(texts, sizes, factor.codes) or _identifier(texts, sizes) or _twins(texts)


def _matches(pattern: re.Pattern[str], texts: list[str]) -> np.ndarray:
    return np.array([pattern.fullmatch(text) is not None for text in texts], bool)


def _most(matches: np.ndarray) -> bool:
    return 2 * matches.sum() > len(matches)


def _examples(texts: list[str], which: np.ndarray) -> str:
    return listing([texts[k][:40] for k in np.flatnonzero(which)[:3]])


def _dates(texts: list[str]) -> str | None:
    dates = _matches(DATE, texts)
    if len(texts) > FEW_LEVELS:
        dates |= _matches(MONTH_OR_TIME, texts)
    if not _most(dates):
        return None
    return (
        f"looks like dates or times: {_examples(texts, dates)}. Convert them to numbers, such as days since "
        "the first."
    )


def _numbers(texts: list[str], sizes: np.ndarray, codes: np.ndarray) -> str | None:
    numbers = _matches(DRESSED, texts)
    if len(texts) > FEW_LEVELS:
        numbers |= _matches(WITH_UNIT, texts)
    if not _most(numbers) or _are_codes(texts):
        return None
    plain = _matches(NUMBER, texts)
    if plain.all():
        return f"holds numbers as text: {_examples(texts, plain)}. Convert it to numbers."
    if len(texts) <= FEW_LEVELS and _are_classes(texts, sizes):
        return None
    stray = ~plain if numbers.all() else ~numbers
    where = f"{_examples(texts, stray)} {in_rows(np.flatnonzero(np.append(stray, False)[codes]))}"
    if numbers.all() and any(re.search(r"\d,(\d\d?|\d{4,})(?!\d)", text) for text in texts):
        return f"looks like numbers with a decimal comma: {where}. Read the file with that decimal mark."
    return f"looks like numbers with stray characters: {where}. Mend those cells and convert it to numbers."


def _are_codes(texts: list[str]) -> bool:
    """Leading zeros in labels of one length mark postcodes and the like."""
    alike = len(set(map(len, texts))) == 1 and all(map(str.isalnum, texts))
    return alike and bool(_matches(CODE, texts).any())


def _are_classes(texts: list[str], sizes: np.ndarray) -> bool:
    """Whether these are whole numbers with ranges, such as "6+", or with common words, such as "other"."""
    rest = ~(np.array([text.isdigit() for text in texts]) | _matches(RANGE, texts))
    common = sizes[rest].sum() >= max(2, RARE * sizes.sum())
    return not rest.any() or bool(common and _matches(WORDS, texts)[rest].all())


def _identifier(texts: list[str], sizes: np.ndarray) -> str | None:
    lonely = np.count_nonzero(sizes == 1)
    if lonely < max(FEWEST_LONELY, LONELY_SHARE * sizes.sum()):
        return None
    return (
        f"looks like an identifier: {lonely:,} of its {int(sizes.sum()):,} values occur only once, such as "
        f"{_examples(texts, sizes == 1)}. Leave it out."
    )


def _twins(texts: list[str]) -> str | None:
    spellings = defaultdict(list)
    for text in texts:
        spellings["".join(text.casefold().split())].append(text)
    twins = [" and ".join(map(repr, same[:3])) for same in spellings.values() if len(same) > 1]
    if not twins:
        return None
    more = f"; and {len(twins) - 3:,} more" * (len(twins) > 3)
    return f"has levels that differ only in case or spaces: {'; '.join(twins[:3])}{more}. Spell them alike."
