// RUN: barejax opt %s --pass choose-parallel-loops --target aarch64-linux
//
// Exported code has no threads, so the loop loses its mark. Without `--target`, it keeps it.

// CHECK: scf.for
// CHECK-NOT: barejax.parallel
// CHECK: return
func.func @main(%v: memref<f32>, %out: memref<64xf32>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 1, barejax.results = array<i64: 0>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 64 : index
  %item = memref.load %v[] : memref<f32>
  scf.for %i = %c0 to %n step %c1 {
    memref.store %item, %out[%i] : memref<64xf32>
  } {barejax.parallel = 2}
  return
}
