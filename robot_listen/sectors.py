"""Which bearings lie in a set of sectors."""

import numpy as np
from numpy.typing import NDArray

from robot_listen.settings import Sectors
from robot_listen.units import Doubles


def in_sectors(azimuths_deg: Doubles, sectors_deg: Sectors, margin_deg: float = 0.0) -> NDArray[np.bool_]:
    """In the shape of `azimuths_deg`. Each sector runs counter-clockwise, and includes its ends."""
    inside = np.zeros(azimuths_deg.shape, np.bool_)
    for start, stop in sectors_deg:
        width = stop - start if stop >= start else (stop - start) % 360
        inside |= (azimuths_deg - start + margin_deg) % 360 <= width + 2 * margin_deg
    return inside
