"""Writes docs/coverage.md from the rule tables: `python tools/coverage.py [--check]`.

The page is the same under every supported JAX. `unaccounted` finds what a new one has added.
"""

import collections
import sys
import textwrap
from pathlib import Path

from barejax.core.jax_internals import mlir
from barejax.decompositions.registry import DECOMPOSITIONS
from barejax.lowering.registry import RULES
from barejax.lowering.rules.calls import REMEDIES
from barejax.lowering.walker import ANY_OTHER

PAGE = Path(__file__).parent.parent / "docs" / "coverage.md"

# JAX's own rule for each of these is a JAX function, which `from_jax_rules.py` reads.
FROM_JAX_RULES = """
    acospi asinpi atan2pi atanpi broadcast_to cospi custom_linear_solve exp2m1 from_edtype
    linear_call log2p1 one_minus_square philox2x32 philox4x32 polynomial ragged_dot_general
    random_gamma random_gamma_grad random_poisson raw_bits remat_opt run_state scaled_dot
    scaled_matmul scaled_matmul_wrapper select_and_gather_add select_and_scatter_add sinpi
    symmetric_product tanpi threefry4x32 tie to_edtype with_memory_space_constraint
"""
# By the start of their names.
MISSING = {
    "Collectives that are asynchronous, ragged or unreduced.": """
        all_gather_ all_to_all_ pbroadcast pmax_ pmin_ ppermute_ precv preduced psend psum_ pxor
        ragged_all_to_all reduce_scatter_ reduced_vary unreduced vary_unreduced
    """,
    "Compiled code has no sharding to report.": "inspect_sharding",
    "These call cuDNN. `jax.nn.dot_product_attention` works without it.": "dot_product_attention",
    "A marker that JAX does not compile either.": "unreachable",
}

INTRODUCTION = """\
# Coverage of JAX

<!-- Written by tools/coverage.py. Edit that. -->

barejax compiles the primitives that JAX runs on one CPU, except those under [Missing](#missing).
What it cannot compile raises a `barejax.Error` that names your line.

| topic | what holds |
|---|---|
| dtypes | bool, integers of 8 to 64 bits, float16, bfloat16, float32, float64, complex64, complex128, PRNG keys, float0 and tokens. float16 and bfloat16 are computed in float32 and rounded after each operation. |
| integers | Division by zero, long shifts and casts from floats give what XLA gives. |
| `jax.random` | Keys and bits equal JAX's on the CPU, for every generator and both settings of `jax_threefry_partitionable`. Floats made from them agree to rounding. |
| indexing | Every mode. No index reads or writes out of range, even with `promise_in_bounds`. Repeated indices apply in order. |
| sorting | Always stable. `approx_max_k` and `approx_min_k` are exact. |
| complex functions | The sign of a zero picks the side of a branch cut, as in NumPy. |
| `jax.Ref` | One that the function creates costs nothing. One that it closes over is read and written through callbacks. |
| callbacks | `pure_callback`, `io_callback` and `debug.callback` run in program order on the calling thread, and their exceptions reach the caller. They cannot be exported. |
| `jax.debug.print` | A format of plain fields such as `{}` and `{x:.3f}` needs no Python, and so can be exported. |
| other libraries' primitives | One that is lowered with `mlir.lower_fun`, or as an identity, needs no rule. Give any other a rule with `barejax.register_lowering`. Equinox, Optax, Flax, Diffrax, Optimistix and BlackJAX are tested. |
"""  # noqa: E501

LIMITS = """\
- float8, float4, int4 and int2 arrays.
- A `jax.Ref` as an argument. Close over it, or assign to the items of a NumPy argument.
"""


def _names(names, suffix=""):
    return ", ".join(f"`{name}{suffix}`" for name in sorted(names))


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _by_module(table):
    families = collections.defaultdict(list)
    for name, fn in table.items():
        if name != ANY_OTHER and not name.startswith("barejax_"):
            families[fn.__module__.removeprefix("barejax.")].append(name)
    return [[f"`{module}`", _names(names)] for module, names in sorted(families.items())]


def page():
    missing = [[_names(starts.split(), "*"), reason] for reason, starts in MISSING.items()]
    missing += [[f"`{name}`", remedy] for name, remedy in REMEDIES.items()]
    from_jax_rules = set(FROM_JAX_RULES.split()) - RULES.keys() - DECOMPOSITIONS.keys()
    sections = [
        INTRODUCTION,
        "## Missing\n",
        LIMITS,
        _table(["primitives", "why, and what to do"], missing),
        "## Lowered by a rule\n",
        _table(["module", "primitives"], _by_module(RULES)),
        "## Written with other primitives\n",
        _table(["module", "primitives"], _by_module(DECOMPOSITIONS)),
        "## Read from JAX's own rule\n",
        textwrap.fill(_names(from_jax_rules), 100) + "\n",
    ]
    return "\n".join(sections)


def unaccounted():
    """The primitives of the installed JAX that the page does not mention."""
    primitives = [*mlir._lowerings, *mlir._platform_specific_lowerings["cpu"]]
    known = {*RULES, *DECOMPOSITIONS, *REMEDIES, *FROM_JAX_RULES.split()}
    starts = tuple(" ".join(MISSING.values()).split())
    return sorted({p.name for p in primitives if not p.name.startswith(starts)} - known)


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page())
    elif PAGE.read_text() != page():
        raise SystemExit("docs/coverage.md is out of date: run `python tools/coverage.py`")
    if names := unaccounted():
        raise SystemExit(f"neither lowered nor listed as missing: {', '.join(names)}")
