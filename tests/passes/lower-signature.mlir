// RUN: barejax opt %s --pass plan-memory,lower-signature --target aarch64-linux
//
// The function now takes the context, the workspace, a pointer for each array and each dynamic
// size, and returns a status.

// CHECK: func.func private @barejax_main(%arg0: !llvm.ptr, %arg1: !llvm.ptr {llvm.noalias},
// CHECK-SAME: %arg2: !llvm.ptr {llvm.noalias}, %arg3: index) -> i32
// CHECK: builtin.unrealized_conversion_cast %arg2, %arg3 : !llvm.ptr, index to memref<?x3xf32>
// CHECK: return %c0_i32
func.func @main(%x: memref<?x3xf32>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 1, barejax.results = array<i64>} {
  return
}
