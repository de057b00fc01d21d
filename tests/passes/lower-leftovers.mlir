// RUN: barejax opt %s --pass lower-leftovers --target aarch64-linux
//
// A linalg operation that `vectorize` has not taken becomes a plain loop.

// CHECK-NOT: linalg.fill
// CHECK: scf.for
// CHECK-NEXT: memref.store
func.func @main(%v: memref<f32>, %out: memref<64xf32>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 1, barejax.results = array<i64: 0>} {
  %item = memref.load %v[] : memref<f32>
  linalg.fill ins(%item : f32) outs(%out : memref<64xf32>)
  return
}
