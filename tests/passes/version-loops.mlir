// RUN: barejax opt %s --pass version-loops --target aarch64-linux
//
// Whether `x[i]` is in range depends on `n`. One test before the loop chooses between a version
// without the clamp and the original.

// CHECK: scf.if
// CHECK-NEXT: scf.for %[[I:.*]] = %c0
// CHECK-NEXT: tensor.extract %arg0[%[[I]]]
// CHECK: } else {
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.minsi
func.func @main(%x: tensor<100xf32>, %n: index, %start: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = arith.constant 99 : index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %start) -> f32 {
    %below = arith.minsi %i, %last : index
    %clamped = arith.maxsi %below, %c0 : index
    %item = tensor.extract %x[%clamped] : tensor<100xf32>
    %next = arith.addf %sum, %item : f32
    scf.yield %next : f32
  }
  return %0 : f32
}
