"""Where racks cut a job that has them to itself, and so how its groups are split.

Placed in order, the job takes s floor(h / s) nodes from each rack that has h healthy, so slices
share racks; with no segment, s = 1. A group of g neighbouring nodes is cut where the running total
of nodes is no multiple of g. h is binomial, except in the rack whose failure caused the restart,
which has a node fewer and is drawn by its share of the job. Waves are left out.

For a job on many racks, their ends may fall anywhere, and a closed form stands in for the law. Over
plans on 46 to 128 racks that moved a step by at most 1.4% with no segment, and 0.5% with one.
"""

import numpy as np

from rackcost.formulas.arrays import Bools, Floats, Ints, Numbers, distinct_rows, take
from rackcost.formulas.slice_counts import Rack, rack_law
from rackcost.formulas.spares import down_distribution, p_more_down, per_state

_EXACT_RACKS = 512  # for a longer job, Q falls at the rate that it has over the last half of these
# Racks that lack a slice, before their ends fall anywhere: more where a rack has many slices.
_MANY_SHORT_RACKS, _SHORT_RACKS_A_SLICE = 6, 0.75
_NEGLIGIBLE = 1e-9


def smallest_piece_law(
    rack: Rack, racks: Floats, slices: Floats, group_nodes: Floats, hard_share: Numbers = 1.0
) -> Floats:
    """For each row, the chance of no cut; then that the smallest piece has 1, 2, ... nodes.

    Q(m), the chance of no piece under m nodes, is what reaches the job's size when totals inside
    the job are dropped unless their remainder mod g is 0, or from m to g - m. The chances are
    Q(g), then Q(m) - Q(m + 1), given that the job fits ``racks``, which may be infinite.
    ``hard_share`` of the restarts leave a node down.

    >>> rack = Rack(*np.array([[18], [1], [0.02], [0], [1]]))
    >>> smallest_piece_law(rack, *np.array([[4], [64], [2]]))[0, :3].round(3).tolist()
    [0.183, 0.817, 0.0]
    """
    hard = np.where(rack.unavailability > 0, np.minimum(hard_share, 1 - _NEGLIGIBLE), 0)
    chances = np.zeros((len(slices), int(rack.nodes.max()) + 1))
    chances[:, 0] = 1
    cut = np.flatnonzero((rack.slice_nodes % group_nodes > 0) & (slices > 1))
    first, fleet = distinct_rows(*take(rack, cut), racks[cut], hard[cut])
    for place, row in enumerate(cut[first]):
        rows = cut[fleet == place]
        one = take(rack, np.array([row]))
        law = _in_one_fleet(one, racks[row], slices[rows], group_nodes[rows], hard[row])
        chances[rows, : law.shape[-1]] = law
    return chances


def ends_anywhere(rack: Rack, slices: Floats) -> Bools:
    """Whether so many of a job's racks lack a slice that their ends may fall on any slice.

    >>> ends_anywhere(Rack(*np.array([[18], [1], [0.02], [0], [1]])), np.array([512, 900])).tolist()
    [False, True]
    """
    most = rack.nodes // rack.slice_nodes
    first, place = distinct_rows(*rack)
    each = take(rack, first)
    down = down_distribution(each.nodes, each.unavailability)
    p_short = p_more_down(down, each.nodes % each.slice_nodes)[place]
    many = np.maximum(_MANY_SHORT_RACKS, _SHORT_RACKS_A_SLICE * most)
    return np.asarray((most > 1) & (slices / most * p_short >= many))


def law_if_ends_anywhere(rack: Rack, slices: Floats, group_nodes: Floats) -> Floats:
    """``smallest_piece_law`` in closed form, where ``ends_anywhere`` holds.

    Two kinds of end meet: racks' and groups'. Each of the rarer kind falls in a stretch of L nodes
    of the other, at any multiple of d = gcd(s, g). Of those L / d places, 2 (ceil(m / d) - 1) leave
    a piece under m nodes. A group larger than a rack also has the job's last piece, of any number
    of slices.

    >>> rack = Rack(*np.array([[18], [1], [0.02], [0], [1]]))
    >>> law_if_ends_anywhere(rack, *np.array([[720], [360]]))[0, :3].round(3).tolist()
    [0.0, 0.163, 0.15]
    """
    size, group = per_state(rack.slice_nodes), per_state(group_nodes)
    full, job = per_state(rack.nodes) // size * size, per_state(slices) * size
    step = np.gcd(size.astype(np.intp), group.astype(np.intp))
    least = np.arange(1.0, rack.nodes.max() + 2)
    places = np.minimum(group, full * (1 - per_state(rack.unavailability))) / step
    clear = np.maximum(1 - 2 * (np.ceil(least / step) - 1) / places, 1 / places)
    last = np.clip(1 - (np.ceil(least / size) - 1) * size / full, 0, 1)
    q = clear ** np.maximum(job / np.maximum(group, full) - 1, 0) * np.where(group > full, last, 1)
    return np.column_stack([q[:, -1], np.maximum(-np.diff(q), 0)])


def _in_one_fleet(rack: Rack, racks: float, slices: Floats, groups: Floats, hard: float) -> Floats:
    """One pass over the racks serves every size of job and of group."""
    nodes, size = int(rack.nodes[0]), int(rack.slice_nodes[0])
    # A test (g, m) passes if no piece is under m. Pieces come in steps of gcd(s, g).
    tests = {(1, 0): 0}
    test_of: dict[int, list[int]] = {}
    for group in set(groups.astype(int).tolist()):
        step = int(np.gcd(size, group))
        least = -(-np.arange(1, nodes + 1) // step) * step
        keys = [(group, m if 2 * m <= group else group) for m in [*least.tolist(), group]]
        test_of[group] = [tests.setdefault(key, len(tests)) for key in keys]
    usual, failed = rack_law(rack)[0], rack_law(rack, lost_nodes=1)[0]
    laws = (usual, hard * failed + (1 - hard) * usual)
    long = max(_EXACT_RACKS * float(usual @ np.arange(len(usual))), 2)

    sizes, place = np.unique(slices.astype(np.intp), return_inverse=True)
    passed = np.zeros((len(tests), len(sizes)))
    if (exact := sizes <= long).any():
        passed[:, exact] = _p_passed(laws, racks, sizes[exact], size, np.array(list(tests)))
    if not exact.all():
        ends = np.array([long // 2, long // 2 * 2], np.intp)
        half, whole = _p_passed(laws, np.inf, ends, size, np.array(list(tests))).T[..., np.newaxis]
        rate = np.minimum(whole / np.maximum(half, _NEGLIGIBLE), 1)
        passed[:, ~exact] = whole * rate ** (sizes[~exact] / ends[0] - 2)
    q = passed[np.array([test_of[int(group)] for group in groups]), place[:, np.newaxis]]
    return np.column_stack([q[:, -1], np.maximum(-np.diff(q), 0)])


def _p_passed(
    laws: tuple[Floats, Floats], racks: float, sizes: Ints, slice_nodes: int, tests: Ints
) -> Floats:
    """Q for each test and size of job. The first test drops nothing, and the others are shares
    of it. ``laws`` are of the slices in a usual rack, and in the one that failed."""
    most, end = len(laws[0]) - 1, int(sizes[-1])
    group, least = tests.T[..., np.newaxis]
    rest = np.arange(end + most) * slice_nodes % group
    allowed = ((rest == 0) | ((rest >= least) & (rest <= group - least))) * 1.0
    if_each_starts_a_rack = np.cumprod(allowed, axis=-1)[:, sizes - 1]
    mean = laws[0] @ np.arange(most + 1)
    if most == 1 or mean < _NEGLIGIBLE:
        return if_each_starts_a_rack

    # The law of the running total from ``low`` up: before the rack that failed, and after it.
    before, since, low = np.ones((len(tests), 1)), np.zeros((len(tests), 1)), 0
    reached, job_racks = np.zeros((len(tests), len(sizes))), sizes / mean
    holds, failed_holds = (np.append(np.cumsum(law[::-1])[::-1], 0) for law in laws)
    add = add_failed = np.zeros((0, 0))
    for passed in range(int(min(racks, 4 * _EXACT_RACKS))):
        width = before.shape[-1]
        ending = slice(*np.searchsorted(sizes, [low + 1, low + width + most]))
        if ending.stop > ending.start:  # the rack that failed is an earlier one, this, or a later
            left = sizes[ending] - np.arange(low, low + width)[:, np.newaxis]
            left = np.where(left > 0, np.minimum(left, most + 1), -1)
            ahead = job_racks[ending] - passed
            reached[:, ending] += (
                since @ holds[left] * np.minimum(job_racks[ending] / max(passed, 1), 1)
                + before @ failed_holds[left] * np.clip(ahead, 0, 1)
                + before @ holds[left] * np.maximum(ahead - 1, 0)
            )
        if width > len(add):
            add, add_failed = (_adder(law, 2 * width) for law in laws)
        step = np.s_[:width, : width + most]
        before, since = before @ add[step], since @ add[step] + before @ add_failed[step]
        (kept,) = ((before[0] + since[0])[: end - low] > _NEGLIGIBLE).nonzero()
        if not kept.size:
            break
        first, last = kept[0], kept[-1] + 1
        keep, low = allowed[:, low + first : low + last], low + first
        before, since = before[:, first:last] * keep, since[:, first:last] * keep
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(reached[0] > 0, np.minimum(reached / reached[0], 1), if_each_starts_a_rack)


def _adder(law: Floats, width: int) -> Floats:
    """The matrix that adds one rack to the law of a total."""
    added = np.arange(width + len(law)) - np.arange(width)[:, np.newaxis]
    return np.append(law, 0)[np.where((added >= 0) & (added < len(law)), added, -1)]
