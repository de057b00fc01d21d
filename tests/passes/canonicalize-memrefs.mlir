// RUN: barejax opt %s --pass canonicalize-memrefs --target aarch64-linux
//
// The cast and the size that is read through it are folded away.

// CHECK-NOT: memref.cast
// CHECK: memref.store %c8, %arg1[]
func.func @main(%x: memref<8xf32>, %out: memref<index>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 1, barejax.results = array<i64: 0>} {
  %c0 = arith.constant 0 : index
  %any = memref.cast %x : memref<8xf32> to memref<?xf32>
  %size = memref.dim %any, %c0 : memref<?xf32>
  memref.store %size, %out[] : memref<index>
  return
}
