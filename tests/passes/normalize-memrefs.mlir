// RUN: barejax opt %s --pass normalize-memrefs --target aarch64-linux
//
// The memory plan takes over from a user's own allocations, so nothing is freed by hand.

// CHECK: memref.alloc()
// CHECK-NOT: memref.dealloc
// CHECK: return
func.func @main(%x: memref<8xf32>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 1, barejax.results = array<i64>} {
  %copy = memref.alloc() : memref<8xf32>
  memref.copy %x, %copy : memref<8xf32> to memref<8xf32>
  memref.dealloc %copy : memref<8xf32>
  return
}
