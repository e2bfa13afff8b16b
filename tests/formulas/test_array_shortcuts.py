"""The quick ways through many rows, against slow and plain ones."""

import numpy as np
import pandas as pd
import pytest

import rackcost
from rackcost.formulas.arrays import distinct_rows, lowest_in_group
from rackcost.formulas.placement import Group, balanced, group_span, split_span


@pytest.mark.parametrize(
    "values",
    [[0, 1, 2], [-5, 3, 10**6], [1, 2**40, 2**61], [0.5, 0.25, 1e300], [np.nan, 1.0, np.inf]],
)
def test_distinct_rows_are_the_first_of_each_kind_in_sorted_order(values):
    columns = np.random.default_rng(0).choice(values, (5, 400))
    rows = [tuple(x if x == x else -np.inf for x in row) for row in columns.T.tolist()]
    kinds = sorted(set(rows))
    first, place = distinct_rows(*columns)
    assert first.tolist() == [rows.index(kind) for kind in kinds]
    assert place.tolist() == [kinds.index(row) for row in rows]


def test_lowest_in_group_puts_blanks_last_and_gives_ties_to_the_first():
    random = np.random.default_rng(0)
    group, keys = random.integers(0, 60, 200), random.choice([1, 2, np.inf, np.nan], (2, 200))
    order = np.lexsort((keys[1], keys[0], group))
    expected = [order[group[order] == each][0] for each in sorted(set(group))]
    assert lowest_in_group(group, *keys).tolist() == expected


def test_the_worst_cut_of_a_long_job_is_that_of_its_listed_ranks():
    random, cases = np.random.default_rng(0), 150
    size, unit = random.choice([8, 20, 32, 128], cases), random.choice([4, 8], cases)
    gpus = 2 * size * random.integers(20, 200, cases)
    racks = balanced(unit, gpus, np.full(cases, 72))
    span = group_span(gpus, Group(np.ones_like(size), size), racks)
    for at in range(cases):
        ends = unit[at] * (np.arange(racks.parts[at] + 1) * racks.units[at] // racks.parts[at])
        listed = split_span(gpus[at], 1, size[at], np.diff(ends))
        assert (span.local_gpus[at], span.domains[at]) == listed


def test_a_frame_of_several_blocks_has_each_rows_own_answer():
    nodes = np.arange(1.0, 70_001)
    nodes[-1] = -1  # only the last block has a blank
    whole = rackcost.failures(pd.DataFrame({"nodes": nodes, "label": nodes * 2}))
    some = [0, 65_535, 65_536, 69_998, 69_999]
    alone = rackcost.failures(pd.DataFrame({"nodes": nodes[some], "label": nodes[some] * 2}))
    columns = whole.columns.drop("status")
    pd.testing.assert_frame_equal(whole.iloc[some][columns].reset_index(drop=True), alone[columns])
