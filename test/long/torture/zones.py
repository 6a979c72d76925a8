"""Time zones that bring a period's end into the run, while the clocks stay near the true time."""

import math
from datetime import date, timedelta
from typing import NamedTuple

DAY = 86400

# A zone may be up to a week from UTC.
FIRST_DAY, LAST_DAY = -5, 6


class Zone(NamedTuple):
    name: str
    eve: date  # the day that ends at its midnight
    midnight: int  # in Unix seconds


def zone_with_midnight(clock, progress=0):
    """Midnight is within a second after `clock`. Its date advances with the run's `progress`."""
    day = int(clock // DAY) + round(FIRST_DAY + (LAST_DAY - FIRST_DAY) * min(progress, 1))
    seconds_west = math.ceil(clock) - day * DAY
    minutes, seconds = divmod(abs(seconds_west), 60)
    sign = "-" if seconds_west < 0 else "+"
    return Zone(f"<X>{sign}{minutes // 60}:{minutes % 60:02}:{seconds:02}",
                date(1970, 1, 1) + timedelta(day - 1), math.ceil(clock))
