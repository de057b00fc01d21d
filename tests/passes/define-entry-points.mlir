// RUN: barejax opt %s --pass plan-memory,lower-signature,define-entry-points --target aarch64-linux
//
// Callers see two functions: one unpacks the buffers and runs the program, and one sizes its
// workspace.

// CHECK: func.func @barejax_entry(
// CHECK: call @barejax_main(
// CHECK: func.func @barejax_workspace(
// CHECK: call @workspace_size(
func.func @main(%x: memref<8xf32>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 1, barejax.results = array<i64>} {
  return
}
