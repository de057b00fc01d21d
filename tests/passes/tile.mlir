// RUN: barejax opt %s --pass generalize,fuse,tile --target aarch64-linux
//
// The exponentials and their row sums run in one loop over tiles of rows, so the exponentials stay
// in the cache. The mark says that threads may share the tiles.

// CHECK: scf.for
// CHECK: math.exp
// CHECK-NOT: scf.for
// CHECK: arith.addf
// CHECK: tensor.insert_slice
// CHECK: } {barejax.parallel
!matrix = tensor<1024x1024xf32>
func.func @main(%x: !matrix) -> tensor<1024xf32> {
  %room = tensor.empty() : !matrix
  %powers = linalg.map { math.exp } ins(%x : !matrix) outs(%room : !matrix)
  %zeros = tensor.empty() : tensor<1024xf32>
  %zero = arith.constant 0.0 : f32
  %start = linalg.fill ins(%zero : f32) outs(%zeros : tensor<1024xf32>) -> tensor<1024xf32>
  %sums = linalg.reduce { arith.addf } ins(%powers : !matrix) outs(%start : tensor<1024xf32>)
                                       dimensions = [1]
  return %sums : tensor<1024xf32>
}
