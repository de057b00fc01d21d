// RUN: barejax opt %s --pass expand-math --target aarch64-linux
//
// `math.exp` becomes a call to a polynomial in the same module, which LLVM inlines.

// CHECK-NOT: math.exp
// CHECK: call @[[EXP:barejax.exp[^(]*]](%arg0)
// CHECK: func.func private @[[EXP]](
// CHECK: math.fma
func.func @power(%x: vector<4xf32>) -> vector<4xf32> {
  %0 = math.exp %x : vector<4xf32>
  return %0 : vector<4xf32>
}
