// RUN: barejax opt %s --pass plan-memory,lower-signature,build-descriptors --target aarch64-linux
//
// Upstream's conversions expect a memref to be a struct of two pointers, an offset, sizes and
// strides. It is built for each memref that is left.

// CHECK: llvm.mlir.zero : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>
// CHECK: llvm.insertvalue %arg2, %{{.*}}[1]
// CHECK: builtin.unrealized_conversion_cast %{{.*}} : !llvm.struct<{{.*}}> to memref<8xf32>
func.func @main(%x: memref<8xf32>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 1, barejax.results = array<i64>} {
  return
}
