//! A program gets the same repairs in every form that it comes in.

use exla::prelude::*;

use crate::common::{Outcome, each_plugin};

fn printed(executable: &Executable, inputs: &[Tensor]) -> Outcome<Vec<String>> {
    Ok(executable.run(inputs)?.to_host()?.iter().map(Tensor::to_string).collect())
}

fn check_faults(executable: &Executable) -> Outcome {
    let inputs = [13i8.into(), f32::NAN.into(), 95f32.into(), [1, 2, 3, 4, 5, 6].into(), 9.into()];
    let right = ["87", "false", "inf", "0.0", "NaN", "[5]", "[6]", "3", "[2, 0, 2, 0, 0, 0]"];
    assert_eq!(printed(executable, &inputs)?, right);
    Ok(())
}

fn fixture(name: &str) -> exla::Result<Program> {
    Program::from_file(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR")))
}

#[test]
fn text_the_generic_form_and_bytecode_give_the_right_values() {
    each_plugin(|client| {
        for name in ["faults.mlir", "faults-generic.mlir", "faults.mlirbc"] {
            println!("{name}");
            check_faults(&client.compile(&fixture(name)?)?)?;
        }
        Ok(())
    });
}

#[test]
fn a_dump_from_before_a_repair_is_compiled_again() {
    each_plugin(|client| {
        check_faults(&client.load(include_bytes!("../fixtures/faults-v1.exla"))?)?;
        assert_eq!((client.compile_stats().loads, client.compile_stats().compiles), (0, 1));
        Ok(())
    });
}

#[test]
fn a_shape_that_must_be_folded_is_the_only_constant_that_is() {
    each_plugin(|client| {
        for name in ["shapes.mlir", "shapes.mlirbc"] {
            let results = printed(&client.compile(&fixture(name)?)?, &[[1f32; 6].into()])?;
            assert_eq!(results, ["[[1.0, 1.0, 1.0], [1.0, 1.0, 1.0]]", "NaN"], "{name}");
        }
        Ok(())
    });
}
