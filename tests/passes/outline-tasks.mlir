// RUN: barejax opt %s --pass plan-memory,lower-signature,vectorize,outline-tasks --target aarch64-linux
//
// The loop's body becomes a task, which reads what it needs from a closure. `barejax_parallel`
// shares the iterations among threads.

// CHECK: func.func private @barejax_main
// CHECK: call @barejax_parallel
// CHECK: func.func private @barejax_task_0(%arg0: !llvm.ptr, %arg1: i64, %arg2: i64)
// CHECK: llvm.store
func.func @main(%v: memref<f32>, %out: memref<64xf32>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 1, barejax.results = array<i64: 0>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 64 : index
  %item = memref.load %v[] : memref<f32>
  scf.for %i = %c0 to %n step %c1 {
    memref.store %item, %out[%i] : memref<64xf32>
  } {barejax.parallel = 2}
  return
}
