// RUN: barejax opt %s --pass select-to-branch --target aarch64-linux
//
// A `select` would pass over every element. A branch costs nothing on the side whose array is
// already in place.

// CHECK: scf.if %arg0
// CHECK-NEXT: scf.yield %arg1
// CHECK-NEXT: else
// CHECK-NEXT: scf.yield %arg2
func.func @main(%p: i1, %a: tensor<100xf32>, %b: tensor<100xf32>) -> tensor<100xf32> {
  %0 = arith.select %p, %a, %b : tensor<100xf32>
  return %0 : tensor<100xf32>
}
