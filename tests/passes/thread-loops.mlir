// RUN: barejax opt %s --pass thread-loops
//
// Row `i` of a triangle is all that iteration `i` writes, so the rows are cut into tasks.

// CHECK: scf.for %[[FIRST:.*]] = %c0 to
// CHECK: scf.for %[[I:.*]] = %[[FIRST]] to
// CHECK: scf.for {{.*}} = %c0 to %[[I]]
// CHECK: barejax.parallel
func.func @main(%x: memref<900xf32>, %out: memref<900x900xf32>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 1, barejax.results = array<i64: 0>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 900 : index
  scf.for %i = %c0 to %n step %c1 {
    scf.for %j = %c0 to %i step %c1 {
      %item = memref.load %x[%j] : memref<900xf32>
      memref.store %item, %out[%i, %j] : memref<900x900xf32>
    }
  }
  return
}
