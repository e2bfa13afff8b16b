"""Many racks together: how many it takes to keep a number of slices whole.

All of it follows from the law of the fleet's count of slices, in ``slice_counts``.
"""

import numpy as np

from rackcost.formulas import waves
from rackcost.formulas.arrays import Bools, Floats, Ints, take
from rackcost.formulas.batches import in_batches, least_count
from rackcost.formulas.slice_counts import Rack as Rack
from rackcost.formulas.slice_counts import count_slices, moments_of, p_fewer, rack_law, reach
from rackcost.formulas.slice_counts import example_rack as example_rack
from rackcost.formulas.spares import down_distribution, per_state

MOST_RACKS = 2_500_000  # ten million GPUs, even at one small node a rack
TIE = 1e-10  # a chance that misses its target by rounding alone meets it

_UNTELLING = 1e-9  # a chance this near 0 or 1 does not show how far off a count is
_SIZES_AT_ONCE = 17  # in each round of the search for the best size
_LEAST_IN_WAVES = 1e-7  # dividing by a smaller unavailability would magnify rounding
_INSTANT_REPAIR = 1e-30  # an unavailability that stands in for 0 in a ratio


def racks_needed(rack: Rack, slices: Floats, availability: Floats) -> Floats:
    """The fewest racks for which P(whole slices >= wanted) >= availability; NaN if too many.

    >>> need = np.array([128.0]), np.array([0.99])
    >>> [float(racks_needed(example_rack(rho), *need)[0]) for rho in (0, 0.0124)]
    [131.0, 149.0]
    """

    allowed = 1 - availability + TIE

    def is_enough(rows: Ints, racks: Floats) -> Bools:
        return p_fewer(take(rack, rows), racks, slices[rows]) <= allowed[rows]

    # One exact chance shows how far the rough count is off.
    if_healthy = np.ceil(slices / (rack.nodes // rack.slice_nodes))
    rough = _rough_racks(rack, slices, 1 - availability)
    first = np.clip(np.ceil(rough), if_healthy, np.maximum(MOST_RACKS, if_healthy))
    short = p_fewer(rack, first, slices)
    guess = np.ceil(first + rough - _rough_racks(rack, slices, short))
    guess = np.where((short > _UNTELLING) & (short < 1 - _UNTELLING), guess, first)
    low = np.where(short <= allowed, if_healthy, first + 1)
    high = np.where((short <= allowed) & (first <= MOST_RACKS), first, np.inf)
    return least_count(is_enough, low, guess, MOST_RACKS, high)


def p_enough_slices(rack: Rack, racks: Floats, slices: Floats) -> Floats:
    """P(whole slices >= wanted), in a fleet of this many racks: a rigid job's running share.

    >>> round(float(p_enough_slices(example_rack(), np.array([2.0]), np.array([2.0]))[0]), 4)
    0.9896
    """
    return 1 - p_fewer(rack, racks, slices)


def fewest_slices(rack: Rack, racks: Floats) -> Floats:
    """A count of slices that the fleet falls below less than about 1e-7 of the time.

    >>> fewest_slices(example_rack(), np.array([128.0])).tolist()
    [108.0]
    """
    worst = waves.worst_unavailability(rack.unavailability, rack.correlation)
    mean, variance, _ = moments_of(rack._replace(unavailability=worst))
    return np.maximum(np.floor(racks * mean - reach(rack, racks * variance)), 0)


def most_productive_slices(rack: Rack, racks: Floats) -> Floats:
    """The job size k, in slices, with the most k P(whole slices >= k): a larger job does more
    while it runs, and waits for repairs more often. Each round narrows the range eightfold.

    >>> most_productive_slices(example_rack(), np.array([32.0])).tolist()
    [31.0]
    """

    def best(count: int, racks: Floats, *columns: Floats) -> list[Floats]:
        rack, row = Rack(*columns), np.repeat(np.arange(len(racks)), count)
        low, high = (
            np.maximum(fewest_slices(rack, racks), 1),
            racks * (rack.nodes // rack.slice_nodes),
        )
        while True:
            step = np.maximum(np.ceil((high - low) / (count - 1)), 1)
            sizes = np.maximum(per_state(high) - per_state(step) * np.arange(count)[::-1], 1)
            running = p_enough_slices(take(rack, row), racks[row], sizes.ravel())
            place = np.argmax(sizes * running.reshape(sizes.shape), axis=-1)
            size = sizes[np.arange(len(racks)), place]
            if (step == 1).all():
                return [size]
            low, high = size - step + 1, np.minimum(size + step - 1, high)

    return in_batches(best, np.full(len(racks), _SIZES_AT_ONCE), racks, *rack)[0]


def shortfalls_per_day(
    rack: Rack, racks: Floats, slices: Floats, mtbf_days: Floats, rack_faults_per_day: Floats
) -> Floats:
    """How often the fleet drops from enough slices to too few, in the long run.

    Node failures cause as many drops as repairs end, and each node that is down is repaired at
    the rate (1 - u) / (u MTBF), in a wave or not. A rack fault takes all of its rack's slices.

    >>> one = np.ones(1)
    >>> round(float(shortfalls_per_day(example_rack(), 131 * one, 128 * one, 490, 0)[0]) * 365, 1)
    1.8
    """
    rho = np.where(rack.unavailability > 0, rack.correlation, 0)
    share = np.maximum(rack.unavailability, np.where(rho > 0, _LEAST_IN_WAVES, _INSTANT_REPAIR))
    rack = rack._replace(unavailability=share, correlation=rho)
    per_day = p_fewer(rack, racks - 1, slices, _node_failure) * (1 - share) / (share * mtbf_days)
    if np.any(rack_faults_per_day):
        per_day += p_fewer(rack, racks - 1, slices, _rack_fault) * rack_faults_per_day
    return np.asarray(racks * rack.up_share * per_day)


def _node_failure(rack: Rack) -> Floats:
    chances = down_distribution(rack.nodes, rack.unavailability)
    repairs = (chances * np.arange(chances.shape[-1]))[:, 1:]
    return count_slices(rack, repairs, lost_nodes=1) - count_slices(rack, repairs)


def _rack_fault(rack: Rack) -> Floats:
    change = -rack_law(rack._replace(up_share=np.ones_like(rack.up_share)))
    change[:, 0] += 1
    return change


def _rough_racks(rack: Rack, slices: Floats, short: Floats) -> Floats:
    """The margins for a wave and for chance, added as independent errors are."""
    short = np.clip(short, 0, 1)
    deviations = 4.91 * ((1 - short) ** 0.14 - short**0.14)  # Tukey's normal quantile
    usual = bad = moments_of(rack)
    if rack.correlation.any():
        wave = waves.rough_quantile(rack.unavailability, rack.correlation, deviations)
        bad = moments_of(rack._replace(unavailability=wave))
    with np.errstate(all="ignore"):
        for_chance = deviations * np.sqrt(slices / bad.mean * bad.variance) / bad.mean
        for_wave = slices / bad.mean - slices / usual.mean
        margin = np.copysign(np.hypot(for_chance, for_wave), for_chance + for_wave)
        return np.clip(np.nan_to_num((slices - 0.5) / usual.mean + margin, nan=np.inf), 0, 1e12)
