// RUN: barejax opt %s --pass hoist-appends --target aarch64-linux
//
// Each of the `n` iterations appends one row, so the array gets room for all of them at once.

// CHECK: tensor.concat
// CHECK: scf.for
// CHECK-NOT: tensor.concat
// CHECK: tensor.insert_slice
func.func @main(%start: tensor<?xf32>, %row: tensor<2xf32>, %n: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0:2 = scf.while (%i = %c0, %list = %start) : (index, tensor<?xf32>) -> (index, tensor<?xf32>) {
    %more = arith.cmpi slt, %i, %n : index
    scf.condition(%more) %i, %list : index, tensor<?xf32>
  } do {
  ^bb0(%i: index, %list: tensor<?xf32>):
    %longer = tensor.concat dim(0) %list, %row : (tensor<?xf32>, tensor<2xf32>) -> tensor<?xf32>
    %next = arith.addi %i, %c1 : index
    scf.yield %next, %longer : index, tensor<?xf32>
  }
  return %0#1 : tensor<?xf32>
}
