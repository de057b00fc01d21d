// RUN: barejax opt %s --pass plan-memory,lower-signature,vectorize,define-entry-points,lower-control-flow --target aarch64-linux
//
// A failed check, which `vectorize` has turned into an exit inside an `scf.if`, becomes a block
// that returns the failure's status.

// CHECK: cf.cond_br
// CHECK: return %c16_i32
// CHECK: return %c0_i32
func.func @main(%ok: memref<i1>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 1, barejax.results = array<i64>} {
  %flag = memref.load %ok[] : memref<i1>
  cf.assert %flag, "ValueError: not ok"
  return
}
