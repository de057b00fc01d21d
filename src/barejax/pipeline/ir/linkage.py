"""Sets the linkage and the LLVM attributes of the functions that passes define."""

from barejax.mlir import ir


def make_internal(function: ir.Operation, *llvm_attributes: str) -> None:
    function.attributes["sym_visibility"] = ir.StringAttr.get("private")
    function.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
    set_llvm_attributes(function, *llvm_attributes)


def set_llvm_attributes(function: ir.Operation, *names: str) -> None:
    entries = [ir.StringAttr.get(name) for name in ("nounwind", *names)]
    function.attributes["llvm.passthrough"] = ir.ArrayAttr.get(entries)
