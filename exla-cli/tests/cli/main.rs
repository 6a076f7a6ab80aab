//! Runs the `exla` command as a user would. `EXLA_TEST_BINARY` names another build to test.

/// One test for each `name: expression;`.
macro_rules! cases {
    ($($name:ident: $case:expr;)*) => {$(
        #[test]
        fn $name() {
            $case;
        }
    )*};
}

mod cache;
mod checkpoints;
mod devices;
mod dumps;
mod fixtures;
mod harness;
mod hooks;
mod install;
mod json_lines;
#[cfg(feature = "models")]
mod models;
mod outputs;
mod plugins;
mod profiles;
mod programs;
#[cfg(feature = "serve")]
mod serve;
mod signals;
mod stream;
mod tensor_files;
mod usage;
