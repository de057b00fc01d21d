// RUN: barejax opt %s --pass eliminate-bounds-checks --target aarch64-linux
//
// The loop runs over the array's own length, so the clamp of its index can never act.

// CHECK: scf.for %[[I:.*]] = %c0
// CHECK-NEXT: tensor.extract %arg0[%[[I]]]
func.func @main(%x: tensor<?xf32>, %start: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %last = arith.subi %n, %c1 : index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %start) -> f32 {
    %below = arith.minsi %i, %last : index
    %clamped = arith.maxsi %below, %c0 : index
    %item = tensor.extract %x[%clamped] : tensor<?xf32>
    %next = arith.addf %sum, %item : f32
    scf.yield %next : f32
  }
  return %0 : f32
}
