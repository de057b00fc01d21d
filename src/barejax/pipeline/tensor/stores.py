"""Takes stores out of the regions that have kept upstream's folds off them."""

from barejax.emit import conventions
from barejax.mlir import ir
from barejax.pipeline.ir import traversal


def unwrap_stores(function: ir.Operation) -> None:
    """No `canonicalize` may run on the tensors afterwards."""
    regions = [x for x in traversal.nested(function) if x.name == "scf.execute_region"]
    for shield in [x for x in regions if conventions.STORE in x.attributes]:
        *body, last = traversal.operations(traversal.body_of(shield))
        for operation in body:
            operation.move_before(shield)
            if operation.name in traversal.UPDATES:
                operation.attributes[conventions.STORE] = ir.UnitAttr.get()
        shield.result.replace_all_uses_with(last.operands[0])
        shield.erase()
