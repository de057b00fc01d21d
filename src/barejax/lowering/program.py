"""Builds the module for a captured function."""

from dataclasses import dataclass

import numpy as np

from barejax.autodiff import expand_opaque_calls, in_precision_of
from barejax.autodiff.conditional_stores import with_conditional_stores
from barejax.core import jax_internals, limits, settings
from barejax.core.capacity import CAPACITIES
from barejax.core.captured import Captured
from barejax.core.errors import CompileError, Error
from barejax.core.jax_internals import core, source_info_util
from barejax.core.options import Options
from barejax.core.sites import HostCall
from barejax.core.tracebacks import users_line
from barejax.emit import conventions, ops, types
from barejax.lowering.constants import Constants
from barejax.lowering.inlining import CostModel, has_layers
from barejax.lowering.predication import predicated
from barejax.lowering.references import with_outer_refs_on_host
from barejax.lowering.registry import OUR_ADDED_RULES, USER_RULES
from barejax.lowering.rules.sizes import emit_checks
from barejax.lowering.walker import ProgramState, Walker, check_supported, mlir_location, stored
from barejax.mlir import ir


@dataclass(frozen=True)
class LoweredModule:
    """The MLIR of a function, with what its caller must supply."""

    module: ir.Module
    host_calls: tuple[HostCall, ...]
    constants: tuple[np.ndarray, ...]  # Extra inputs, after the function's own.


def lower(captured: Captured, options: Options, keeps_calls: bool) -> LoweredModule:
    """Lowers into a new module of the current MLIR context. Unless it `keeps_calls`, it inlines."""
    try:
        with mlir_location(captured.location), in_precision_of(captured.jaxpr), settings.own_code():
            return _lower(captured, options, keeps_calls)
    except Error as error:
        error.location = error.location or captured.location
        raise
    except (AssertionError, TypeError, ValueError, core.InconclusiveDimensionOperation) as error:
        sizes = (size for aval in captured.jaxpr.in_avals for size in getattr(aval, "shape", ()))
        # JAX gives the stack of the operation that it was transforming as the cause.
        stack = error.__cause__
        is_from_rule = isinstance(stack, source_info_util.JaxStackTraceBeforeTransformation)
        if stack is None or not is_from_rule or not any(map(jax_internals.dim_variables, sizes)):
            raise
        raise CompileError(
            "JAX cannot differentiate this for symbolic sizes: " + str(error).partition("\n")[0],
            users_line(stack) or captured.location,
            "Give that axis a fixed size in `shapes`.",
        ) from error


def _lower(captured: Captured, options: Options, keeps_calls: bool) -> LoweredModule:
    jaxpr = jax_internals.of_plain_arrays(with_outer_refs_on_host(captured.jaxpr))
    jaxpr = with_conditional_stores(predicated(expand_opaque_calls(jaxpr)), is_final=True)
    jaxpr = jax_internals.without_dead_code(jaxpr)
    costs = CostModel(keeps_calls, options.target.small_code and has_layers(jaxpr))
    of_users = USER_RULES.keys() - OUR_ADDED_RULES
    if of_users and any(x.primitive in of_users for x in limits.distinct_equations(jaxpr.jaxpr)):
        costs.is_enabled = False  # A rule may bring passes, which expect all to be in @main.
    if not costs.is_enabled:
        limits.check_operations(limits.count_operations(jaxpr.jaxpr.eqns), captured.location)
    inputs = [stored(aval) for aval in jaxpr.in_avals]
    for aval in (*inputs, *map(stored, jaxpr.out_avals)):
        check_supported(aval)
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        main = ops.function(conventions.MAIN, [], [], private=False)
    with ops.block(main.regions[0], [types.of_aval(aval) for aval in inputs]) as arguments:
        entry = main.regions[0].blocks[0]
        capacity = CAPACITIES[options.target.pointer_bits]
        program = ProgramState(module, capacity, costs, options.is_exported)
        walker = Walker(program, Constants(entry, options.embed_limit), captured.location)
        start = walker.new_place()
        arguments = walker.symbols.bind_arguments(arguments, inputs, start)
        for aval in inputs:
            walker.demands.of_argument(aval.shape, start)
        walker.updated = {k: arguments[k] for k in captured.updated_inputs}
        results = walker.walk(jaxpr, arguments)
        ops.create("func.return", results)
        emit_checks(walker)
    conventions.set_signature(main, results)
    conventions.mark_updates(main, captured.updated_inputs)
    return LoweredModule(module, tuple(program.host_calls), tuple(walker.constants.extra_inputs))
