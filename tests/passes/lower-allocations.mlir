// RUN: barejax opt %s --pass plan-memory,lower-signature,lower-allocations --target aarch64-linux
//
// The constant becomes bytes, and the stack array becomes an `llvm.alloca`.

// CHECK: llvm.mlir.global private constant @table("\01\02\03\04")
// CHECK: llvm.alloca
// CHECK: llvm.mlir.addressof @table
memref.global "private" constant @table : memref<4xi8> = dense<[1, 2, 3, 4]>
func.func @main(%x: memref<f32>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 1, barejax.results = array<i64>} {
  %table = memref.get_global @table : memref<4xi8>
  %copy = memref.alloc() : memref<4xi8>
  memref.copy %table, %copy : memref<4xi8> to memref<4xi8>
  return
}
