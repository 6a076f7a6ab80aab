mod bindings;
mod workspace;
fn main() {
    bindings::generate(false).unwrap()
}
