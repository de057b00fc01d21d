"""The private functions that the pass adds to a module, each once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from barejax.emit import ops, tensors, types
from barejax.emit.number import Number
from barejax.mlir import ir
from barejax.pipeline.bufferize import memrefs

Body = Callable[..., Sequence[Number]]

# LLVM's attributes for each kind of function.
INLINED = ("alwaysinline", "nounwind")
SHARED = ("noinline", "nounwind", "optsize")
COLD = (*SHARED, "cold")
UNOPTIMIZED = ("noinline", "nounwind", "cold", "optnone")  # Compiles in a fraction of the time.


class Library:
    """Defines each math function once in a module, and emits calls to it."""

    def __init__(self, module: ir.Module) -> None:
        self._module = module
        self._results: dict[str, list[tuple[ir.Type, Any]]] = {}

    def call(
        self, name: str, body: Body, arguments: Sequence[Number], kind: Sequence[str] = INLINED
    ) -> list[Number]:
        """Calls the function that `body` builds for arguments of these types."""
        signature = dict.fromkeys(str(argument.value.type) for argument in arguments)
        symbol = ".".join(["barejax", name, *signature]).replace("vector<", "").replace(">", "")
        if symbol not in self._results:
            self._define(symbol, body, arguments, kind)
        result_types, dtypes = zip(*self._results[symbol])
        results = ops.call(symbol, [argument.value for argument in arguments], result_types)
        return list(map(Number, results, dtypes))

    def call_by_lane(
        self,
        name: str,
        body: Body,
        arguments: Sequence[Number],
        kind: Sequence[str],
        count: int = 1,
    ) -> list[Number]:
        """Calls a scalar function on each lane. Its `count` results replace its first arguments."""
        lanes = types.lanes_of(arguments[0].value.type)
        if lanes == 1:
            return self.call(name, body, arguments, kind)

        def loop(*vectors: Number) -> list[Number]:
            def call_on(lane: ir.Value) -> list[Number]:
                return self.call(name, body, [_extract(each, lane) for each in vectors], kind)

            def insert(lane: ir.Value, into: Sequence[ir.Value]) -> list[ir.Value]:
                return [
                    ops.value("llvm.insertelement", [vector, result.value, lane], vector.type)
                    for vector, result in zip(into, call_on(lane))
                ]

            start, stop, step = (ops.constant(n, types.integer(32)) for n in (0, lanes, 1))
            carried = [each.value for each in vectors[:count]]
            results = ops.for_loop(start, stop, step, carried, insert)
            return [Number(result, vectors[0].dtype) for result in results]

        return self.call(name, loop, arguments, kind)

    def table(self, name: str, content: bytes) -> ir.Value:
        """A memref of read-only bytes. Only one function may ask for each name."""
        items = tensors.dense_attribute(np.frombuffer(content, np.int8), types.integer(8))
        return memrefs.new_global(self._module, f"barejax.{name}", items)

    def _define(
        self, symbol: str, body: Body, arguments: Sequence[Number], kind: Sequence[str]
    ) -> None:
        argument_types = [argument.value.type for argument in arguments]
        with ir.InsertionPoint(self._module.body), ir.Location.unknown():
            function = ops.function(symbol, argument_types, [])
            with ops.block(function.regions[0], argument_types) as values:
                results = body(*(Number(v, like.dtype) for v, like in zip(values, arguments)))
                ops.create("func.return", [result.value for result in results])
        self._results[symbol] = [(result.value.type, result.dtype) for result in results]
        signature = ir.FunctionType.get(argument_types, [result.value.type for result in results])
        attributes = function.attributes
        attributes["function_type"] = ir.TypeAttr.get(signature)
        attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
        attributes["llvm.passthrough"] = ir.ArrayAttr.get([ir.StringAttr.get(a) for a in kind])


def _extract(vector: Number, lane: ir.Value) -> Number:
    element = types.element(vector.dtype)
    return Number(ops.value("llvm.extractelement", [vector.value, lane], element), vector.dtype)
