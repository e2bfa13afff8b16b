"""The error of ``rackcost fragmentation``'s closed forms against the tests' simulation.

None of these mixes was used to choose the churn term. Errors are shares of the cluster's nodes.
"""

import itertools
import runpy
from collections import Counter
from pathlib import Path

import rackcost
from rackcost.cluster.readers.job_mixes import find_mix

MIXES = ("acme_kalos", "helios", "microsoft_itp")
RACKS, RACK_NODES, GPUS_PER_NODE = 128, 18, 4
SLICES = (8, 16, 18)
OCCUPANCIES = {"blind": (0.15, 0.5), "packing": (0.5, 0.85)}
LIFETIMES = {"acme_kalos": 100, "helios": 15, "microsoft_itp": 15}  # large jobs are few


def main() -> None:
    tests = Path(__file__).parent.parent / "tests" / "cluster" / "test_fragmentation_model.py"
    simulate = runpy.run_path(str(tests))["simulate"]
    print("scheduler,job_mix,slice,occupancy,slices_error,stranded_error")
    for name, size, scheduler in itertools.product(MIXES, SLICES, OCCUPANCIES):
        mix: Counter[int] = Counter()
        for each in find_mix(name):
            mix[-(-each.size // GPUS_PER_NODE)] += each.share
        for offered in OCCUPANCIES[scheduler]:
            reached, slices, stranded = simulate(
                RACKS, size, offered, mix, scheduler, LIFETIMES[name]
            )
            row = rackcost.fragmentation(
                racks=RACKS, slice=size, occupancy=reached, job_mix=name, scheduler=scheduler
            ).iloc[0]
            errors = ((row.free_slices - slices) * size, row.stranded_nodes - stranded)
            shares = ",".join(f"{error / RACKS / RACK_NODES:+.4f}" for error in errors)
            print(f"{scheduler},{name},{size},{reached:.2f},{shares}")


if __name__ == "__main__":
    main()
