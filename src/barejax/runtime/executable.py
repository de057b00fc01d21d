"""A compiled program, loaded and ready to be called."""

import builtins
import dataclasses
import io
import json
from collections.abc import Sequence

import numpy as np

from barejax.core import abi
from barejax.core.errors import CompileError, Error
from barejax.core.limits import in_bytes
from barejax.driver.lowered import Lowered
from barejax.pipeline.bufferize.memrefs import TOO_MANY_BYTES
from barejax.runtime import cache, libraries
from barejax.runtime.compiler_thread import compiler_lock
from barejax.runtime.host_calls import HostCalls
from barejax.runtime.loader import runtime
from barejax.runtime.native.services import MOST_AXES
from barejax.runtime.values import physical


def _encode(objects: Sequence[bytes], metadata: abi.Metadata) -> bytes:
    # The memory plan is for people to read: a caller has no use for it.
    fields = dataclasses.asdict(dataclasses.replace(metadata, buffers=()))
    return b"".join([json.dumps([fields, *map(len, objects)]).encode(), b"\n", *objects])


def _decode(payload: bytes) -> tuple[list[bytes], abi.Metadata]:
    stream = io.BytesIO(payload)
    fields, *sizes = json.loads(stream.readline())
    fields.update({name: tuple(value) for name, value in fields.items() if isinstance(value, list)})
    return list(map(stream.read, sizes)), abi.Metadata(**fields)


def _aligned(constant: np.ndarray) -> np.ndarray:
    spare = np.empty(constant.nbytes + abi.ALIGNMENT, np.uint8)
    start = -spare.ctypes.data % abi.ALIGNMENT
    copy = np.ndarray(constant.shape, constant.dtype.newbyteorder("="), spare, start)
    copy[...] = constant
    return copy


def _named_exception(message: str) -> Exception | None:
    """For a message such as "IndexError: out of range", that built-in exception."""
    name, colon, text = message.partition(": ")
    kind = getattr(builtins, name, None)
    is_exception = isinstance(kind, type) and issubclass(kind, Exception)
    # These take more than a message.
    if not (colon and is_exception) or name.startswith(("Unicode", "ExceptionGroup")):
        return None
    return kind(text)  # type: ignore[misc]


class Executable:
    """Object code in this process, with what a call needs of its `Lowered`. It owns the code."""

    def __init__(self, lowered: Lowered, sibling: "Executable | None" = None) -> None:
        """`sibling` is the same function for other strides, whose constants this one shares."""
        with compiler_lock:
            key = lowered.fingerprint() if cache.folder() else None
            payload = cache.read(key) if key else None
            self.from_disk = payload is not None
            if payload is None:
                compiled = lowered.compile()
                payload = _encode(compiled.objects, compiled.metadata)
                if key:
                    cache.write(key, payload)
        objects, self.metadata = _decode(payload)
        tables = map(libraries.addresses, self.metadata.libraries)
        self._linked = lowered.link(self.metadata, *tables) if self.metadata.externals else None
        self.symbols = runtime().load(objects, self._linked.addresses if self._linked else None)
        captured = lowered.captured
        self.name, self.location = captured.name, captured.location
        self.inputs = tuple(captured.jaxpr.in_avals)
        self.updated_inputs = captured.updated_inputs
        self.strides = {k: lowered.options.strides[k] for k in self.metadata.strided_inputs}
        outputs = tuple(captured.jaxpr.out_avals)
        self.results = outputs[: len(outputs) - len(self.updated_inputs)]
        if any(physical(aval).ndim > MOST_AXES for aval in self.results):
            cause = f"a result has more than {MOST_AXES} axes, which is NumPy's limit"
            raise CompileError(cause, self.location, "Reshape it before it is returned.")
        self.result_tree, self.assembly = captured.result_tree, captured.assembly
        self.unread_updates, self.semantics = captured.unread_updates, captured.semantics
        self.refused_arguments = captured.refused_arguments
        self.constants: tuple[np.ndarray, ...] = (
            sibling.constants if sibling else tuple(map(_aligned, lowered.constants))
        )
        self.host = HostCalls(lowered.host_calls)

    def fail(self, status: int, wanted: int) -> None:
        """Raises the error for a status that no exception has explained.

        `wanted` is the bytes that could not be had, or negative if they are beyond counting.
        """
        if status in (abi.Status.OUT_OF_MEMORY, abi.Status.NO_ROOM_FOR_RESULT):
            amount = in_bytes(wanted) if wanted >= 0 else f"at least {in_bytes(TOO_MANY_BYTES)}"
            use = "a result" if status == abi.Status.NO_ROOM_FOR_RESULT else "its arrays"
            where = f"{self.location}: " if self.location else ""
            raise MemoryError(f"{where}{self.name} could not allocate {amount} for {use}")
        if 0 <= status - abi.FIRST_FAILURE < len(self.metadata.failures):
            message = self.metadata.failures[status - abi.FIRST_FAILURE]
            raise _named_exception(message) or Error(message, self.location)
        if status == abi.Status.BAD_SIZE:
            raise Error("an array's size is negative or absurdly large", self.location)
        raise Error(f"{self.name} ended with status {status}", self.location)
