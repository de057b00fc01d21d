"""Times code that was written for Numba, element by element, against Numba.

python benchmarks/scalar_loops.py [name ...]
"""

import math
import sys

import numpy as np
from timing import seconds

import barejax

rng = np.random.default_rng(0)


def distances(x):
    out = np.empty((len(x), len(x)))
    for i in range(len(x)):
        for j in range(len(x)):
            total = 0.0
            for k in range(x.shape[1]):
                total += (x[i, k] - x[j, k]) ** 2
            out[i, j] = math.sqrt(total)
    return out


def fir_filter(x, taps):
    out = np.zeros(len(x) - len(taps))
    for i in range(len(out)):
        for k in range(len(taps)):
            out[i] += taps[k] * x[i + k]
    return out


def density(samples, grid):
    out = np.zeros(len(grid))
    for i in range(len(grid)):
        for j in range(len(samples)):
            out[i] += math.exp(-0.5 * (grid[i] - samples[j]) ** 2)
    return out


def forces(x):
    out = np.zeros((len(x), 2))
    for i in range(len(x)):
        for j in range(len(x)):
            if i != j:
                dx, dy = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1]
                scale = 1 / math.sqrt(dx * dx + dy * dy) ** 3
                out[i, 0] += dx * scale
                out[i, 1] += dy * scale
    return out


def viterbi(transitions, emissions):
    score = emissions.copy()
    for t in range(1, len(score)):
        for j in range(len(transitions)):
            best = -1e30
            for k in range(len(transitions)):
                best = max(best, score[t - 1, k] + transitions[k, j])
            score[t, j] += best
    return score[-1].max()


def kepler(anomalies, eccentricity):
    out = np.empty(len(anomalies))
    for i in range(len(anomalies)):
        x, step = anomalies[i], 1.0
        while abs(step) > 1e-12:
            step = x - eccentricity * math.sin(x) - anomalies[i]
            step /= 1 - eccentricity * math.cos(x)
            x -= step
        out[i] = x
    return out


def julia_set(height, width, limit):
    image = np.zeros((height, width), np.int64)
    for i in range(height):
        for j in range(width):
            x, y, n = 3.0 * j / width - 1.5, 2.0 * i / height - 1.0, 0
            while n < limit and x * x + y * y < 4:
                x, y, n = x * x - y * y - 0.4, 2 * x * y + 0.5, n + 1
            image[i, j] = n
    return image


def collatz(starts):
    out = np.zeros(len(starts), np.int64)
    for i in range(len(starts)):
        n = starts[i]
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            out[i] += 1
    return out


def common_subsequence(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i] == b[j]:
                table[i + 1, j + 1] = table[i, j] + 1
            else:
                table[i + 1, j + 1] = max(table[i, j + 1], table[i + 1, j])
    return table[-1, -1]


def histogram(x):
    counts = np.zeros(100, np.int64)
    for value in x:
        counts[int(value * 100)] += 1
    return counts


def binary_search(table, keys):
    out = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < keys[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low
    return out


def sieve(n):
    is_prime, count = np.ones(n, np.bool_), 0
    for i in range(2, n):
        if is_prime[i]:
            count += 1
            for j in range(i * i, n, i):
                is_prime[j] = False
    return count


CASES = {
    distances: (rng.random((400, 20)),),
    fir_filter: (rng.random(50_000), rng.random(48)),
    density: (rng.random(1000), rng.random(500)),
    forces: (rng.random((600, 2)),),
    viterbi: (rng.random((48, 48)), rng.random((500, 48))),
    kepler: (6 * rng.random(20_000), 0.6),
    julia_set: (200, 300, 100),
    collatz: (np.arange(1, 10_000),),
    common_subsequence: (rng.integers(0, 4, 700), rng.integers(0, 4, 700)),
    histogram: (rng.random(500_000),),
    binary_search: (np.sort(rng.random(10_000)), rng.random(20_000)),
    sieve: (500_000,),
}


def main() -> None:
    # Only the race needs Numba. tools/replay.py uses the programs without it.
    import numba
    from race import agrees

    print(f"{'':20}{'barejax us':>12}{'one thread':>12}{'Numba us':>12}{'speed-up':>10}")
    for fn, args in CASES.items():
        if sys.argv[1:] and fn.__name__ not in sys.argv[1:]:
            continue
        runners = [barejax.jit(fn), barejax.jit(fn, threads=1), numba.njit(fn)]
        calls = [lambda run=run, args=args: run(*args) for run in runners]
        assert all(agrees(call(), calls[-1](), 1e-9) for call in calls), fn.__name__
        rounds = [[seconds(call, 5) for call in calls] for _ in range(7)]
        ours, alone, theirs = np.min(rounds, axis=0) * 1e6
        print(f"{fn.__name__:20}{ours:12.0f}{alone:12.0f}{theirs:12.0f}{theirs / ours:10.2f}")


if __name__ == "__main__":
    main()
