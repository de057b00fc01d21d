"""Groups the operations of a block into layers, and decides which of those run in int8.

Products always do. Another layer does if it stands between int8 layers, and so costs no
conversion. Normalisations and softmax thereby stay float as a whole, which they need to.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from jax import lax

from barejax.autodiff.graph import Block, Constant, Node, Op, Value, captured
from barejax.quantization.blocks import compact, is_float, is_quantizable, numbers, variables
from barejax.quantization.epilogues import Readers, epilogue_of, is_mask
from barejax.quantization.grids import LARGEST_SUM, STEPS
from barejax.quantization.layers import (
    EXTREMES,
    Arithmetic,
    Difference,
    Layer,
    Lookup,
    Move,
    Multiplication,
    Pooling,
    pool_size,
)
from barejax.quantization.products import PRODUCTS, Product, obstacle, product_layer

_MOVES = frozenset(
    (
        *("reshape", "squeeze", "broadcast_in_dim", "transpose", "rev", "tile", "pad"),
        *("slice", "dynamic_slice", "gather", "split", "unstack", "dynamic_update_slice"),
        *("concatenate", "stack", "select_n", "max", "min", *EXTREMES),
    )
)
_ARITHMETIC: dict[str, tuple[str, type[Arithmetic]]] = {
    "add": ("add", Arithmetic),
    "sub": ("subtract", Difference),
    "mul": ("multiply", Multiplication),
    "reduce_sum": ("sum", Pooling),
    "reduce_window_sum": ("sum pool", Pooling),
}
# Roots and logarithms are left out: they are steepest near 0, where a grid tells least.
_TABULATED = frozenset(
    (
        *("add", "sub", "mul", "div", "neg", "abs", "sign", "max", "min", "clamp", "square"),
        *("integer_pow", "exp", "exp2", "expm1", "log1p", "logistic", "tanh", "erf", "erfc"),
        *("sin", "cos", "atan", "asinh", "convert_element_type", "select_n"),
        *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not"),
    )
)

FLOAT_INPUT = "its input is float"
FLOAT_OUTPUT = "no int8 layer reads its result"


@dataclass
class Plan:
    """The int8 layers of one block, in order, and why its other operations are in none."""

    layers: list[Layer] = field(default_factory=list)
    reasons: dict[Op, str] = field(default_factory=dict)
    ends: list[Value] = field(default_factory=list)  # The parameters and results that are int8.

    @property
    def values(self) -> list[Value]:
        """All that is needed in int8."""
        return list(dict.fromkeys([*self.ends, *(x for y in self.layers for x in y.inputs)]))

    def maker(self, value: Value) -> Layer | None:
        return next((layer for layer in self.layers if value in layer.outputs), None)

    def readers(self, value: Value) -> list[Layer]:
        return [layer for layer in self.layers if value in layer.inputs]


def all_float(block: Block, reason: str) -> Plan:
    return Plan(reasons={op: reason for op in block.nodes if isinstance(op, Op)})


def plan(block: Block, int8_ends: bool) -> Plan:
    readers: dict[Value, list[Node | None]] = defaultdict(list)
    for node in block.nodes:
        for value in [*node.inputs, *captured(node)]:
            readers[value].append(node)
    for value in block.results:
        readers[value].append(None)
    given, wanted = (
        [x for x in ends if int8_ends and is_quantizable(x)]
        for ends in (block.params, block.results)
    )
    found = Plan(ends=[*given, *wanted])
    candidates = list(_candidates(block, readers, found.reasons))
    shared = {x for layer in candidates if isinstance(layer, Product) for x in layer.inputs}
    made: dict[Value, Layer | None] = dict.fromkeys(given)
    for layer in candidates:
        is_fed = all(x in made or x in shared for x in layer.inputs)
        if isinstance(layer, Product) or (is_fed and any(x in made for x in layer.inputs)):
            made |= dict.fromkeys(layer.outputs, layer)
    needed = set(wanted)
    for layer in reversed(candidates):
        if layer.outputs[0] not in made:
            found.reasons |= dict.fromkeys(layer.ops, FLOAT_INPUT)
        elif (
            isinstance(layer, Product)
            or not needed.isdisjoint(layer.outputs)
            or _pools_a_map(layer, made.get(layer.inputs[0]), readers)
        ):
            found.layers.insert(0, layer)
            needed.update(layer.inputs)
        else:
            found.reasons |= dict.fromkeys(layer.ops, FLOAT_OUTPUT)
    return found


def _pools_a_map(layer: Layer, maker: Layer | None, readers: Readers) -> bool:
    """A feature map that is only pooled takes a quarter of the memory in int8."""
    source, is_pool = layer.inputs[0], isinstance(layer, Pooling) or layer.ops[0].name in EXTREMES
    is_map = isinstance(maker, Arithmetic) and source.aval.ndim > 2
    return is_pool and is_map and len(readers[source]) == 1


def _candidates(block: Block, readers: Readers, reasons: dict[Op, str]) -> Iterator[Layer]:
    taken: set[Op] = set()
    lookups: dict[Value, Lookup] = {}
    for op in block.nodes:
        if not isinstance(op, Op) or op in taken:
            continue
        layer: Layer | None
        if op.name in PRODUCTS:
            reason = obstacle(op)
            layer = None if reason else product_layer(op, readers)
        else:
            reason = f"`{op.name}` has no int8 form here"
            layer = _layer(op, readers, lookups)
        if isinstance(layer, Lookup):
            lookups[op.outputs[0]] = layer
        if layer and all(map(is_float, layer.outputs)):
            taken.update(layer.ops)
            yield layer
        elif not layer:
            reasons[op] = reason or ""


def _layer(op: Op, readers: Readers, lookups: dict[Value, Lookup]) -> Layer | None:
    inputs = variables(op.inputs)
    lookup, scaling = _lookup(op, lookups), _scaling(op, readers)
    # A table takes in all that is computed from its input, and so rounds only once.
    if lookup and (not scaling or inputs[0] in lookups or len(readers[inputs[0]]) > 1):
        return lookup
    if scaling:
        return scaling
    floats = list(filter(is_float, op.inputs))
    if not variables(floats) or not all(map(is_quantizable, [*floats, *op.outputs])):
        return None
    if op.name in _ARITHMETIC and inputs == op.inputs:
        kind, make = _ARITHMETIC[op.name]
        if make is Pooling and STEPS * pool_size(op) > LARGEST_SUM:
            return None
        epilogue = epilogue_of(op.outputs[0], readers, range(op.outputs[0].aval.ndim))
        return make(kind, [op, *epilogue.ops], inputs, epilogue)
    has_mask = any(isinstance(x, Constant) and is_mask(numbers(x)) for x in floats)
    fills = op.params.get("mode") is lax.GatherScatterMode.FILL_OR_DROP
    if op.name in _MOVES and not has_mask and not fills:
        return Move(EXTREMES.get(op.name, op.name), [op], list(dict.fromkeys(variables(floats))))
    return None


def _scaling(op: Op, readers: Readers) -> Arithmetic | None:
    """An epilogue with no layer before it, such as a batch normalisation after a pool."""
    inputs = variables(op.inputs)
    if len(inputs) != 1 or not is_quantizable(inputs[0]) or op.name in _MOVES - {"max", "min"}:
        return None
    epilogue = epilogue_of(inputs[0], readers, range(inputs[0].aval.ndim), op)
    return Arithmetic("scale", list(epilogue.ops), inputs, epilogue) if epilogue.ops else None


def _lookup(op: Op, lookups: dict[Value, Lookup]) -> Lookup | None:
    if op.name not in _TABULATED or (op.name == "integer_pow" and op.params["y"] < 0):
        return None
    inputs = variables(op.inputs)
    sources = {lookups[x].inputs[0] if x in lookups else x for x in inputs}
    if len(sources) != 1 or not is_quantizable(source := sources.pop()):
        return None
    if source.aval.shape != op.outputs[0].aval.shape or not _are_uniform(op.inputs):
        return None
    before = (earlier for x in inputs if x in lookups for earlier in lookups[x].ops)
    return Lookup("table", [*dict.fromkeys(before), op], [source])


def _are_uniform(values: Sequence[Value]) -> bool:
    constants = [x for x in values if isinstance(x, Constant)]
    return all(x.aval.dtype.kind != "c" and compact(numbers(x)).size == 1 for x in constants)
