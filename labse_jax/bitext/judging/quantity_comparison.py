"""Compares the quantities of two sentences as values.

Only what cannot be a matter of convention is a conflict. A quantity that merely finds no partner
may be in words that the lexicon lacks, or converted to another unit, and is weak evidence.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labse_jax.bitext.judging.quantities import Quantity

_YEARS = range(1000, 2600)
# The Buddhist, Islamic, Persian and Nepali calendars count years from other starts. The Ethiopian
# one is so near ours that it must be known by the language.
_NEAREST_OTHER_CALENDAR = 56
_BUDDHIST_ERA = 543
_OWN_CALENDAR_AND_CLOCK = frozenset("am ti om sw so ny rw lg fa ps ne th ckb".split())


class QuantityComparison(NamedTuple):
    """Both sides' quantities that disagree.

    Attributes:
        conflict: Two that cannot mean the same, one from each side, if there are any.
        unmatched: For each side, those that are surely quantities and have no partner.
    """

    conflict: tuple[Quantity, Quantity] | None
    unmatched: tuple[list[Quantity], list[Quantity]]


def _significant_digits(quantity: Quantity) -> set[str]:
    """Returns its digits without the zeros around them, which a scale word leaves unchanged."""
    return {
        f"{value:.10e}".partition("e")[0].replace(".", "").strip("0") for value in quantity.values
    }


def _is_equal(one: Quantity, other: Quantity) -> bool:
    """Tells whether some reading of one quantity has the value of some reading of the other."""
    return any(math.isclose(x, y) for x in one.values for y in other.values)


def equal_in_digits(
    left: Sequence[Quantity], right: Sequence[Quantity]
) -> Iterator[tuple[Quantity, Quantity]]:
    """Pairs each number in digits on the right with the first on the left that has its value."""
    for other in right:
        equals = [
            one for one in left if one.kind == other.kind == "digits" and _is_equal(one, other)
        ]
        if equals:
            yield equals[0], other


def _is_clock_or_bare(quantity: Quantity) -> bool:
    """Tells whether a number could be a time of day: it has no unit, or that of hours."""
    return not quantity.units or "duration-hour" in quantity.units


def _is_conventional(one: Quantity, other: Quantity) -> bool:
    """Tells whether `one` is a usual other way to write `other`: an hour, a year, a decade."""
    for x in one.values:
        for y in other.values:
            is_afternoon = (
                x <= 12 and y == x + 12 and _is_clock_or_bare(one) and _is_clock_or_bare(other)
            )
            is_year = y.is_integer() and int(y) in _YEARS
            # 1980s and 80, the 1800s and the 19th century, 2562 and 2019.
            if is_afternoon or (is_year and x in (y % 100, y // 100 + 1, y - _BUDDHIST_ERA)):
                return True
    return False


def _is_rescaled(one: Quantity, other: Quantity) -> bool:
    """Tells whether two have the same digits, and an unknown scale word may explain the rest.

    That is so unless each has a scale word or a unit right after its number, or the smaller is
    written out in too many digits to take a scale word.
    """
    smaller = min(one, other, key=lambda x: min(x.values, default=0))
    if not smaller.is_scaled and min(smaller.values, default=0) >= 10_000:
        return False
    is_resolved = all(x.is_scaled or x.units for x in (one, other))
    has_scale = one.is_scaled or other.is_scaled or bool(one.units) != bool(other.units)
    has_scale |= max(one.values | other.values, default=0) >= 1000
    is_currency = any(unit.startswith("currency") for x in (one, other) for unit in x.units)
    if is_currency and one.is_scaled != other.is_scaled:
        # A currency's sign may stand before the number, and then says nothing about a scale.
        is_resolved = False
    return (
        has_scale
        and not is_resolved
        and bool(_significant_digits(one) & _significant_digits(other))
    )


def _is_composite(quantity: Quantity) -> bool:
    """Tells a time or a date, whose parts the other side may write apart, from a single number."""
    if len(quantity.parts) == 2 and quantity.values:
        hours, minutes = quantity.parts
        return (
            hours <= 31 and minutes <= 59 and _is_clock_or_bare(quantity) and not quantity.is_scaled
        )
    return len(quantity.parts) > 1 and not quantity.values


def _atoms(quantities: Sequence[Quantity]) -> set[float]:
    """Collects a side's values and the parts of its times and dates.

    Any of them up to 24 may be an hour, so it also counts with 12 added or taken away.
    """
    atoms: set[float] = set()
    for quantity in quantities:
        atoms |= quantity.values | set(quantity.parts if _is_composite(quantity) else ())
    return atoms | {x + 12 for x in atoms if x <= 12} | {x - 12 for x in atoms if 12 <= x <= 24}


def _has_partner(one: Quantity, others: Sequence[Quantity]) -> bool:
    """Tells whether the other side has the same value in any notation."""
    comparable = [other for other in others if (other.kind == "weekday") == (one.kind == "weekday")]
    for other in comparable:
        if _is_equal(one, other) or _is_conventional(one, other) or _is_conventional(other, one):
            return True
        if _is_rescaled(one, other):
            return True
    if _is_composite(one):
        # 9:00 is 9, and the year 19 is 2019.
        atoms = _atoms(comparable)
        atoms |= {0, *(x % 100 for x in atoms)}
        return all(part in atoms or part % 100 in atoms for part in one.parts)
    return not one.values.isdisjoint(_atoms([x for x in comparable if _is_composite(x)]))


def _units_differ(one: Quantity, other: Quantity) -> bool:
    """Tells whether both have units of one dimension, and not the same. Plain degrees fit any."""
    dimensions = [{unit.partition("-")[0] for unit in x.units} for x in (one, other)]
    if "temperature-generic" in one.units | other.units or dimensions[0].isdisjoint(dimensions[1]):
        return False
    return one.units.isdisjoint(other.units)


def _same_value_conflict(
    own: Sequence[Quantity], others: Sequence[Quantity]
) -> tuple[Quantity, Quantity] | None:
    """Finds a number whose every equal on the other side has another unit, or the other sign."""
    says_zero = any(0 in x.values and x.kind == "words" for x in (*own, *others))
    for one in own:
        equals = [x for x in others if x.is_sure and x.kind != "weekday" and _is_equal(one, x)]
        if not (one.is_sure and equals):
            continue
        if all(_units_differ(one, other) for other in equals):
            return one, equals[0]
        # A dash before a price or at the start of a line is seldom a sign.
        is_signed = one.is_negative and one.start > 0 and not says_zero
        if is_signed and not any(x.is_negative for x in others) and one.units & equals[0].units:
            return one, equals[0]
    return None


def _is_replaced(one: Quantity, other: Quantity, has_own_calendar: bool) -> bool:
    """Tells whether two unmatched quantities are of one kind, so that one replaces the other."""
    kinds = {one.kind, other.kind}
    if kinds & {"month", "weekday"}:
        return len(kinds) == 1 and not has_own_calendar
    if not (one.values and other.values):
        return len(one.parts) == len(other.parts) and not has_own_calendar
    if one.units and other.units and one.units.isdisjoint(other.units):
        return False  # It may be converted.
    x, y = min(one.values), min(other.values)
    if "temperature-generic" in one.units | other.units:
        return abs((max(x, y) - 32) / 1.8 - min(x, y)) > 4  # It may be Fahrenheit and Celsius.
    if one.units & other.units:
        return not (has_own_calendar and _is_clock_or_bare(one))
    is_year = [value.is_integer() and int(value) in _YEARS for value in (x, y)]
    if all(is_year):
        return abs(x - y) < _NEAREST_OTHER_CALENDAR and not has_own_calendar
    # Floors, ages and half hours are counted from different ends.
    is_off_by_one = max(x, y) <= 24 and abs(x - y) % 12 <= 1
    # With one unit unrecognised, the number may be converted.
    return not (any(is_year) or is_off_by_one or one.units or other.units or has_own_calendar)


def compare_quantities(
    left: Sequence[Quantity], right: Sequence[Quantity], languages: Sequence[str]
) -> QuantityComparison:
    """Matches two sentences' quantities, and looks for a conflict among them."""
    unmatched = (
        [one for one in left if one.is_sure and not _has_partner(one, right)],
        [one for one in right if one.is_sure and not _has_partner(one, left)],
    )
    conflict = _same_value_conflict(left, right)
    if not conflict and (turned := _same_value_conflict(right, left)):
        conflict = turned[1], turned[0]
    has_own_calendar = not _OWN_CALENDAR_AND_CLOCK.isdisjoint(languages)
    for one in unmatched[0]:
        for other in unmatched[1]:
            if not conflict and _is_replaced(one, other, has_own_calendar):
                conflict = one, other
    return QuantityComparison(conflict, unmatched)
