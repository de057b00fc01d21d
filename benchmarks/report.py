"""Turns the race's results into the table and the chart of docs/performance.md.

python benchmarks/race.py --json race.json
python benchmarks/race.py --with xla,catalyst --json catalyst.json   # in Catalyst's environment
python benchmarks/report.py race.json [catalyst.json] --chart docs/images/race.png
"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
from race import geomean, speedups
from workloads import WORKLOADS

PEERS = {"xla": "XLA", "numba": "Numba", "by_hand": "hand-written", "catalyst": "Catalyst"}
SUITES = ("loops", "arrays")


def ratio(rows, peer):
    return rows[peer]["time"] / rows["barejax"]["time"] if "time" in rows.get(peer, {}) else None


def cell(rows, peer):
    if (speedup := ratio(rows, peer)) is None:
        failure = rows.get(peer, {}).get("failed")
        return "" if failure is None else "wrong" if failure == "WRONG RESULT" else "fails"
    text = f"{speedup:,.0f}" if speedup >= 10 else f"{speedup:.2f}"
    return f"**{text}**" if speedup < 1 else text


def print_table(table):
    print("| workload | barejax, µs |", " | ".join(PEERS.values()), "| first call, s | XLA's |")
    print("|---|" + "--:|" * (len(PEERS) + 3))
    summaries = []
    for suite in SUITES:
        part = {name: rows for name, rows in table.items() if WORKLOADS[name].suite == suite}
        for name, rows in part.items():
            firsts = [f"{rows[runner]['first']:.2f}" for runner in ("barejax", "xla")]
            cells = [
                f"{rows['barejax']['time'] * 1e6:,.1f}",
                *(cell(rows, x) for x in PEERS),
                *firsts,
            ]
            print(f"| `{name}` |", " | ".join(cells), "|")
        means = [f"{geomean(x):.1f}" if (x := speedups(part, [peer])) else "" for peer in PEERS]
        print(f"| *{suite}, geometric mean* | |", " | ".join(means), "| | |")
        best = geomean(speedups(part, ["xla", "numba"]))
        summaries.append(f"{suite}: {best:.1f}x the faster of XLA and Numba")
    first = geomean(speedups(table, ["xla"], "first"))
    print("", *summaries, f"the first call takes {1 / first:.2f}x XLA's", sep="\n")


def draw_chart(table, path):
    figure, axes = plt.subplots(figsize=(7.5, 5.5), layout="constrained")
    for (peer, label), marker in zip(PEERS.items(), "osD^"):
        points = [(ratio(rows, peer), k) for k, rows in enumerate(table.values())]
        if points := [point for point in points if point[0]]:
            axes.scatter(*zip(*points), label=label, marker=marker, zorder=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(table)), table)
    axes.invert_yaxis()
    axes.set_xlabel("the peer's time over barejax's: right of the line, barejax is faster")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(PEERS), frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="an earlier file's runner wins")
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    table, *others = (json.loads(path.read_text()) for path in options.results)
    for other in others:
        table = {name: other.get(name, {}) | rows for name, rows in table.items()}
    print_table(table)
    if options.chart:
        draw_chart(table, options.chart)


if __name__ == "__main__":
    main()
