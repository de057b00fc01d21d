// RUN: barejax opt %s --pass inline --target aarch64-linux
//
// A call is replaced by the body of its function, which is then dropped.

func.func private @twice(%x: f32) -> f32 {
  %0 = arith.addf %x, %x : f32
  return %0 : f32
}

// CHECK-NOT: @twice
// CHECK: func.func @main
// CHECK-NEXT: arith.addf %arg0, %arg0
// CHECK-NEXT: return
func.func @main(%x: f32) -> f32 {
  %0 = call @twice(%x) : (f32) -> f32
  return %0 : f32
}
