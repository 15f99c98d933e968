"""Pairing rows with columns, where either may stay single."""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment

from lowhawk.boxes import Floats
from lowhawk.objects import Ints


def pair_up(costs: Floats) -> tuple[Ints, Ints]:
    """The rows and columns of the pairs with the least total cost. Staying single costs 0."""
    rows, columns = linear_sum_assignment(np.minimum(costs, 0))
    is_paired = costs[rows, columns] < 0
    return rows[is_paired], columns[is_paired]
