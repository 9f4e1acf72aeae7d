"""Times with a zone, read on the local clock, since that is what people's days follow."""

from __future__ import annotations

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

_HOUR, _QUARTER = 3600, 900
# A day inside the years 1 to 9999, which are all that `datetime` has.
_EARLIEST, _LATEST = -62_135_510_400, 253_402_128_000

Floats = NDArray[np.float64]


def is_zone(name: str) -> bool:
    try:
        return bool(ZoneInfo(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False


def in_zone(moments: NDArray[Any], zone: str) -> NDArray[Any]:
    """Moments in UTC, marked with their zone. The mark survives the selection of rows."""
    return moments.astype(np.dtype(moments.dtype.str, metadata={"zone": zone}))


def zone_of(values: NDArray[Any]) -> str | None:
    """The name of the column's zone, or of the one that its first cells share."""
    if values.dtype.kind != "O":
        return dict[str, str](values.dtype.metadata or {}).get("zone")
    names = {str(cell.tzinfo) for cell in values[:1000] if getattr(cell, "tzinfo", None)}
    return min(names) if len(names) == 1 and is_zone(min(names)) else None


def offsets_in(zone: str, utc: Floats) -> Floats:
    """The seconds that the zone's clock is ahead at each moment. They change on a quarter hour."""
    if zone == "UTC":
        return np.zeros(len(utc))
    if not is_zone(zone):
        raise ValueError(f"This machine does not know the time zone {zone!r}. Install tzdata.")
    info, known = ZoneInfo(zone), np.nan_to_num(utc).clip(_EARLIEST, _LATEST)
    quarters, places = np.unique(known // _QUARTER * _QUARTER, return_inverse=True)
    ahead = [datetime.fromtimestamp(quarter, info).utcoffset() for quarter in quarters.tolist()]
    return np.asarray(np.array(ahead, "m8[s]").astype(np.float64)[places])


def local_clock(
    clock: Floats, offsets: Floats, zone: str | None, trained: tuple[float, ...]
) -> tuple[Floats, str | None]:
    """Times on the training rows' clock, and the name of an offset that leaves that in doubt.

    Args:
        clock: The times as they are written.
        offsets: Theirs from UTC, or NaN. A time without one is taken to be on that clock already.
        zone: The training rows', if it has a name. Else they had the offsets `trained`.
    """
    zoned = ~np.isnan(offsets)
    if not zoned.any():
        return clock, None
    utc = clock - offsets
    if zone:
        return np.where(zoned, utc + offsets_in(zone, utc), clock), None
    # Rows from several zones each have a clock of their own.
    if not trained or np.ptp(trained) > _HOUR:
        return clock, None
    # An hour's difference is summer time, unless it makes UTC, to which exports are converted.
    summer = (max(trained) - _HOUR <= offsets) & (offsets <= min(trained) + _HOUR) & (offsets != 0)
    if not (foreign := zoned & ~np.isin(offsets, trained) & ~summer).any():
        return clock, None
    return np.where(foreign, utc + min(trained), clock), f"UTC{offsets[foreign][0] / _HOUR:+g}"
