// RUN: barejax opt %s --pass generalize,fuse --target aarch64-linux
//
// Each element of `b` is read 256 times, in vectors along its rows. It is first copied into panels,
// so that those reads are contiguous. Packing is a part of `fuse`: set BAREJAX_DISABLE_PASSES=pack
// to see the product without it.

// CHECK: %[[PANELS:[0-9]+]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<16x256x16xf32>)
// CHECK: linalg.generic {{.*}} "reduction"
// CHECK: tensor.extract %[[PANELS]]
!matrix = tensor<256x256xf32>
func.func @main(%a: !matrix, %b: !matrix, %c: !matrix) -> !matrix {
  %0 = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%c : !matrix) -> !matrix
  return %0 : !matrix
}
