"""Exported code keeps its containers in the workspace."""

import numpy as np
import pytest
from export import machines

import barejax


def largest_group(ids):
    def odd():
        for key in ids:
            if key % 2:
                yield key

    groups = {}
    for key in odd():
        try:
            groups[key % 7].append(key)
        except KeyError:
            groups[key % 7] = [key]
    return np.int32(max(len(group) for group in groups.values())), np.int32(len(set(ids)))


@pytest.mark.parametrize(
    "target", ["cortex-m4", "gcc", pytest.param("wasm32", marks=pytest.mark.sweep)]
)
def test_they_run_with_no_heap(target, tmp_path):
    ids = np.random.default_rng(0).integers(0, 90, 200, np.int32)
    machine = machines.machine_for(target, tmp_path).add("f", largest_group, ids).link()
    expected = largest_group(ids)
    cramped, roomy = (machine.call("f", (), (ids,), expected, workspace=n) for n in (900, 1 << 16))
    assert cramped.message == "the workspace is too small"
    assert roomy.message == "success" and tuple(roomy.results) == expected


def test_a_dict_cannot_be_returned(tmp_path):
    def places(ids):
        return {key: k for k, key in enumerate(ids)}

    with pytest.raises(barejax.Error, match="returns a dict"):
        machines.machine_for("cortex-m4", tmp_path).add("f", places, np.arange(4))
