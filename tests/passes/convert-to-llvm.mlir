// RUN: barejax opt %s --pass convert-to-llvm --target cortex-m4
//
// Everything is now in the LLVM dialect, and `index` has the width of the target's pointers.

// CHECK: llvm.func @twice(%arg0: i32) -> i32
// CHECK-NEXT: llvm.add %arg0, %arg0
// CHECK-NEXT: llvm.return
func.func @twice(%n: index) -> index {
  %0 = arith.addi %n, %n : index
  return %0 : index
}
