"""Nodes in series, each failing at a constant rate and independently of the others.

Valid past burn-in and before wear-out, for jobs that any one node stops. Source: any reliability
text, such as Trivedi, Probability and Statistics with Reliability, chapters 3 and 8.
"""

import numpy as np

from rackcost.formulas.arrays import Floats, Numbers


def time_between_failures(nodes: Floats, mtbf: Floats) -> Floats:
    """MTBF / n, in the unit of the MTBF.

    >>> round(time_between_failures(18, 490), 3)
    27.222
    """
    return mtbf / nodes


def interruption_mtbf(mtbf: Floats, soft_mtbf: Floats) -> Floats:
    """A node's mean time between interruptions: 1 / (1 / MTBF + 1 / soft MTBF).

    A soft failure needs a restart and no repair. NaN stands for none.

    >>> round(float(interruption_mtbf(490, 185)), 1)
    134.3
    """
    return np.asarray(mtbf / (1 + np.nan_to_num(mtbf / soft_mtbf)))


def failure_probability(expected_failures: Floats) -> Floats:
    """Chance of at least one failure in a window: 1 - exp(-n t / MTBF).

    >>> round(float(failure_probability(18 * 7 / 490)), 6)
    0.226742
    """
    return -np.expm1(-expected_failures)


def unavailability_of(mtbf: Floats, repair: Floats) -> Floats:
    """Share of the time that a node is down: repair / (MTBF + repair), for any repair-time law.

    >>> unavailability_of(490, 10)
    0.02
    """
    return repair / (mtbf + repair)


def repair_time(mtbf: Floats, unavailability: Floats) -> Floats:
    """The same equation, solved for the repair time: MTBF u / (1 - u).

    >>> repair_time(30, 0.25)
    10.0
    """
    return mtbf * unavailability / (1 - unavailability)


def scaled_mtbf(mtbf: Numbers, from_gpus: Numbers, to_gpus: Floats) -> Floats:
    """A node's MTBF carried to a node of another size, at the same failures for each GPU.

    >>> scaled_mtbf(490, 4, 8)
    245.0
    """
    return mtbf * from_gpus / to_gpus
