//! `exla stream` under replicas and under a mesh.

use exla::files::TensorFile;

use crate::harness::{Folder, exla};

/// Outputs the sum so far, to which `ADDED` is added.
const STEP: &str = r#"module attributes {mhlo.num_replicas = 2 : i32} {
  func.func @main(%x: tensor<f32>, %sum: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
    %all = "stablehlo.all_reduce"(%x) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<f32>) -> tensor<f32>
    %0 = stablehlo.add ADDED, %sum : tensor<f32>
    return %0, %0 : tensor<f32>, tensor<f32>
  }
}"#;

const ON_MESH: &str = r#"module attributes {mhlo.num_partitions = 2 : i32} {
  sdy.mesh @mesh = <["x"=2]>
  func.func @main(%x: tensor<2xf32>, %sum: tensor<2xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> (tensor<2xf32>, tensor<2xf32>) {
    %0 = stablehlo.add %x, %sum : tensor<2xf32>
    return %0, %0 : tensor<2xf32>, tensor<2xf32>
  }
}"#;

fn saved(folder: &Folder) -> Vec<String> {
    let mut file = TensorFile::open(folder.path("s.npz")).unwrap();
    let keys: Vec<_> = file.keys().map(String::from).collect();
    keys.iter().map(|key| file.read(key).unwrap().to_string()).collect()
}

#[test]
fn replicas_that_agree_save_one_state_which_opens_on_one_device() {
    let call = exla("stream p --state ten.npy --save-state s.npz")
        .file("p", STEP.replace("ADDED", "%all"));
    let folder = call.stdin("[1, 2]\n[3, 4]\n").prints("[13.0, 13.0]\n[20.0, 20.0]\n");
    assert_eq!(saved(&folder), ["20.0"]);
    folder.exla("stream sum.mlir --state s.npz").stdin("1\n").prints("21.0\n");
}

#[test]
fn replicas_that_differ_save_one_state_after_another_and_go_on_from_those() {
    let folder = exla("compile p --stream --output p.exla")
        .file("p", STEP.replace("ADDED", "%x"))
        .prints("");
    folder.exla("stream p --save-state s.npz").stdin("[1, 2]\n").prints("[1.0, 2.0]\n");
    assert_eq!(saved(&folder), ["1.0", "2.0"]);
    folder
        .exla("stream p.exla --inputs 1 --state s.npz")
        .stdin("[10, 20]\n")
        .prints("[11.0, 22.0]\n");
    folder.exla("stream p").stdin("1\n").fails(&["line 1"]);
}

#[test]
fn a_mesh_takes_gives_and_saves_whole_tensors() {
    let call = exla("stream p --state x.npy --save-state s.npz").file("p", ON_MESH);
    let folder = call.stdin("[1, 2]\n[1, 2]\n").prints("[2.0, 4.5]\n[3.0, 6.5]\n");
    assert_eq!(saved(&folder), ["[3.0, 6.5]"]);
}
