// RUN: barejax opt %s --pass generalize,pad-in-place,fuse,stream-rows --target cortex-m4
//
// A filter of three taps needs only three rows of its input at a time.

// CHECK-NOT: tensor<66x32xf32>
// CHECK: scf.for {{.*}} -> (tensor<3x32xf32>, tensor<64x32xf32>)
// CHECK: {barejax.shifts}
!image = tensor<64x32xf32>
func.func @main(%x: !image, %taps: tensor<3xf32>) -> !image {
  %zero = arith.constant 0.0 : f32
  %room = tensor.empty() : !image
  %squares = arith.mulf %x, %x : !image
  %padded = tensor.pad %squares low[1, 0] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : !image to tensor<66x32xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%room : !image) -> !image
  %sums = linalg.generic {
    indexing_maps = [affine_map<(i, j, k) -> (k)>, affine_map<(i, j, k) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%taps : tensor<3xf32>) outs(%zeros : !image) {
  ^bb0(%tap: f32, %sum: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %k = linalg.index 2 : index
    %row = arith.addi %i, %k : index
    %item = tensor.extract %padded[%row, %j] : tensor<66x32xf32>
    %term = arith.mulf %item, %tap : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> !image
  return %sums : !image
}
