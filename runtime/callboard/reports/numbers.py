"""Formats numbers for display. An unknown value is shown as a dash."""

UNKNOWN = "\N{EN DASH}"


def number(value: float | None) -> str:
    """Format with three significant digits, or as a whole number if that has more digits."""
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def fixed(value: float | None) -> str:
    """Format with three decimals, so that a column of scores is aligned."""
    return UNKNOWN if value is None else f"{value:z,.3f}"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.1%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 1:
        return f"{number(seconds * 1000)} ms"
    return f"{number(seconds)} s" if seconds < 120 else f"{number(seconds / 60)} min"
