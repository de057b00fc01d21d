"""Checks random programs against their oracles: `PYTHONPATH=tests python -m random_programs`."""

import argparse
import itertools
import os
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from random_programs import settings, trials
from random_programs.checking import Unchecked
from random_programs.isolation import Child
from random_programs.shrinking import explain

# How many of each kind a round of the sweep has.
MIX = {"jax": 15, "updates": 10, "nests": 8, "python": 2, "stores": 2, "aliases": 2, "smooth": 1}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m random_programs", description=__doc__)
    add = parser.add_argument
    add("--kind", choices=trials.KINDS, nargs="+", help="the generators; by default a mix")
    add("--count", type=int, default=100, help="how many programs")
    add("--seed", type=int, default=random.randrange(10**9), help="the first; by default a new one")
    add("--jobs", type=int, default=os.cpu_count(), help="how many processes")
    add("--machine", choices=settings.MACHINES, help="by default the seed chooses, as for the next")
    add("--symbolic", action=argparse.BooleanOptionalAction)
    add("--small-tiles", action=argparse.BooleanOptionalAction)
    add("--small-functions", action=argparse.BooleanOptionalAction)
    add("--capture", choices=settings.CAPTURES)
    add("--meaning", choices=settings.MEANINGS)
    add("--reduce", action="store_true", help="shrink each failure, and name the pass to blame")
    add("--refusals", action="store_true", help="count a refusal as a failure")
    add("--show", action="store_true", help="print each program")
    options = parser.parse_args()
    if options.machine and not settings.can_run(options.machine):
        parser.error(f"this machine can neither run nor emulate {options.machine} code")
    return options


def sweep(options, jobs, tally):
    """Takes jobs until there are none left."""
    fields = ("machine", "symbolic", "small_tiles", "small_functions", "capture", "meaning")
    changes = {name: value for name in fields if (value := getattr(options, name)) is not None}
    with Child() as child:
        for kind, seed in jobs:
            program, setting = child.call(trials.trial, kind, seed, **changes)
            title = f"# --kind {kind} --seed {seed} --count 1: {setting}"
            if options.show:
                print(f"{title}\n{program.body}", flush=True)
            try:
                failure = child.check(program, setting)
            except Unchecked as error:
                print(f"{title}\nIt cannot be checked: {error!s:.300}", flush=True)
                tally.append((kind, setting, "unchecked", seed))
                continue
            tally.append((kind, setting, failure.kind if failure else "right", seed))
            if failure and (options.refusals or not failure.is_refusal):
                report = f"{program.body}\n{failure}"
                if options.reduce:
                    report = explain(program, setting, failure, child.check)
                print(f"{title}\n{report}\n", flush=True)
            if len(tally) % 500 == 0:
                print(f"{len(tally)} programs", file=sys.stderr, flush=True)


def summarise(tally):
    runs = Counter(
        (kind, x.machine, "symbolic" if x.symbolic else "static") for kind, x, *_ in tally
    )
    for kind, group in itertools.groupby(sorted(runs), lambda key: key[0]):
        print(f"{kind}:", ", ".join(f"{runs[key]} {key[1]} {key[2]}" for key in group))
    for outcome, count in Counter(row[2] for row in tally).most_common():
        seeds = [f"{kind} {seed}" for kind, _, other, seed in tally if other == outcome]
        print(f"{count:6} {outcome}", *[f"[{', '.join(seeds[:4])}]"] * (outcome != "right"))


def main():
    options, tally, start = parse_arguments(), [], time.monotonic()
    mix = options.kind or list(Counter(MIX).elements())
    seeds = range(options.seed, options.seed + options.count)
    jobs = iter([(mix[seed % len(mix)], seed) for seed in seeds])
    with ThreadPoolExecutor(options.jobs) as threads:
        for each in [threads.submit(sweep, options, jobs, tally) for _ in range(options.jobs)]:
            each.result()
    print(f"{len(tally)} programs from seed {options.seed}, in {time.monotonic() - start:.0f} s")
    summarise(tally)
    allowed = ("right", "unchecked", *["refused"] * (not options.refusals))
    return not all(outcome.startswith(allowed) for _, _, outcome, _ in tally)


if __name__ == "__main__":
    sys.exit(main())
