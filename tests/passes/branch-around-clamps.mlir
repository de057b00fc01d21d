// RUN: barejax opt %s --pass branch-around-clamps --target aarch64-linux
//
// `i = table[i]` must clamp each index. One unsigned comparison finds that it is in range, and the
// clamp moves to the side that is seldom taken.

// CHECK: arith.cmpi ult
// CHECK-NEXT: arith.constant true
// CHECK-NEXT: llvm.intr.expect
// CHECK-NEXT: scf.if
// CHECK-NEXT: scf.yield
// CHECK-NEXT: else
// CHECK-NEXT: arith.minsi
func.func @main(%table: tensor<100xi32>, %start: i32, %n: index) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = arith.constant 0 : i32
  %last = arith.constant 99 : i32
  %0 = scf.for %k = %c0 to %n step %c1 iter_args(%i = %start) -> i32 {
    %below = arith.minsi %i, %last : i32
    %clamped = arith.maxsi %below, %first : i32
    %index = arith.index_cast %clamped : i32 to index
    %next = tensor.extract %table[%index] : tensor<100xi32>
    scf.yield %next : i32
  }
  return %0 : i32
}
