"""A parameter sweep of a compiled function on a Dask cluster.

    pip install "dask[distributed]"
    python examples/dask_sweep.py

The function travels as Python, and each worker compiles it once, for its own processor.
"""

import numpy as np
from distributed import Client, LocalCluster

import barejax


# The cluster already keeps every core busy, so each call stays on one thread.
@barejax.jit(x64=True, threads=1)
def time_to_settle(damping, step=1e-3):
    """How long a damped spring takes to lose 99.99% of its energy."""
    position, velocity, time = 1.0, 0.0, 0.0
    while position**2 + velocity**2 > 1e-4:
        velocity -= step * (position + damping * velocity)
        position += step * velocity
        time += step
    return time


def main() -> None:
    dampings = np.linspace(0.1, 4.0, 40)
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        times = np.array(client.gather(client.map(time_to_settle, dampings)))
    best = times.argmin()
    print(f"a damping of {dampings[best]:.1f} settles soonest, in {times[best]:.2f} s")
    assert np.isclose(times[best], time_to_settle.__wrapped__(dampings[best]))
    print("that agrees with plain Python")


if __name__ == "__main__":
    main()
