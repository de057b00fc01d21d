// RUN: barejax opt %s --pass canonicalize --target aarch64-linux
//
// The two equal products become one, which moves out of the loop, and `* 1.0` is folded away.

// CHECK: %[[SQUARE:.*]] = arith.mulf %arg0, %arg0
// CHECK-NEXT: %[[BOTH:.*]] = arith.addf %[[SQUARE]], %[[SQUARE]]
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.addf %{{.*}}, %[[BOTH]]
// CHECK-NEXT: scf.yield
func.func @main(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> f32 {
    %a = arith.mulf %x, %x : f32
    %b = arith.mulf %x, %x : f32
    %both = arith.addf %a, %b : f32
    %same = arith.mulf %both, %one : f32
    %next = arith.addf %sum, %same : f32
    scf.yield %next : f32
  }
  return %0 : f32
}
