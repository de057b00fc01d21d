// RUN: barejax opt %s --pass keep-late-branches --target aarch64-linux
//
// The condition waits for an exponential, and both choices are ready long before. As a branch, the
// processor can guess and run ahead. The intrinsic keeps LLVM from turning it back.

// CHECK-NOT: arith.select
// CHECK: scf.if
// CHECK-NEXT: llvm.call_intrinsic "llvm.sideeffect"
func.func @main(%start: f32, %limit: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %start) -> f32 {
    %trial = arith.addf %x, %x : f32
    %error = math.exp %trial : f32
    %accept = arith.cmpf olt, %error, %limit : f32
    %next = arith.select %accept, %trial, %x : f32
    scf.yield %next : f32
  }
  return %0 : f32
}
