"""Random circuits against PennyLane. With the sweep, that is 2,000 values and gradients."""

import pytest
import random_circuits

FEW, MANY = 8, 500


@pytest.mark.parametrize(
    "seed", [*range(FEW), *(pytest.param(k, marks=pytest.mark.sweep) for k in range(FEW, MANY))]
)
def test_values_and_gradients(seed):
    random_circuits.check(seed)
