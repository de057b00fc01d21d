"""JAX's own cases for its primitives, which ship in its wheel, against XLA.

CI runs a seeded sample. The sweep runs all of them, about 5,500, as one test for each group.
"""

import collections
import random
import warnings

import jax
import numpy as np
import pytest
from against_xla import assert_same, compiled, leaves

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from jax._src.internal_test_util import test_harnesses

GROUPS = collections.defaultdict(list)
for _case in sorted(test_harnesses.all_harnesses, key=lambda case: case.fullname):
    if _case.filter("cpu"):
        GROUPS[_case.group_name].append(_case)

# Rounding errors build up in these, in proportion to the largest result.
ACCUMULATING = {
    *("igamma", "igammac", "regularized_incomplete_beta", "random_gamma", "digamma", "erf_inv"),
    *("lu", "cholesky", "qr", "svd", "eig", "eigh", "conv_general_dilated", "dot_general", "fft"),
    *("triangular_solve", "tridiagonal_solve", "custom_linear_solve"),
}
TOLERANCES = {"bfloat16": 3e-2, "float16": 5e-3, "float32": 2e-5, "complex64": 2e-4}


def unique_part(case, args, arrays):
    """Factorizations are unique only up to signs and order, and an unstable sort up to ties."""
    group = case.group_name
    if group in ("eig", "eigh", "svd"):
        return [np.sort(np.abs(min(arrays, key=np.ndim)), axis=-1)]
    if group == "approx_top_k":
        return [arrays[0], np.take_along_axis(args[0], arrays[1], -1)]
    if group == "sort" and len(arrays) > 1 and not case.params["is_stable"]:
        order = np.lexsort(arrays[::-1])
        return [*arrays[: case.params["num_keys"]], *(x[order] for x in arrays)]
    return [np.abs(arrays[1])] if group == "qr" else arrays


def compare(case):
    """Whether XLA runs the case, and so whether there was anything to compare."""

    def fn(*args):
        return case.dyn_fun(*args)

    try:
        args = case.dyn_args_maker(np.random.RandomState(0))
        want = leaves(jax.jit(fn)(*args))
    except Exception:
        return False
    got = leaves(compiled(fn)(*args))
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in want], case.fullname
    for x, y in zip(*(unique_part(case, args, arrays) for arrays in (got, want))):
        tolerance = TOLERANCES.get(y.dtype.name, 1e-11)
        if case.group_name in ACCUMULATING and y.dtype.kind not in "biu":
            tolerance = max(tolerance, min(20 * tolerance, 1e-3))
            x, y = x.astype(complex), y.astype(complex)
            scale = np.max(np.abs(y[np.isfinite(y)]), initial=1.0)
            np.testing.assert_allclose(x, y, tolerance, tolerance * scale, err_msg=case.fullname)
        else:
            assert_same(x, y, tolerance, case.fullname)
    return True


pytestmark = pytest.mark.filterwarnings("ignore")
_pick = random.Random(0)
SAMPLE = [_pick.choice(GROUPS[group]) for group in _pick.sample(sorted(GROUPS), 30)]


@pytest.mark.parametrize("case", SAMPLE, ids=lambda case: case.group_name)
def test_sample(case):
    if not compare(case):
        pytest.skip("XLA does not run this case")


@pytest.mark.sweep
@pytest.mark.parametrize("group", sorted(GROUPS))
def test_whole_group(group):
    if not sum(compare(case) for case in GROUPS[group]):
        pytest.skip("XLA runs no case of this group")
