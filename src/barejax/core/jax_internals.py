"""Every private JAX import, and every difference between the supported JAX versions."""

import functools
import gc
import itertools
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeAlias

import jax
import numpy as np
from jax._src import (
    ad_checkpoint,
    ad_util,
    api_util,
    array,
    callback,
    checkify,
    config,
    core,
    custom_derivatives,
    debugging,
    dispatch,
    dtypes,
    effects,
    linear_util,
    literals,
    pjit,
    source_info_util,
    traceback_util,
    xla_bridge,
)
from jax._src.export import shape_poly
from jax._src.interpreters import ad, batching, mlir, partial_eval, pxla
from jax._src.lax import ann, convolution, fft, lax, linalg, slicing, special, windowed_reductions
from jax._src.lax.control_flow import conditionals, loops, solves
from jax._src.lib import pytree, weakref_lru_cache, xla_client
from jax._src.random import core as random_core
from jax._src.random import prng, rbg, threefry2x32
from jax._src.sharding_impls import make_single_device_sharding
from jax._src.state import discharge
from jax._src.state import primitives as state_primitives
from jax._src.state import types as state_types
from jax.typing import ArrayLike, DTypeLike

from barejax.core.errors import CompileError, Location
from barejax.core.user_code import innermost_user_frame

__all__ = [
    "ad",
    "ad_checkpoint",
    "ad_util",
    "ann",
    "api_util",
    "array",
    "batching",
    "callback",
    "checkify",
    "conditionals",
    "config",
    "convolution",
    "core",
    "custom_derivatives",
    "debugging",
    "discharge",
    "dispatch",
    "dtypes",
    "effects",
    "fft",
    "lax",
    "linalg",
    "linear_util",
    "literals",
    "loops",
    "make_single_device_sharding",
    "mlir",
    "partial_eval",
    "pjit",
    "prng",
    "pxla",
    "random_core",
    "rbg",
    "shape_poly",
    "slicing",
    "solves",
    "source_info_util",
    "special",
    "state_primitives",
    "state_types",
    "threefry2x32",
    "traceback_util",
    "windowed_reductions",
    "xla_bridge",
    "xla_client",
]

Atom: TypeAlias = core.Var | core.Literal  # An operand of an equation.
Aval: TypeAlias = core.ShapedArray  # The type of an array: its shape, dtype and weakness.
AxisData: TypeAlias = batching.AxisData  # The axis that a `vmap` maps over.
Dimension: TypeAlias = shape_poly._DimExpr  # A symbolic size.
Dim: TypeAlias = int | Dimension
Effect: TypeAlias = effects.Effect
Equation: TypeAlias = core.JaxprEqn
Jaxpr: TypeAlias = core.Jaxpr
Primitive: TypeAlias = core.Primitive
PyTreeDef: TypeAlias = pytree.PyTreeDef  # Unlike JAX's name for it, mypy takes this as a type.
Trace: TypeAlias = core.Trace
Tracer: TypeAlias = core.Tracer
Var: TypeAlias = core.Var
NoDCEEffect = lax.NoDCEEffect  # Of a marker that `checkify` leaves in each `while`.

_MOST_DECIDED_OPERATIONS = 3

# From JAX 0.11 a `Jaxpr` holds its constants, and `ClosedJaxpr` is another name for it, or gone.
_JAXPR_HOLDS_CONSTS = hasattr(core.Jaxpr, "consts")
if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr as ClosedJaxpr  # In every version, but slow to import.
else:
    ClosedJaxpr = core.Jaxpr if _JAXPR_HOLDS_CONSTS else core.ClosedJaxpr


def aval_of(value: Atom | Tracer) -> Aval:
    """The type of a variable or tracer that is known to hold an array.

    JAX declares `.aval` as any abstract value, since tokens and `Ref`s have no shape of their own.
    """
    aval: Any = value.aval
    return aval


def trace_of(value: object) -> Trace | None:
    """The trace that `value` belongs to, or None if it is not a tracer."""
    return value._trace if isinstance(value, Tracer) else None


def current_trace() -> Trace:
    trace: Any = core.trace_ctx.trace  # Declared optional, for JAX's own start-up.
    return trace


def trace_inputs(trace: Trace) -> Sequence[Var]:
    """The inputs of `trace` so far, if it is one that builds a jaxpr."""
    frame = getattr(trace, "frame", None)
    return frame.invars if frame else ()


def convert_element_type(value: ArrayLike | Dimension, dtype: DTypeLike, weak: bool) -> jax.Array:
    """As `lax.convert_element_type`, but the result may be weakly typed."""
    convert: Callable[..., jax.Array] = lax._convert_element_type
    return convert(value, dtype, weak_type=weak)


def x64_enabled() -> bool:
    return config.enable_x64.value


def as_operand(array: np.ndarray, copy: bool | None = None) -> np.ndarray:
    """`array` as JAX holds it: of the width now in force, which it then keeps under any other."""
    if isinstance(array, literals.TypedNdArray):
        return literals.TypedNdArray(np.asarray(array, copy=copy), array.aval)
    dtype = dtypes.canonicalize_dtype(array.dtype)
    return literals.TypedNdArray(np.asarray(array, dtype, copy=copy))


@functools.cache
def _remembering(x64: bool) -> Callable[[np.ndarray], np.ndarray]:
    return weakref_lru_cache.weak_key_weak_value_cache(as_operand)


def remembered_operand(array: np.ndarray) -> np.ndarray:
    """JAX's own conversion of `array`, but with one memory for each width."""
    if isinstance(array, literals.TypedNdArray):
        return array
    return _remembering(x64_enabled())(array)


def convert_arrays_with(convert: Callable[[np.ndarray], np.ndarray]) -> None:
    """Has JAX call `convert` on each NumPy array that becomes an operand or a result."""
    # Some of JAX's functions wrap an array themselves, in a view of the second type.
    for kind in (np.ndarray, literals.TypedNdArray):
        dtypes.register_canonicalize_value_handler(kind, convert)


def threefry_is_partitionable() -> bool:
    return config.threefry_partitionable.value


def is_jax_dtype(dtype: np.dtype) -> bool:
    """Whether JAX has arrays of `dtype`."""
    return dtype in dtypes._jax_dtype_set


def key_impl(dtype: prng.KeyTy) -> prng.PRNGImpl:
    """The random generator that a key's dtype stands for."""
    return dtype._impl


def key_data(key: prng.PRNGKeyArray) -> jax.Array:
    """As `jax.random.key_data`, but binds no primitive, and so works under any trace."""
    return key._base_array


def is_ordered_reduction(order: object) -> bool:
    """Whether a `reduction_order` parameter, which only newer JAX has, fixes the order of terms."""
    return order is not None and vars(lax)["_is_ordered"](order)


def algorithm_dtypes(precision: object, *given: np.dtype) -> Sequence[np.dtype]:
    """The types of a product's operands and sums, which a `precision` may set apart from those
    that the operands and the result have."""
    if not isinstance(precision, lax.DotAlgorithm | lax.DotAlgorithmPreset):
        return given
    return [np.dtype(each) for each in lax.get_algorithm_compute_types(precision, *given)]


def custom_linear_solve(*operands: jax.Array, **params: object) -> list[jax.Array]:
    """Evaluates a `custom_linear_solve` equation, by running the user's solver."""
    return solves._custom_linear_solve_impl(*operands, **params)


def close(jaxpr: Jaxpr | ClosedJaxpr, consts: Sequence[object] = ()) -> ClosedJaxpr:
    """`jaxpr` with its constants attached; one that is closed already comes back unchanged."""
    if not consts and isinstance(jaxpr, ClosedJaxpr):
        return jaxpr
    attach: Callable[..., ClosedJaxpr] = ClosedJaxpr  # Its signature differs between versions.
    return attach(jaxpr, list(consts))


def scan_arity(params: dict[str, Any]) -> tuple[int, int]:
    """How many constants and carried values a `scan` equation has."""
    if "num_consts" in params:
        return params["num_consts"], params["num_carry"]
    consts, carries, _ = params["ft_in"].unpack()
    return len(consts), len(carries)


WIDE_DTYPES = frozenset(map(jax.numpy.dtype, ("int64", "uint64", "float64", "complex128")))


def trace_flat(fn: Callable[..., object], avals: Sequence[Aval]) -> ClosedJaxpr:
    """The jaxpr of a function of arrays, its results flattened. No argument is narrowed."""
    is_wide = x64_enabled()

    def as_set(*arguments: object) -> object:
        with jax.enable_x64(is_wide):
            return fn(*arguments)

    examples = [jax.ShapeDtypeStruct(a.shape, a.dtype, weak_type=a.weak_type) for a in avals]
    if is_wide or WIDE_DTYPES.isdisjoint(x.dtype for x in examples):
        return jax.make_jaxpr(fn)(*examples)
    with jax.enable_x64():
        return jax.make_jaxpr(as_set)(*examples)


def call_equation(closed: ClosedJaxpr, operands: Sequence[Atom], like: Equation) -> Equation:
    """One that runs `closed`, at the line of `like`."""
    (call,) = trace_flat(jax.jit(core.jaxpr_as_fun(closed)), closed.in_avals).eqns
    return call.replace(invars=list(operands), source_info=like.source_info)


def equation_location(equation: Equation | None) -> Location | None:
    """The user's line that made `equation`."""
    traceback = equation.source_info.traceback if equation else None
    found = innermost_user_frame(zip(*traceback.raw_frames())) if traceback else None
    if found is None:
        return None
    frame = source_info_util.raw_frame_to_frame(*found)
    return Location(frame.file_name, frame.start_line, frame.start_column + 1)


@functools.lru_cache(maxsize=1)
def _all_settings(in_trace_context: int) -> list[Any]:
    """JAX keeps no list of them in Python. One that a user makes adds to the trace context."""
    of_trace = core.trace_state, core.trace_state_strong_ref
    found = [x for x in gc.get_objects() if issubclass(type(x), config.config_ext.Config)]
    return [x for x in {*found, *config.config_states.values()} if x not in of_trace]


def local_settings() -> list[tuple[config.State[object], object]]:
    """Each of JAX's settings with its value on this thread, for another thread's `set_local`."""
    return [(x, x.get_local()) for x in _all_settings(len(config.trace_context()))]


def on_checkify(primitive: Primitive, rule: Callable[..., tuple[Any, object]]) -> None:
    """Has `checkify` call `rule(check, enabled, *operands, **params)` for `primitive`.

    It gives the errors of the kinds `enabled`, and the results. So does `check(jaxpr, kinds, *xs)`.
    """
    leading = int(hasattr(checkify, "CheckifyContext"))
    interpret, merge = vars(checkify)["checkify_jaxpr"], checkify.error_checks[checkify.check_p]

    def apply(*arguments: Any, **params: object) -> tuple[object, object]:
        context, (before, enabled, *operands) = arguments[:leading], arguments[leading:]

        def check(jaxpr: ClosedJaxpr, kinds: object, *values: object) -> object:
            error, results = interpret(*context, jaxpr, kinds, checkify.init_error, *values)
            return error, list(results)

        found, results = rule(check, enabled, *operands, **params)
        leaves, tree = jax.tree.flatten(found)
        return merge(*context, before, enabled, *leaves, err_tree=tree, debug=False)[0], results

    checkify.error_checks[primitive] = apply


def errors_where(condition: jax.Array, errors: Any) -> Any:
    """The errors that `checkify` has found, or none unless `condition` holds."""
    return errors._replace(_pred={kind: condition & x for kind, x in errors._pred.items()})


def allow_everywhere(effect_type: type) -> None:
    """Lets an effect of ours stand in loops, branches, checkpoints and custom derivatives."""
    for allowed in (
        effects.control_flow_allowed_effects,
        effects.custom_derivatives_allowed_effects,
        effects.lowerable_effects,
        effects.partial_eval_kept_effects,
        effects.remat_allowed_effects,
    ):
        allowed.add_type(effect_type)


def evaluate_dim(
    dim: Dim, variable: Callable[[str], Any], operation: Callable[[str, Any, Any], Any]
) -> Any:
    """Computes a symbolic size from values that support `+` and `*`.

    `operation` takes "floordiv", "mod", "max" or "min", and two operands.
    """
    if not isinstance(dim, Dimension):
        return int(dim)
    total = 0
    for term, coefficient in dim._sorted_terms:
        product = int(coefficient)
        for factor, power in term._factors:
            if factor.var is not None:
                value = variable(factor.var)
            else:
                operands = [evaluate_dim(part, variable, operation) for part in factor.operands]
                value = operation(str(factor.operation), *operands)
            for _ in range(power):
                product = value * product
        total = product + total
    return total


def positive_part(dim: Dim) -> Dim:
    """`max(dim, 0)`. JAX is not asked to settle that for a size with many divisions, minima and
    maxima, as it takes a time that is exponential in their number."""
    operations = itertools.count()
    evaluate_dim(dim, lambda _: 1, lambda *_: next(operations))
    if not isinstance(dim, Dimension) or next(operations) <= _MOST_DECIDED_OPERATIONS:
        return core.max_dim(dim, 0)
    return Dimension._from_operation("max", dim, 0, scope=dim.scope)


def dim_variables(dim: Dim) -> set[str]:
    return set(dim._get_vars()) if isinstance(dim, Dimension) else set()


def split_linear(dim: Dim, name: str) -> tuple[int, Dim] | None:
    """`(a, rest)` where `dim` is `a * name + rest`, and `rest` does not depend on `name`."""
    if not isinstance(dim, Dimension):
        return None
    for term, slope in dim._sorted_terms:
        if term.to_var() == name:
            rest = dim - slope * Dimension._from_var(name, dim.scope)
            return None if name in dim_variables(rest) else (int(slope), rest)
    return None


def linear_dim(dim: Dim) -> tuple[str, int, int] | None:
    """`(name, a, b)` where `dim` is `a * name + b`."""
    names = sorted(dim_variables(dim))
    split = split_linear(dim, names[0]) if len(names) == 1 else None
    return (names[0], split[0], int(split[1])) if split else None


def inputs_needed(closed: ClosedJaxpr, used: Sequence[bool]) -> list[bool]:
    """Which inputs the effects and the `used` results depend on."""
    opened = partial_eval.convert_constvars_jaxpr(closed.jaxpr)
    return partial_eval.dce_jaxpr(opened, list(used))[1][len(closed.consts) :]


def without_dead_code(closed: ClosedJaxpr, used: Sequence[bool] | None = None) -> ClosedJaxpr:
    """Drops unused equations and loop outputs at every depth, and the results that are not
    `used`. Every input stays."""
    used = [True] * len(closed.out_avals) if used is None else list(used)
    opened = partial_eval.convert_constvars_jaxpr(closed.jaxpr)
    pruned, _ = partial_eval.dce_jaxpr(opened, used, instantiate=True)
    if not closed.consts:
        return close(pruned)
    if not _JAXPR_HOLDS_CONSTS:
        pruned = partial_eval.convert_invars_to_constvars(pruned, len(closed.consts))
    return close(pruned, closed.consts)


def cpu_lowerings(primitive: Primitive) -> list[Callable[..., object]]:
    """JAX's lowering rules for `primitive`: that for the CPU, and that for any platform."""
    tables = mlir._platform_specific_lowerings["cpu"], mlir._lowerings
    return [table[primitive].rule for table in tables if primitive in table]


def of_plain_arrays(closed: ClosedJaxpr) -> ClosedJaxpr:
    """`closed` without JAX's high-level primitives, and without the `Ref`s that it creates."""
    if closed.jaxpr.is_high:
        try:
            closed = partial_eval.lower_jaxpr2(closed)
        except (TypeError, core.InconclusiveDimensionOperation) as error:
            raise CompileError(
                f"JAX cannot expand one of its functions for these sizes: {error}",
                remedy="`searchsorted` inside `digitize` or `choice` needs a fixed size. "
                "Call `jnp.searchsorted` yourself, or give that axis a fixed size.",
            ) from error
    if any(isinstance(effect, core.InternalMutableArrayEffect) for effect in closed.effects):
        return discharge.discharge_state(closed)
    return closed


def discharge_outer_refs(closed: ClosedJaxpr) -> tuple[ClosedJaxpr, Sequence[core.Ref]]:
    """A jaxpr that takes and returns the values of the `Ref`s closed over, and those `Ref`s."""
    discharged, _, mutation = pxla._discharge_refs(closed)
    return discharged, mutation.in_mut


def ref_contents(ref: core.Ref) -> array.ArrayImpl:
    """The array behind a `Ref`, whose buffer JAX replaces when the `Ref` is assigned to."""
    return ref._refs._buf


def replace_buffer(contents: Any, value: ArrayLike) -> None:
    """Assigns to the `Ref` whose `ref_contents` these are."""
    contents._replace_with(jax.device_put(value, contents.sharding))


def erf_inv_formula(x: jax.Array) -> jax.Array:
    """What this JAX computes for `erf_inv` of f32 or f64, in simpler primitives."""
    if hasattr(special, "erf_inv_impl"):
        return special.erf_inv_impl(x)
    from jax._src.pallas.utils import erf_inv_lowering_helper

    return erf_inv_lowering_helper(x)


# Older JAX gives NaN there.
DIGAMMA_OF_ZERO_IS_INFINITE = hasattr(special, "digamma_impl")


class OpenJaxpr:
    """A jaxpr with the values that it closes over. Calling it binds its equations again."""

    def __init__(self, jaxpr: Jaxpr, consts: Sequence[object], inputs: int) -> None:
        self.jaxpr, self.consts, self.equations = jaxpr, consts, jaxpr.eqns
        # Newer JAX counts the constants among the inputs.
        variables = list(dict.fromkeys([*jaxpr.constvars, *jaxpr.invars]))
        self.const_variables = variables[: len(variables) - inputs]
        self.input_variables = variables[len(variables) - inputs :]

    def __call__(self, *arguments: object) -> list[jax.Array]:
        return core.eval_jaxpr(self.jaxpr, self.consts, *arguments)


class OpenTrace:
    """A jaxpr under construction, which code may enter any number of times."""

    def __init__(self) -> None:
        self._debug_info = linear_util.DebugInfo("barejax", "a branch or loop", None, None)
        self.trace = partial_eval.DynamicJaxprTrace(self._debug_info, core.trace_ctx.trace)
        self._inputs = 0

    def entered(self) -> AbstractContextManager[object]:
        return core.set_current_trace(self.trace)

    def argument(self, aval: core.AbstractValue) -> Tracer:
        self._inputs += 1
        return self.trace.new_arg(aval, source_info_util.current())

    def finish(self, results: Sequence[object]) -> OpenJaxpr:
        source = source_info_util.current()
        tracers = [self.trace.to_jaxpr_tracer(result, source) for result in results]
        jaxpr, consts = self.trace.to_jaxpr(tracers, self._debug_info, source)
        return OpenJaxpr(jaxpr, consts, self._inputs)


def keep_equations_in(kind: type[list[object]]) -> bool:
    """Makes the current trace, if it builds a jaxpr, record into a list of this type. Returns
    whether that is a change."""
    frame = getattr(core.trace_ctx.trace, "frame", None)
    if not frame or isinstance(frame.tracing_eqns, kind):
        return False
    frame.tracing_eqns = kind(frame.tracing_eqns)
    return True


def is_building_jaxpr() -> bool:
    return isinstance(current_trace(), partial_eval.DynamicJaxprTrace)


def traced_equations() -> Sequence[Any]:
    """What the current trace has recorded so far, if it is one that builds a jaxpr."""
    frame = getattr(core.trace_ctx.trace, "frame", None)
    return frame.tracing_eqns if frame else ()


def result_shapes(held: Any) -> tuple[object, ...]:
    """Of one of `traced_equations`, as it is recorded."""
    equation: Any = held() if isinstance(held, weakref.ref) else held
    return tuple(getattr(result.aval, "shape", None) for result in equation.outvars)


def equations_since(start: int) -> list[Equation]:
    """The live ones of `traced_equations` from `start` on. Some traces hold theirs weakly."""
    held = traced_equations()[start:]
    found = (each() if isinstance(each, weakref.ref) else each for each in held)
    return [each for each in found if each is not None]


def below_transformations() -> AbstractContextManager[object]:
    """A context in which the trace that records what `vmap` and its kin make is the current one."""
    trace: Any = current_trace()
    while not hasattr(trace, "frame") and getattr(trace, "parent_trace", None) is not None:
        trace = trace.parent_trace
    return core.set_current_trace(trace)


def formula_of(value: object, depth: int) -> Hashable:
    """The same for values that the last `depth` operations have made alike from the same ones."""
    atom, maker = getattr(value, "val", None), getattr(value, "parent", None)
    if not isinstance(value, partial_eval.DynamicJaxprTracer):
        return id(value)
    if isinstance(atom, core.Literal) and not value.shape:
        return atom.aval, np.asarray(atom.val).tobytes()
    if not depth or maker is None or maker.effects or len(maker.outvars) > 1:
        return id(value)
    if not all(isinstance(param, Hashable) for param in maker.params.values()):
        return id(value)
    params = _with_sizes_as_text(tuple(maker.params.items()))
    return maker.primitive, params, *(formula_of(x, depth - 1) for x in maker.in_tracers)


def _with_sizes_as_text(param: Hashable) -> Hashable:
    """To hash or compare a symbolic size would count as a doubtful use of it."""
    if isinstance(param, tuple):
        return tuple(map(_with_sizes_as_text, param))
    return str(param) if core.is_symbolic_dim(param) else param
