"""Types for the part of MLIR's bindings that barejax uses. The wheel ships none.

The bindings downcast each type and attribute to its concrete class as they hand it out, so callers
read `value.type.shape` with no cast. The members that are read so are declared on the base classes.
"""

import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, ClassVar, Self, TypeVar, overload

_T = TypeVar("_T")

def __getattr__(name: str) -> Any: ...

class MLIRError(Exception): ...

class _Scope:
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

class _List(Sequence[_T]):
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: int) -> _T: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...

class Context(_Scope):
    current: ClassVar[Context]
    allow_unregistered_dialects: bool
    def __init__(self, load_on_create_dialects: Sequence[str] | None = None) -> None: ...
    def enable_multithreading(self, enable: bool) -> None: ...
    def get_dialect_descriptor(self, dialect_name: str) -> object: ...
    def is_registered_operation(self, operation_name: str) -> bool: ...
    def __getattr__(self, name: str) -> Any: ...

# Locations

class Location(_Scope):
    current: ClassVar[Location]
    @staticmethod
    def unknown() -> Location: ...
    @staticmethod
    def file(filename: str, line: int, col: int) -> Location: ...

class FileLineColLoc(Location):
    filename: str
    start_line: int
    start_col: int

class NameLoc(Location):
    child_loc: Location

class CallSiteLoc(Location):
    callee: Location
    caller: Location

class FusedLoc(Location):
    locations: list[Location]

# Types

class Type:
    @staticmethod
    def parse(asm: str) -> Type: ...
    # Of shaped types, and `element_type` of complex ones too.
    shape: list[int]
    rank: int
    has_static_shape: bool
    element_type: Type
    layout: Attribute  # Of a memref, as is the next.
    def get_strides_and_offset(self) -> tuple[list[int], int]: ...
    width: int  # Of an integer or a float.

class IndexType(Type):
    @staticmethod
    def get() -> IndexType: ...

class IntegerType(Type):
    @staticmethod
    def get_signless(width: int) -> IntegerType: ...

class FloatType(Type):
    @classmethod
    def get(cls) -> Self: ...

class BF16Type(FloatType): ...
class F16Type(FloatType): ...
class F32Type(FloatType): ...
class F64Type(FloatType): ...

class ComplexType(Type):
    @staticmethod
    def get(element_type: Type) -> ComplexType: ...

class ShapedType(Type):
    @staticmethod
    def get_dynamic_size() -> int: ...

class RankedTensorType(ShapedType):
    @staticmethod
    def get(shape: Sequence[int], element_type: Type) -> RankedTensorType: ...

class MemRefType(ShapedType):
    @staticmethod
    def get(
        shape: Sequence[int], element_type: Type, layout: Attribute | None = None
    ) -> MemRefType: ...

class VectorType(ShapedType):
    @staticmethod
    def get(shape: Sequence[int], element_type: Type) -> VectorType: ...

class FunctionType(Type):
    inputs: list[Type]
    results: list[Type]
    @staticmethod
    def get(inputs: Sequence[Type], results: Sequence[Type]) -> FunctionType: ...

# Attributes

class Attribute:
    @staticmethod
    def parse(asm: str) -> Attribute: ...
    type: Type
    value: Any  # A number, a string, a type or an affine map, by the concrete class.
    # Of arrays, whose items are numbers or attributes.
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __getitem__(self, index: int) -> Any: ...

class AffineMapAttr(Attribute):
    @staticmethod
    def get(affine_map: AffineMap) -> AffineMapAttr: ...

class ArrayAttr(Attribute):
    @staticmethod
    def get(attributes: Sequence[Attribute]) -> ArrayAttr: ...

class BoolAttr(Attribute):
    @staticmethod
    def get(value: bool) -> BoolAttr: ...

class DenseElementsAttr(Attribute):
    is_splat: bool
    def get_splat_value(self) -> Attribute: ...
    @overload
    @staticmethod
    def get(attributes: Sequence[Attribute], type: Type, /) -> DenseElementsAttr: ...
    @overload
    @staticmethod
    def get(
        array: object,
        *,
        signless: bool = True,
        type: Type | None = None,
        shape: Sequence[int] = ...,
    ) -> DenseElementsAttr: ...
    @staticmethod
    def get_splat(shaped_type: Type, element_attr: Attribute) -> DenseElementsAttr: ...

class DenseI32ArrayAttr(Attribute):
    @staticmethod
    def get(values: Sequence[int]) -> DenseI32ArrayAttr: ...

class DenseI64ArrayAttr(Attribute):
    @staticmethod
    def get(values: Sequence[int]) -> DenseI64ArrayAttr: ...

class DictAttr(Attribute):
    @staticmethod
    def get(value: Mapping[str, Attribute] = ...) -> DictAttr: ...

class FlatSymbolRefAttr(Attribute):
    @staticmethod
    def get(value: str) -> FlatSymbolRefAttr: ...

class FloatAttr(Attribute):
    @staticmethod
    def get(type: Type, value: float) -> FloatAttr: ...

class IntegerAttr(Attribute):
    @staticmethod
    def get(type: Type, value: int) -> IntegerAttr: ...

class StridedLayoutAttr(Attribute):
    offset: int
    strides: list[int]
    @staticmethod
    def get(offset: int, strides: Sequence[int]) -> StridedLayoutAttr: ...

class StringAttr(Attribute):
    @staticmethod
    def get(value: str | bytes) -> StringAttr: ...

class TypeAttr(Attribute):
    @staticmethod
    def get(value: Type) -> TypeAttr: ...

class UnitAttr(Attribute):
    @staticmethod
    def get() -> UnitAttr: ...

# Affine maps

class AffineExpr: ...

class AffineDimExpr(AffineExpr):
    position: int
    @staticmethod
    def get(position: int) -> AffineDimExpr: ...

class AffineConstantExpr(AffineExpr):
    value: int
    @staticmethod
    def get(value: int) -> AffineConstantExpr: ...

class AffineBinaryExpr(AffineExpr):
    lhs: AffineExpr
    rhs: AffineExpr

class AffineAddExpr(AffineBinaryExpr): ...
class AffineMulExpr(AffineBinaryExpr): ...

class AffineMap:
    results: _List[AffineExpr]
    @staticmethod
    def get(dim_count: int, symbol_count: int, exprs: Sequence[AffineExpr]) -> AffineMap: ...

# Values, operations, blocks and modules

class AsmState:
    def __init__(self, op: _OperationBase) -> None: ...

class OpOperand:
    owner: OpView
    operand_number: int

class Value:
    type: Type
    owner: OpView | Block
    uses: Iterator[OpOperand]
    result_number: int  # Of an operation's result.
    arg_number: int  # Of a block's argument.
    def get_name(self, state: AsmState = ...) -> str: ...
    def replace_all_uses_with(self, other: Value) -> None: ...
    def replace_all_uses_except(self, other: Value, exceptions: Operation) -> None: ...
    def set_type(self, type: Type) -> None: ...

class OpOperandList(_List[Value]):
    def __setitem__(self, index: int, value: Value) -> None: ...

class OpResultList(_List[Value]):
    types: list[Type]

class BlockArgumentList(_List[Value]):
    types: list[Type]

class OpAttributeMap:
    def __contains__(self, name: str) -> bool: ...
    def __getitem__(self, name: str) -> Attribute: ...
    def __setitem__(self, name: str, attribute: Attribute) -> None: ...
    def __delitem__(self, name: str) -> None: ...
    def items(self) -> list[tuple[str, Attribute]]: ...

class WalkOrder(enum.Enum):
    PRE_ORDER = ...
    POST_ORDER = ...

class WalkResult(enum.Enum):
    ADVANCE = ...
    INTERRUPT = ...
    SKIP = ...

class _OperationBase:
    name: str
    context: Context
    location: Location
    operation: Operation
    opview: OpView
    parent: Operation  # None for a module.
    attributes: OpAttributeMap
    operands: OpOperandList
    results: OpResultList
    result: Value
    regions: _List[Region]
    def clone(self) -> OpView: ...
    def detach_from_parent(self) -> OpView: ...
    def erase(self) -> None: ...
    def get_asm(self, *, enable_debug_info: bool = False, use_local_scope: bool = False) -> str: ...
    def is_before_in_block(self, other: _OperationBase) -> bool: ...
    def move_after(self, other: _OperationBase) -> None: ...
    def move_before(self, other: _OperationBase) -> None: ...
    def verify(self) -> bool: ...
    def walk(
        self, callback: Callable[[Operation], WalkResult], walk_order: WalkOrder = ...
    ) -> None: ...
    def write_bytecode(self, file: IO[bytes]) -> None: ...

class Operation(_OperationBase):
    block: Block
    @staticmethod
    def create(
        name: str,
        results: Sequence[Type] | None = None,
        operands: Sequence[Value] | None = None,
        attributes: Mapping[str, Attribute] | None = None,
        successors: Sequence[Block] | None = None,
        regions: int = 0,
        loc: Location | None = None,
        ip: InsertionPoint | bool | None = None,
    ) -> Operation: ...

class OpView(_OperationBase): ...

class Region:
    blocks: _List[Block]

class Block:
    owner: OpView
    arguments: BlockArgumentList
    operations: _List[OpView]
    @staticmethod
    def create_at_start(
        parent: Region, arg_types: Sequence[Type] = ..., arg_locs: Sequence[Location] | None = None
    ) -> Block: ...
    def add_argument(self, type: Type, loc: Location) -> Value: ...
    def append(self, operation: _OperationBase) -> None: ...
    def append_to(self, region: Region) -> None: ...

class InsertionPoint(_Scope):
    current: ClassVar[InsertionPoint]
    block: Block
    def __init__(self, place: Block | _OperationBase, /) -> None: ...
    @staticmethod
    def after(operation: _OperationBase) -> InsertionPoint: ...
    @staticmethod
    def at_block_begin(block: Block) -> InsertionPoint: ...
    def insert(self, operation: _OperationBase) -> None: ...

class Module:
    body: Block
    context: Context
    operation: Operation
    @staticmethod
    def create() -> Module: ...
    @staticmethod
    def parse(asm: str | bytes) -> Module: ...

class SymbolTable:
    def __init__(self, operation: _OperationBase) -> None: ...
    def __contains__(self, name: str) -> bool: ...
    def __getitem__(self, name: str) -> OpView: ...
