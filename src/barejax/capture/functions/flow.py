"""The control-flow graph of a recursive function, and what is live where its blocks start.

Only the branches and loops that hold a recursive call are taken apart. Any other stays one
operation, so it is compiled as it would be anywhere else.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
from jax import lax

from barejax.autodiff.graph import Constant, Op, Value
from barejax.autodiff.reading import all_equations, at, rebind
from barejax.capture.arrays import windows
from barejax.capture.state import symbols
from barejax.core import jax_internals, sizes, stores, versions
from barejax.core.effects import run_time_effect
from barejax.core.jax_internals import (
    Atom,
    Aval,
    ClosedJaxpr,
    Dimension,
    Equation,
    Jaxpr,
    OpenJaxpr,
    aval_of,
    core,
)

# A call of the recursive `function`, which gives values of the types that it takes.
recurse_p = core.Primitive("barejax_recurse")
recurse_p.multiple_results = True
recurse_p.def_effectful_abstract_eval(lambda *avals, function: (avals, {run_time_effect}))

# These only rearrange items, so an array that they make of unchanging ones need not be saved.
_REARRANGING = frozenset(
    (
        *("slice", "dynamic_slice", "squeeze", "reshape", "transpose", "rev", "copy", "iota"),
        *("broadcast_in_dim", "convert_element_type", sizes.retype_p.name),
    )
)


class Jump(NamedTuple):
    target: "BasicBlock"
    arguments: Sequence[Value]


class Switch(NamedTuple):
    which: Value
    arms: Sequence["BasicBlock"]


class Invoke(NamedTuple):
    """Calls the function. Its results are the parameters of `resume`."""

    arguments: Sequence[Value]
    resume: "BasicBlock"


class Return(NamedTuple):
    results: Sequence[Value | None]  # None for one that means nothing.


@dataclass(eq=False)
class BasicBlock:
    """Operations that run in order, and where control goes next."""

    params: list[Value]
    held: dict[int, Value]  # The latest version of each argument of the program, at its start.
    ops: list[Op] = field(default_factory=list)
    end: Jump | Switch | Invoke | Return = field(default=Return(()))
    live: dict[Value, None] = field(default_factory=dict)  # At its start, parameters included.


class FlowGraph:
    """The blocks of the body of `function`, the first of which is its entry."""

    def __init__(self, body: OpenJaxpr, function: object, means: Sequence[bool]) -> None:
        """`means` says which results mean something."""
        self._function = function
        self._held: dict[int, Value] = {}
        self._symbols: dict[str, Value] = {}  # For each size that the body binds, a stand-in.
        self._mentions: dict[Jaxpr, set[str]] = {}
        self.blocks: list[BasicBlock] = []
        # Values that are computed where they are needed, and so are never live themselves.
        self.on_demand: dict[Value, Op] = {}
        # The values of one family are versions of one array, and should share their memory.
        self.families: dict[Value, Hashable] = {}
        self.entry = self._start([Value(aval_of(x)) for x in body.input_variables])
        self.families.update({param: k for k, param in enumerate(self.entry.params)})
        consts = [Constant(aval_of(x), data) for x, data in zip(body.const_variables, body.consts)]
        given = dict(zip(body.const_variables + body.input_variables, consts + self.entry.params))
        results = self._splice(body.jaxpr, given)
        self._block.end = Return([x if flag else None for x, flag in zip(results, means)])

    def _start(self, params: list[Value]) -> BasicBlock:
        self._block = BasicBlock(params, dict(self._held))
        self.blocks.append(self._block)
        return self._block

    def _merge(self, avals: Iterable[Aval], families: Iterable[Hashable]) -> BasicBlock:
        """Starts a block whose parameters take over from earlier versions."""
        params = list(map(Value, avals))
        self.families.update((x, key) for x, key in zip(params, families) if key is not None)
        latest = {self.family(param): param for param in params}
        self._held = {k: latest.get(self.family(x), x) for k, x in self._held.items()}
        return self._start(params)

    def family(self, value: Value) -> Hashable:
        return self.families.get(value, value)

    def _call(self, closed: ClosedJaxpr, inputs: Sequence[Value]) -> list[Value]:
        jaxpr = closed.jaxpr
        consts = [Constant(aval_of(x), data) for x, data in zip(jaxpr.constvars, closed.consts)]
        return self._splice(jaxpr, dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *inputs])))

    def _splice(self, jaxpr: Jaxpr, values: dict[jax_internals.Var, Value]) -> list[Value]:
        def value(atom: Atom) -> Value:
            is_literal = isinstance(atom, core.Literal)
            return Constant(aval_of(atom), atom.val) if is_literal else values[atom]  # type: ignore[union-attr, index]

        for equation in jaxpr.eqns:
            inputs = list(map(value, equation.invars))
            add = self._take_apart if self._recurs(equation) else self._add
            values.update(zip(equation.outvars, add(equation, inputs), strict=True))
        return list(map(value, jaxpr.outvars))

    def _recurs(self, equation: Equation) -> bool:
        equations = all_equations([equation] if equation.effects else [])
        return any(x.params.get("function") is self._function for x in equations)

    def _add(self, equation: Equation, inputs: list[Value]) -> list[Value]:
        op = Op(partial(rebind, equation), inputs, [], equation)
        op.outputs = [Value(aval_of(variable)) for variable in equation.outvars]
        if equation.primitive is sizes.bind_size_p:
            (name,) = jax_internals.dim_variables(equation.params["dim"])
            op.outputs = [self._symbols.setdefault(name, Value())]
            self.on_demand[op.outputs[0]] = op
        elif self._is_rearranged(op):
            self.on_demand[op.outputs[0]] = op
            return op.outputs
        elif equation.primitive is stores.hold_p:
            self._hold(equation.params["argument"], inputs[0])
        for output, k in zip(op.outputs, versions.of_equation(equation)):
            if k is not None and not isinstance(inputs[k], Constant):
                self.families[output] = self.family(inputs[k])
        self._block.ops.append(op)
        return op.outputs[: len(equation.outvars)]

    def _is_rearranged(self, op: Op) -> bool:
        if op.name not in _REARRANGING or not op.outputs[0].aval.shape:
            return False
        return all(
            isinstance(x, Constant) or x in self.on_demand for x in op.inputs if x.aval.shape
        )

    def _hold(self, argument: int, version: Value) -> None:
        if argument in self._held:
            self.families[version] = self.family(self._held[argument])
        else:
            self.entry.held[argument] = version
        self._held[argument] = version

    def _take_apart(self, equation: Equation, inputs: list[Value]) -> list[Value]:
        name, before = equation.primitive.name, self._block
        if equation.primitive is recurse_p:
            resume = self._merge((x.aval for x in inputs), range(len(inputs)))
            before.end = Invoke(inputs, resume)
            return resume.params
        if name == "scan":
            with at(equation):
                counted = jax_internals.trace_flat(_as_while(equation), [x.aval for x in inputs])
            return self._call(counted, inputs)
        return (self._cond if name == "cond" else self._while)(equation, inputs)

    def _cond(self, equation: Equation, inputs: list[Value]) -> list[Value]:
        before, held, arms, ends = self._block, self._held, [], []
        for branch in equation.params["branches"]:
            self._held = dict(held)
            arms.append(self._start([]))
            results = self._call(branch, inputs[1:])
            ends.append((self._block, results))
        before.end, self._held = Switch(inputs[0], arms), held
        known = ([self.families.get(x) for x in column] for column in zip(*(x for _, x in ends)))
        families = (next((key for key in keys if key is not None), None) for keys in known)
        after = self._merge(map(aval_of, equation.outvars), families)
        for block, results in ends:
            block.end = Jump(after, results)
        return after.params

    def _while(self, equation: Equation, inputs: list[Value]) -> list[Value]:
        params, before = equation.params, self._block
        middle, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        header = self._merge(map(aval_of, equation.outvars), map(self.families.get, inputs[end:]))
        before.end = Jump(header, inputs[end:])
        (goes_on,) = self._call(params["cond_jaxpr"], [*inputs[:middle], *header.params])
        body = self._start([])
        results = self._call(params["body_jaxpr"], [*inputs[middle:end], *header.params])
        self._block.end, self._held = Jump(header, results), dict(header.held)
        header.end = Switch(goes_on, [self._start([]), body])
        return header.params

    def sizes_of(self, op: Op) -> list[Value]:
        """The stand-ins for the symbolic sizes that must be bound where `op` runs."""
        assert op.equation
        names = sorted(self._names_in_equation(op.equation) & self._symbols.keys())
        return [x for name in names if (x := self._symbols[name]) not in op.outputs]

    def _names_in_equation(self, equation: Equation) -> set[str]:
        shapes = [getattr(x.aval, "shape", ()) for x in (*equation.invars, *equation.outvars)]
        return set(self._names_in((shapes, list(equation.params.values()))))

    def _names_in(self, item: object) -> Iterator[str]:
        if isinstance(item, Dimension):
            yield from jax_internals.dim_variables(item)
        elif isinstance(item, tuple | list):
            for part in item:
                yield from self._names_in(part)
        elif isinstance(jaxpr := getattr(item, "jaxpr", item), Jaxpr):
            if jaxpr not in self._mentions:
                self._mentions[jaxpr] = set().union(*map(self._names_in_equation, jaxpr.eqns))
            yield from self._mentions[jaxpr]

    def find_live_values(self, always: Iterable[Value]) -> None:
        """Sets `live` of each block, and drops dead operations. The entry needs `always`."""
        self.entry.live.update(dict.fromkeys(always))
        is_changed = True
        while is_changed:
            is_changed = False
            for block in reversed(self.blocks):
                known = len(block.live)
                block.live.update(self._sweep(block)[0])
                is_changed |= len(block.live) > known
        for block in self.blocks:
            block.ops = self._sweep(block)[1]

    def _sweep(self, block: BasicBlock) -> tuple[dict[Value, None], list[Op]]:
        live: dict[Value, None] = {}

        def use(values: Iterable[Value | None]) -> None:
            for value in values:
                if value in self.on_demand:
                    use([*self.on_demand[value].inputs, *self.sizes_of(self.on_demand[value])])
                elif value is not None and not isinstance(value, Constant):
                    live[value] = None

        use(self._used_by(block.end))
        kept = []
        for op in reversed(block.ops):
            assert op.equation
            if op.equation.effects or any(output in live for output in op.outputs):
                for output in op.outputs:
                    live.pop(output, None)
                use([*op.inputs, *self.sizes_of(op)])
                kept.append(op)
        use(block.held.values())
        return live, kept[::-1]

    def _used_by(self, end: Jump | Switch | Invoke | Return) -> list[Value | None]:
        match end:
            case Jump(target, arguments):
                return [*passed(target, arguments).values()]
            case Switch(which, arms):
                return [which, *(value for arm in arms for value in arm.live)]
            case Invoke(arguments, resume):
                return [*passed(self.entry, arguments).values(), *saved_for(resume)]
        return list(end.results)


def passed(target: BasicBlock, arguments: Sequence[Value]) -> dict[Value, Value]:
    """For each value that is live in `target`, the one that a jump to it has for that."""
    given = dict(zip(target.params, arguments))
    return {value: given.get(value, value) for value in target.live}


def saved_for(resume: BasicBlock) -> list[Value]:
    """What the caller's frame must keep during a call."""
    results = set(resume.params)
    return [value for value in resume.live if value not in results]


def _as_while(scan: Equation) -> Callable[..., list[jax.Array]]:
    """Capture's scans go forwards, and stack no results."""
    consts, carries = jax_internals.scan_arity(scan.params)
    body = core.jaxpr_as_fun(scan.params["jaxpr"])

    def loop(*operands: jax.Array) -> list[jax.Array]:
        def step(state: list[jax.Array]) -> list[jax.Array]:
            arrays = operands[consts + carries :]
            filled = [symbols.with_room(x, [1, *x.shape[1:]], None) for x in arrays]
            rows = [windows.row(x, state[0]) for x in filled]
            return [state[0] + 1, *body(*operands[:consts], *state[1:], *rows)]

        count = symbols.as_integer(scan.params["length"])
        initial = [symbols.as_integer(0), *operands[consts : consts + carries]]
        return lax.while_loop(lambda state: state[0] < count, step, initial)[1:]

    return loop
