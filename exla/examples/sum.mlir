// A running sum, as a step: (input, state) -> (output, next state).
// Try it: seq 5 | exla stream sum.mlir
func.func @main(%x: tensor<i32>, %total: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %next = stablehlo.add %x, %total : tensor<i32>
  return %total, %next : tensor<i32>, tensor<i32>
}
