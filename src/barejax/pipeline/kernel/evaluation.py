"""Works out expressions on constants with NumPy, where that gives the bits that a run would."""

import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.ir import traversal
from barejax.pipeline.kernel import expression
from barejax.pipeline.kernel.expression import Apply, Axis, External, Index, Load, Node

Array = np.ndarray
_DTYPES = {
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    "i1": np.dtype(bool),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "index": np.dtype(np.int64),
}
_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")


def dtype_of(type_: ir.Type | None) -> np.dtype | None:
    """None for a type that is not worked out. An integer is signed, as in MLIR's attributes."""
    return _DTYPES.get("index" if type_ is None else str(type_))


def items_of(value: ir.Value) -> Array | None:
    """Those of a scalar or tensor that is an `arith.constant`."""
    maker = traversal.producer(value)
    if maker is None or maker.name != "arith.constant":
        return None
    attribute = maker.attributes["value"]
    if not traversal.is_tensor(value):
        return _number(attribute, value.type)
    dtype, shape = dtype_of(value.type.element_type), value.type.shape
    if dtype is None or not isinstance(attribute, ir.DenseElementsAttr):
        return None
    if attribute.is_splat or dtype.kind == "b" or isinstance(value.type.element_type, ir.IndexType):
        listed = [attribute[k] for k in range(1 if attribute.is_splat else len(attribute))]
        flat = np.array(listed, dtype)
        return np.broadcast_to(flat[0], shape) if attribute.is_splat else flat.reshape(shape)
    return np.asarray(attribute).view(dtype)


def _number(attribute: ir.Attribute, type_: ir.Type | None) -> Array | None:
    dtype = dtype_of(type_)
    return None if dtype is None else np.array(attribute.value).astype(dtype)


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}") if x.dtype.kind == "i" else x


def _signed(x: Array) -> Array:
    return -x.astype(np.int8) if x.dtype.kind == "b" else x


def _on_unsigned(function: Callable[..., Array | None]) -> Callable[..., Array | None]:
    return lambda *operands: function(*map(_unsigned, operands))


def _shift(function: Callable[[Array, Array], Array]) -> Callable[..., Array | None]:
    return lambda x, n: function(x, n) if (_unsigned(n) < 8 * x.itemsize).all() else None


def _division(function: Callable[[Array, Array], Array]) -> Callable[..., Array | None]:
    return lambda x, y: function(x, y) if (y > 0).all() else None


_ON_FLAGS = ("andi", "ori", "xori", "select", "extui", "extsi", "uitofp", "index_castui")
_RULES: dict[str, Callable[..., Array | None]] = {
    **dict.fromkeys(("addi", "addf"), np.add),
    **dict.fromkeys(("subi", "subf"), np.subtract),
    **dict.fromkeys(("muli", "mulf"), np.multiply),
    **dict.fromkeys(("extsi", "trunci", "index_cast", "sitofp", "extf", "truncf"), _signed),
    **dict.fromkeys(("extui", "index_castui", "uitofp"), _unsigned),
    "divf": np.divide,
    "negf": np.negative,
    "absf": np.abs,
    "sqrt": np.sqrt,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "select": np.where,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "minui": _on_unsigned(np.minimum),
    "maxui": _on_unsigned(np.maximum),
    "shli": _shift(np.left_shift),
    "shrsi": _shift(np.right_shift),
    "shrui": _on_unsigned(_shift(np.right_shift)),
    "divui": _on_unsigned(_division(np.floor_divide)),
    "remui": _on_unsigned(_division(np.remainder)),
    "divsi": _division(lambda x, y: (x - np.fmod(x, y)) // y),
    "remsi": _division(np.fmod),
}


def _compared(node: Apply, left: Array, right: Array) -> Array | None:
    number = (node.attributes or {})["predicate"].value
    if node.name == "arith.cmpf":
        predicate = ops.FLOAT_PREDICATES[number]
        if np.isnan(left).any() or np.isnan(right).any():
            return None
    else:
        predicate = ops.INTEGER_PREDICATES[number]
        left, right = map(_unsigned if predicate[0] == "u" else _signed, (left, right))
    relation = predicate[-2:]
    is_relation = relation in _RELATIONS
    return getattr(operator, relation)(left, right) if is_relation else None


def knows(node: Apply) -> bool:
    """Whether `apply` has a rule for this operation."""
    return not node.name.startswith("complex.") and node.name.partition(".")[2] in _RULES


def apply(node: Apply, operands: Sequence[Array]) -> Array | None:
    """The items of `node`, given those of its operands. None if they cannot be known."""
    dtype, name = dtype_of(node.type), node.name.partition(".")[2]
    if dtype is None or node.name.startswith("complex."):
        return None
    if name == "constant":
        return _number((node.attributes or {})["value"], node.type)
    has_flags = dtype.kind == "b" or any(x.dtype.kind == "b" for x in operands)
    with np.errstate(all="ignore"):
        if name in ("cmpi", "cmpf"):
            result = _compared(node, *operands)
        elif name in _RULES and (name in _ON_FLAGS or not has_flags):
            result = _RULES[name](*operands)
        else:
            return None
        items = None if result is None else np.asarray(result).astype(dtype)
    # The bits of a NaN depend on the machine.
    return None if items is None or (dtype.kind == "f" and np.isnan(items).any()) else items


class Evaluator:
    """Gives the items of expressions at every point of some loops, of static extents."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        fixed = [axis for axis in axes if axis.extent.constant is not None]
        grids = np.ogrid[tuple(slice(axis.extent.offset) for axis in fixed)] if fixed else []
        self._known: dict[Node, Array | None] = dict(zip(fixed, grids))

    def items(self, root: Node) -> Array | None:
        """They have a size of 1 on each axis that `root` does not depend on."""
        for node in expression.postorder([root], skip=self._known):
            operands = {x: y for x in node.operands if (y := self._known[x]) is not None}
            is_known = all(x in operands for x in node.operands)
            self._known[node] = _evaluate(node, operands) if is_known else None
        return self._known[root]


def _evaluate(node: Node, operands: Mapping[Node, Array]) -> Array | None:
    if isinstance(node, Index):
        total = np.array(0, np.int64)
        for monomial, factor in node.terms.items():
            term = np.array(factor, np.int64)
            for atom in monomial:
                term = term * operands[atom]
            total = total + term
        return np.asarray(total)
    if isinstance(node, Apply):
        return apply(node, [operands[x] for x in node.operands])
    if isinstance(node, External):
        return items_of(node.value)
    if not isinstance(node, Load) or (table := items_of(node.source)) is None or not table.size:
        return None
    places = [operands[index] for index in node.indices]
    items = np.asarray(table[tuple(np.clip(at, 0, n - 1) for at, n in zip(places, table.shape))])
    return (
        items if node.guard is None else np.where(operands[node.guard], items, items.dtype.type(0))
    )
