"""What `vectorize` compiles: a function of scalars, applied to each item."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from barejax.capture.arrays.reading import force, read
from barejax.capture.calls import dispatch
from barejax.capture.join.branches import run_block
from barejax.capture.join.slots import Variables
from barejax.capture.numba import casts, nests, operands, types
from barejax.capture.numba.operands import as_operand, dtype_of, shape_of
from barejax.capture.numba.signatures import Wrapper
from barejax.capture.numba.types import Scalar, Signature
from barejax.capture.python import indexing
from barejax.capture.state.failures import check
from barejax.capture.state.scopes import TraceScope
from barejax.capture.state.session import unsupported
from barejax.capture.state.values import default_dtype, traceable
from barejax.core.jax_internals import core

IDENTITIES = (None, 0, 1, "reorderable")

_ALL = slice(None)


@dataclass(eq=False, repr=False)
class Elementwise(Wrapper):
    """Applies `func` as a ufunc. Without signatures it takes the operands' own types."""

    func: Callable[..., Any]
    signatures: tuple[Signature, ...] = ()
    identity: int | str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.nin = len(inspect.signature(self.func).parameters)
        self.check_counts(self.nin)
        for each in self.signatures:
            if not all(isinstance(x, Scalar) for x in (*each.args, each.return_type) if x):
                raise self.refusal(f"`vectorize` is for a function of numbers, not for {each}")
        if self.identity not in IDENTITIES:
            raise self.refusal(f"identity must be one of {IDENTITIES}, not {self.identity!r}")

    def __repr__(self) -> str:
        return repr(self.func)

    def __call__(self, *args: Any, out: Any = None, dtype: Any = None, **others: object) -> object:
        if others:
            raise self.refusal(f"`{self.__name__}` does not take the keyword `{min(others)}`")
        if len(args) == self.nin + 1 and out is None:
            args, out = args[:-1], args[-1]
        if len(args) != self.nin:
            raise self.refusal(f"`{self.__name__}` takes {self.nin} operands, not {len(args)}")
        out = force(out[0] if isinstance(out, tuple) and len(out) == 1 else out)
        inputs = [as_operand(self, arg) for arg in args]
        kernel, result_type = self.loop(inputs, dtype)
        shape = operands.broadcast_shape([shape_of(x) for x in (*inputs, out) if x is not None])
        if shape and out is not None and not operands.may_overlap(out, inputs):
            operands.check_output(self, out, shape, result_type)
            dispatch.call(nests.elementwise, kernel, inputs, out)
            return out
        if shape:
            result = operands.blank(shape, result_type)
            dispatch.call(nests.elementwise, kernel, inputs, result)
        else:
            result = kernel(*inputs)
        return self.deliver(result, out)

    def deliver(self, result: object, out: object) -> object:
        """`result` is whole before `out` changes, so the operands may overlap that."""
        if out is None:
            return result
        operands.check_output(self, out, shape_of(result), dtype_of(result))
        indexing.set_item(out, ..., result)
        return out

    def loop(self, inputs: Sequence[object], dtype: Any) -> tuple[nests.Kernel, np.dtype]:
        """The function of one item of each input, with its casts, and the type of its result."""
        asked = None if dtype is None else types.from_dtype(dtype)
        if not self.signatures:
            signature = Signature(tuple(asked or Scalar(dtype_of(x)) for x in inputs), asked)
        elif asked is None:
            signature = operands.select_loop(self, inputs, self.signatures)
        else:
            signature = self._giving(asked, list(map(dtype_of, inputs)))
        parameters = operands.dtypes_of(signature)

        def run(*items: object) -> object:
            return dispatch.call(
                self.func, *map(casts.widened, map(casts.as_dtype, items, parameters))
            )

        result_type = operands.item_dtype(signature.return_type) or self._infer(run, parameters)

        def kernel(*items: object) -> object:
            result = run(*items)
            self._number_type(result)
            return casts.as_dtype(result, result_type)

        return kernel, result_type

    def _giving(self, result: types.Type, given: Sequence[np.dtype]) -> Signature:
        for signature in self.signatures:
            pairs = zip(given, operands.dtypes_of(signature))
            if signature.return_type == result and all(np.can_cast(*x, "same_kind") for x in pairs):
                return signature
        raise self.no_match([*given, f"dtype={result}"])

    def _infer(self, run: nests.Kernel, parameters: Sequence[np.dtype]) -> np.dtype:
        """The type of the result, from a trace that is thrown away."""
        scope = TraceScope([run])
        items = [scope.argument(core.ShapedArray((), default_dtype(x))) for x in parameters]
        try:
            with scope.entered():
                ends, dtype = run_block(lambda: self._number_type(run(*items)), Variables({}, {}))
        finally:
            scope.close()
        return dtype if ends else np.dtype(float)

    def _number_type(self, result: object) -> np.dtype:
        kind = casts.typeof(force(result))
        if not isinstance(kind, Scalar):
            raise self.refusal(f"`{self.__name__}` must return a number, and returns {kind}")
        return kind.dtype


@dataclass(eq=False, repr=False)
class UfuncMethod:
    """A method of a ufunc, such as `reduce`."""

    func: Elementwise
    name: str

    def __post_init__(self) -> None:
        self.__name__ = self.__qualname__ = f"{self.func.__name__}_{self.name}"

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self._method)

    @property
    def _method(self) -> Callable[..., object]:
        return getattr(self, f"_{self.name}", self._missing)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        if self.func.nin != 2:
            raise self.func.refusal(f"`{self.name}` is for a function of two operands")
        try:
            self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            raise self.func.refusal(f"`{self.name}` cannot be called so: {error}") from None
        return self._method(*args, **kwargs)

    def _missing(self, *args: object, **kwargs: object) -> object:
        raise unsupported(f"a vectorized function has no `{self.name}`", "Write it as a loop.")

    def _outer(self, a: object, b: object, /, **options: object) -> object:
        a, b = as_operand(self.func, a), as_operand(self.func, b)
        if shape_of(a):
            a = indexing.get_item(a, (..., *[None] * len(shape_of(b))))
        return self.func(a, b, **options)

    def _loop(self, array: object, dtype: object, out: object) -> tuple[nests.Kernel, np.dtype]:
        """Each result is the next first operand, so the loop is that for its type."""
        dtype = dtype_of(out) if dtype is None and out is not None else dtype
        kernel, result_type = self.func.loop([array, array], dtype)
        if result_type == dtype_of(array) or dtype is not None:
            return kernel, result_type
        return self.func.loop([result_type.type(), array], None)

    def _reduce(
        self,
        array: Any,
        axis: Any = 0,
        dtype: object = None,
        out: object = None,
        keepdims: bool = False,
        initial: object = None,
    ) -> object:
        ufunc = self.func
        array = as_operand(ufunc, array)
        kernel, result_type = self._loop(array, dtype, out)
        if not (rank := len(shape_of(array))):
            array, axis, keepdims = dispatch.call(np.reshape, array, 1), 0, False
        given = range(rank) if axis is None else axis if isinstance(axis, tuple) else [axis]
        axes = [operands.as_axis(ufunc, each, array.ndim) for each in given]
        check(len(set(axes)) < len(axes), lambda: ValueError("duplicate value in 'axis'"))
        message = f"`{ufunc.__name__}` is not reorderable, so at most one axis may be given"
        check(len(axes) > 1 and ufunc.identity is None, lambda: ValueError(message))
        start = ufunc.identity if initial is None and ufunc.identity != "reorderable" else initial
        if start is None:
            totals = dispatch.call(np.array, array, result_type) if not axes else array
            for each in axes:
                totals = self._from_first(kernel, totals, each, result_type)
        else:
            shape = [1 if k in axes else size for k, size in enumerate(array.shape)]
            totals = dispatch.call(np.full, shape, casts.as_dtype(start, result_type), result_type)
            dispatch.call(nests.fold, kernel, totals, array)
        if not keepdims:
            kept = tuple(0 if k in axes else _ALL for k in range(array.ndim))
            totals = read(indexing.get_item(totals, kept))
        return ufunc.deliver(totals, force(out))

    def _from_first(self, kernel: nests.Kernel, array: Any, axis: int, dtype: np.dtype) -> object:
        message = f"zero-size array to reduction operation {self.func.__name__} with no identity"
        check(traceable(array.shape[axis]) == 0, lambda: ValueError(message))
        first = indexing.get_item(array, (*[_ALL] * axis, 0, None))
        totals = dispatch.call(np.array, first, dtype)
        dispatch.call(nests.fold, kernel, totals, _after_first(array, axis))
        return totals

    def _accumulate(
        self, array: object, axis: object = 0, dtype: object = None, out: object = None
    ) -> object:
        array = as_operand(self.func, array)
        if not shape_of(array):
            raise self.func.refusal("`accumulate` takes an array, not a scalar")
        along = operands.as_axis(self.func, axis, len(shape_of(array)))
        kernel, result_type = self._loop(array, dtype, out)
        totals = dispatch.call(np.array, array, result_type)
        dispatch.call(nests.accumulate, kernel, totals, _after_first(array, along), along)
        return self.func.deliver(totals, force(out))


def _after_first(array: object, axis: int) -> object:
    return indexing.get_item(array, (*[_ALL] * axis, slice(1, None)))
