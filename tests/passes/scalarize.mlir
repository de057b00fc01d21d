// RUN: barejax opt %s --pass scalarize --target cortex-m0
//
// The product becomes a loop over the rows around one that sums. That starts from the fill's value.

// CHECK-NOT: linalg
// CHECK: scf.for %[[ROW:.*]] = %{{.*}} to %c4
// CHECK: %[[SUM:.*]] = scf.for %[[K:.*]] = %{{.*}} to %c8{{.*}} iter_args(%{{.*}} = %c0_i32)
// CHECK: memref.load %arg0[%[[ROW]], %[[K]]]
// CHECK: memref.store %[[SUM]], %arg2[%[[ROW]]]
// CHECK: barejax.independent
func.func @main(%w: memref<4x8xi32>, %x: memref<8xi32>, %y: memref<4xi32>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 2, barejax.results = array<i64: 0>} {
  %zero = arith.constant 0 : i32
  linalg.fill ins(%zero : i32) outs(%y : memref<4xi32>)
  linalg.generic {
    indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
    iterator_types = ["parallel", "reduction"]
  } ins(%w, %x : memref<4x8xi32>, memref<8xi32>) outs(%y : memref<4xi32>) {
  ^bb0(%a: i32, %b: i32, %total: i32):
    %product = arith.muli %a, %b : i32
    %sum = arith.addi %total, %product : i32
    linalg.yield %sum : i32
  }
  return
}
