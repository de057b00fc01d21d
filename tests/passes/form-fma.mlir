// RUN: barejax opt %s --pass form-fma --target aarch64-linux
//
// `a * b + c` may be contracted, and `/ 3` becomes a product with the reciprocal in two parts,
// which rounds as the division does.

// CHECK: arith.mulf %arg0, %arg1 fastmath<contract>
// CHECK-NOT: arith.divf
// CHECK: math.fma
func.func @main(%a: f32, %b: f32, %c: f32) -> f32 {
  %three = arith.constant 3.0 : f32
  %0 = arith.mulf %a, %b : f32
  %1 = arith.addf %0, %c fastmath<contract> : f32
  %2 = arith.divf %1, %three : f32
  return %2 : f32
}
