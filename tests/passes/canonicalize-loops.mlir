// RUN: barejax opt %s --pass canonicalize-loops --target aarch64-linux
//
// `while i < n: x += x; i += 1` only counts, so it becomes an `scf.for`, whose bounds later passes
// can read.

// CHECK-NOT: scf.while
// CHECK: scf.for
// CHECK: arith.addf
func.func @main(%x: f32, %n: i32) -> f32 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %0:2 = scf.while (%i = %c0, %y = %x) : (i32, f32) -> (i32, f32) {
    %go = arith.cmpi slt, %i, %n : i32
    scf.condition(%go) %i, %y : i32, f32
  } do {
  ^body(%i: i32, %y: f32):
    %next = arith.addi %i, %c1 : i32
    %twice = arith.addf %y, %y : f32
    scf.yield %next, %twice : i32, f32
  }
  return %0#1 : f32
}
