"""Exports a function as Verilog, and calls it under Icarus."""

from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
from export import machines, tools

import barejax


@dataclass
class Call:
    beats: np.ndarray
    error: int
    cycles: int | None  # From the first beat in to the last one out.

    def results(self, like):
        """The beats as the leaves of `like`."""
        leaves = [machines.plain(x) for x in jax.tree.leaves(like)]
        parts = np.split(self.beats, np.cumsum([x.size for x in leaves]))
        assert sum(x.size for x in leaves) == len(self.beats)
        found = []
        for part, leaf in zip(parts, leaves):
            whole = part.view({"f": np.float32, "i": np.int32}.get(leaf.dtype.kind, np.uint32))
            found.append(whole.astype(leaf.dtype).reshape(leaf.shape))
            assert np.array_equal(found[-1].ravel(), whole, equal_nan=True), "wrongly extended"
        return found


def beats_of(arguments):
    leaves = (machines.plain(x).ravel() for x in jax.tree.leaves(arguments))
    parts = [x.view(np.uint32) if x.dtype.kind == "f" else x.astype(np.uint32) for x in leaves]
    return np.concatenate([np.zeros(0, np.uint32), *parts])


class Module:
    def __init__(self, folder, fn, *examples, **options):
        self.folder = Path(folder)
        self.exported = barejax.export(
            fn, *examples, name="f", out=folder, kind="verilog", **options
        )

    def run(self, calls, stall=0):
        """`calls` has the arguments of each."""
        beats = beats_of(list(calls))
        (self.folder / "beats.hex").write_text("".join(f"{x:x}\n" for x in (*beats, 0)))
        given = {"BEATS": len(beats), "CALLS": len(calls), "STALL": stall}
        flags = ["-g2005", "-o", "sim", *(f"-Pbench.{key}={x}" for key, x in given.items())]
        bench = Path(__file__).with_name("bench.v")
        tools.run(tools.program("iverilog"), *flags, bench, "f.v", cwd=self.folder)
        text = tools.run(tools.program("vvp"), "-n", "sim", cwd=self.folder)
        assert "broken" not in text, text[text.index("broken") :][:200]
        rows = [line.split() for line in text.splitlines()]
        starts = [int(row[1]) for row in rows if row[0] == "in"][:: len(beats) // len(calls) or 1]
        found, words = [], []
        for _, cycle, word, is_last, error in (row for row in rows if row[0] == "out"):
            words.append(int(word, 16))
            if is_last == "1":
                cycles = int(cycle) - starts[len(found)] + 1 if starts else None
                found, words = [*found, Call(np.array(words, np.uint32), int(error), cycles)], []
        return found
