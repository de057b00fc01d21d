"""Compares compiled circuits with `default.qubit`, and samples with their distribution."""

import jax
import numpy as np
import pennylane as qml
from scipy import stats

import barejax


def qnode(wires, shots=None, seed=0, **options):
    return qml.qnode(qml.device("default.qubit", wires=wires, seed=seed), shots=shots, **options)


def assert_same(actual, expected, tolerance=1e-9):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected)):
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def check(function, *arguments, **options):
    assert_same(barejax.jit(function, **options)(*arguments), function(*arguments))


def reference_gradient(function, x, *others):
    """PennyLane's own, by Autograd."""
    return qml.jacobian(function, argnums=0)(qml.numpy.array(x, requires_grad=True), *others)


def assert_follows(counts, probabilities):
    """Pearson's test. The seeds are fixed, so that it passes or fails for good."""
    counts, probabilities = np.asarray(counts), np.asarray(probabilities)
    possible = probabilities > 1e-12
    assert not counts[~possible].any()
    expected = probabilities[possible] / probabilities[possible].sum() * counts.sum()
    assert possible.sum() == 1 or stats.chisquare(counts[possible], expected).pvalue > 1e-4
