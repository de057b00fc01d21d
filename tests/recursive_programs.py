"""Recursive functions that the tests of values and of derivatives both run."""

import jax.numpy as jnp
import numpy as np


def power(x, n):
    if n == 0:
        return 1
    half = power(x, n // 2)
    return half * half * x if n % 2 else half * half


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def quicksort(a, low, high):
    if low < high:
        pivot, i = a[high], low
        for j in range(low, high):
            if a[j] < pivot:
                a[i], a[j] = a[j], a[i]
                i += 1
        a[i], a[high] = a[high], a[i]
        quicksort(a, low, i - 1)
        quicksort(a, i + 1, high)


def by_masks(a):
    if len(a) < 2:
        return a.copy()
    rest = a[1:]
    return np.concatenate([by_masks(rest[rest < a[0]]), a[:1], by_masks(rest[rest >= a[0]])])


def settle(x, tolerance):
    if jnp.abs(x).max() < tolerance:
        return x.sum()
    return (x * x).sum() + jnp.sin(x[0]) * settle(jnp.tanh(x) / 2, tolerance)
