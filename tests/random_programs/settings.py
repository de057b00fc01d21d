"""The ways to compile and run a random program: for which machine, and with which options."""

import contextlib
import dataclasses
import math
import os
import platform
import re
from dataclasses import dataclass
from unittest import mock

import jax
import numpy as np
from export import bochs, machines

from barejax.backend import codegen, partition
from barejax.backend.host import describe, host_target
from barejax.capture.functions import sharing
from barejax.exporter import kinds
from barejax.jitted import specializer
from barejax.lowering import inlining
from barejax.pipeline import rows, selection
from barejax.pipeline.kernel import cost_model
from barejax.pipeline.tensor import tile_shapes
from barejax.pipeline.vectorize import blocking

# The features of each x86-64 machine that the JIT compiles for.
FEATURES = {
    "sse2": "+sse2",
    "avx2": "+sse4.1,+avx,+avx2,+fma",
    "avx512": "+sse4.1,+avx,+avx2,+fma,+avx512f,+avx512vl,+avx512bw,+avx512dq",
}
EXPORTED = ("wasm32", "cortex-m4", "riscv32", *machines.C_FLAGS)
# "wide" is our plan for AVX-512, in narrower instructions.
MACHINES = ("host", *FEATURES, "wide", *EXPORTED)
CAPTURES = ("ast", "bytecode")
# By name, the options. Under "default", the program's own text chooses the meaning.
MEANINGS = {
    "default": {},
    "jax32": {"semantics": "jax"},
    "jax64": {"semantics": "jax", "x64": True},
}
LLVM_OPTIMISER = "LLVM's optimiser"
_WORKSPACE_TOO_SMALL = 1
_UPSTREAM = ("canonicalize", "canonicalize-memrefs")


@dataclass(frozen=True)
class Setting:
    machine: str = "host"
    symbolic: bool = False
    capture: str = "ast"
    meaning: str = "default"
    small_tiles: bool = False  # Tiles, threads, panels and raised loops come to small arrays.
    small_functions: bool = False  # A few operations are enough for a function of their own.
    without: str = ""  # One of `removable()`.

    @property
    def is_exported(self):
        """AVX-512 code is exported to an emulator on a machine that cannot run it."""
        return self.machine in EXPORTED or (self.machine == "avx512" and not _has("avx512"))

    @property
    def most_items(self):
        """In an array, so that an emulator has the time and the memory."""
        if not self.is_exported:
            return math.inf
        return 1500 if self.machine in ("cortex-m4", "riscv32") else 20_000


def can_run(machine):
    if machine not in FEATURES:
        return True
    return _has(machine) or (machine == "avx512" and bochs.is_installed())


def removable():
    """The passes that a program can do without, in order. `vectorize` then makes scalar code."""
    names = {*selection.optimisations(), *_UPSTREAM, "vectorize"}
    in_order = [*selection.builtin_passes(), *selection.PARTS]
    return [*(name for name in in_order if name in names), LLVM_OPTIMISER]


def _has(machine):
    wanted = set(FEATURES[machine].split(","))
    return platform.machine() == "x86_64" and wanted <= set(host_target().features.split(","))


def _adjusted(target, setting):
    if setting.small_tiles:
        target = dataclasses.replace(target, l1_bytes=512, l2_bytes=8192)
    return dataclasses.replace(target, vector_bits=0) if setting.without == "vectorize" else target


@contextlib.contextmanager
def applied(setting, is_strict):
    """Has the compiler verify each pass, and work as `setting` says."""
    target = host_target()
    if setting.machine in FEATURES and _has(setting.machine):
        target = describe(target.triple, "x86-64", FEATURES[setting.machine])
    elif setting.machine == "wide":
        if _has("avx2"):  # Whose masked loads LLVM cannot split: see docs/testing.md.
            target = describe(target.triple, "x86-64", "+sse4.1")
        target = dataclasses.replace(target, vector_bits=512, registers=32, has_masks=True)
    disabled = setting.without if setting.without in selection.optimisations() else ""
    variables = {
        "BAREJAX_CACHE": "off",
        "BAREJAX_VERIFY": "1",
        selection.DISABLE_VARIABLE: disabled,
    }
    find, is_due = kinds.target_for, rows.BuiltinPass.is_due
    patches = [
        mock.patch.dict(os.environ, variables, BAREJAX_STRICT=str(int(is_strict))),
        mock.patch.object(specializer, "host_target", lambda: _adjusted(target, setting)),
        mock.patch.object(kinds, "target_for", lambda *a: _adjusted(find(*a), setting)),
    ]
    if setting.small_tiles:
        sizes = {"_TASK": 2000, "_WORTH_TILING": 4000, "_PARTIAL_STEPS": 4}
        patches += [mock.patch.multiple(tile_shapes, **sizes)]
        patches += [mock.patch.multiple(cost_model, LEAST_RAISED_WORK=0, FEWEST_RAISED_RESULTS=2)]
        low = {"TASK_WORK": 50, "WORTH_PEELING": 32, "PAIRED_ITERATIONS": 32}
        low |= {"SKIPPING_ITERATIONS": 4, "WORTH_SKIPPING": 2}
        patches += [mock.patch.multiple(cost_model, **low)]
        patches += [mock.patch.object(blocking, "_LONG_ROW", 64)]
    if setting.small_functions:
        least = {"_SMALLEST_FUNCTION": 1, "_WORTH_A_FUNCTION": 1, "_WORTH_A_SLOWER_LOOP": 1}
        patches += [mock.patch.multiple(inlining, **least, _STRETCH=4)]
        patches += [mock.patch.multiple(sharing, _WORTH_SHARING=0, _SMALLEST=0)]
        patches += [mock.patch.object(partition, "_WORTH_SPLITTING", 1)]
    if setting.without == LLVM_OPTIMISER:
        patches += [mock.patch.object(codegen.LlvmModule, "optimize", lambda module, *_: module)]
    elif setting.without in _UPSTREAM:

        def is_still_due(row, unit):
            return row.name != setting.without and is_due(row, unit)

        patches += [mock.patch.object(rows.BuiltinPass, "is_due", is_still_due)]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        yield


def options(program, setting):
    shapes = {"shapes": program.shapes} if setting.symbolic else {}
    wide = {"x64": True} if program.oracle == "xla" else {}
    if wide and not re.search(r"\b(jnp|lax|jax)\.|\.at\[", program.body):
        wide["semantics"] = "jax"  # Or it would rightly get NumPy's meaning.
    return {"capture": setting.capture, **shapes, **wide, **MEANINGS[setting.meaning]}


class Exported:
    """An exported function on its machine. A call is told the types of the results."""

    def __init__(self, function, program, setting, folder):
        self._function, self._folder, self._machine = function, folder, None
        self._setting, self._program = setting, program
        self._options = options(program, setting)

    def _build(self, arguments):
        name = self._setting.machine
        is_x86 = name == "avx512"
        machine = bochs.Bochs(self._folder) if is_x86 else machines.machine_for(name, self._folder)
        return machine.add("f", self._function, *arguments, **self._options).link()

    def _as_declared(self, values, use):
        """A number of Python's may have either width, and a result may have become a float."""
        header = (self._folder / "f.h").read_text()
        rows = re.findall(rf"^ \*   (\w+) +(?:{use}) +(bool|[iufc]\d+)", header, re.MULTILINE)
        names = [x for name, x in rows if not name.endswith(("_capacity", "_size", "_shape"))]
        dtypes = [bool if x == "bool" else f"{x[0]}{int(x[1:]) // 8}" for x in names]
        pairs = zip(jax.tree.leaves(values), dtypes)
        return [np.array(x, dtype) for x, dtype in pairs]

    def call(self, arguments, like):
        """The results, or the name of the exception; and the arguments afterwards."""
        self._machine = self._machine or self._build(arguments)
        given, like = self._as_declared(arguments, "in|in/out"), self._as_declared(like, "out")
        sizes = list(self._program.symbols(arguments).values())
        workspace = self._machine.invoke("f", "_workspace_size", list(map(np.int64, sizes)))
        while True:
            outcome = self._machine.call("f", sizes, given, like, workspace=workspace)
            if outcome.code != _WORKSPACE_TOO_SMALL:
                break
            workspace = 4 * workspace + 4096
        return outcome.message if outcome.code else outcome.results, outcome.inputs
