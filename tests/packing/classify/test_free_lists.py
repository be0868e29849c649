"""Nodes are found by what they have free."""

import random

import pytest

from nodeops.packing.classify.free_lists import FreeList


@pytest.mark.parametrize("limits", [(12, 300), (3, 12, 100)], ids=["CPUs and memory", "with GPUs"])
def test_among_hundreds_of_buckets_it_finds_each_that_holds_a_need_the_smallest_first(limits):
    rng = random.Random(0)
    buckets = {tuple(map(rng.randrange, limits)) for _ in range(1500)}
    free_list = FreeList(node_class=None)
    for free in buckets:
        free_list.put(free, ["a node"])
    for _ in range(100):
        need = tuple(map(rng.randrange, limits))
        holding = [free for free in sorted(buckets) if all(map(int.__ge__, free, need))]
        assert list(free_list.all_holding(need)) == holding
