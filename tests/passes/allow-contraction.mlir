// RUN: barejax opt %s --pass allow-contraction --target aarch64-linux
//
// Two products meet in the difference, so both are rounded and equal ones cancel. The sum may fuse.

// CHECK: arith.subf %0, %1 : f32
// CHECK: arith.addf %2, %3 fastmath<contract>
func.func @main(%a: f32, %b: f32, %c: f32) -> f32 {
  %0 = arith.mulf %a, %b : f32
  %1 = arith.mulf %b, %c : f32
  %2 = arith.subf %0, %1 : f32
  %3 = arith.mulf %a, %c : f32
  %4 = arith.addf %2, %3 : f32
  return %4 : f32
}
