import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp


def test_fit_ode(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "fit_ode.py"))
    rates = example["TRUE_RATES"]
    times, counts = example["observe"]()

    def change(_, y):
        return [y[0] * (rates[0] - rates[1] * y[1]), y[1] * (rates[2] * y[0] - rates[3])]

    exact = solve_ivp(change, (0, 20), example["START"], t_eval=times, rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(example["simulate"](rates, times), exact.y.T, rtol=1e-4)
    fitted = example["fit"](rates * [0.8, 0.8, 1.4, 1.3], times, counts)
    np.testing.assert_allclose(fitted, rates, rtol=0.05)

    pytest.importorskip("matplotlib")
    example["plot"](rates, fitted, times, counts, tmp_path / "fit.png")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
