//! Finds the products in a text.

use super::lexer::{Lexer, Token};
use super::operation::Operation;

const PRODUCTS: [&str; 4] = ["dot", "dot_general", "convolution", "dynamic_conv"];
/// To write a smaller matrix costs a GPU less than to launch a kernel.
const LARGE: usize = 1 << 19;

pub(super) struct Product<'a> {
    pub dialect: &'a str,
    name: &'a str,
    pub operation: Operation<'a>,
}

pub(super) fn products(source: &str) -> impl Iterator<Item = Product<'_>> {
    let mut lexer = Lexer::new(source);
    std::iter::from_fn(move || {
        loop {
            let name = match lexer.next() {
                Ok(Token::End) | Err(_) => return None,
                Ok(Token::Word(name) | Token::Text(name)) => name,
                Ok(_) => continue,
            };
            if let Some((dialect @ ("stablehlo" | "mhlo"), name)) = name.split_once('.')
                && PRODUCTS.contains(&name)
                && let Some(operation) = Operation::read(lexer.clone())
            {
                return Some(Product { dialect, name, operation });
            }
        }
    })
}

/// Whether a single row is multiplied by a large matrix that is stored as `[in, out]`.
pub(crate) fn has_row_times_columns(source: &str) -> bool {
    products(source).any(|product| product.is_row_times_columns())
}

impl Product<'_> {
    fn is_row_times_columns(&self) -> bool {
        let (Some(summed), [left, right]) = (self.summed_axes(), &self.operation.types[..]) else {
            return false;
        };
        let sizes = [left, right].map(|written| Operation::sizes(written));
        [(0, 1), (1, 0)].into_iter().any(|(row, matrix)| {
            let [inputs, outputs] = sizes[matrix][..] else { return false };
            let is_row = sizes[row].iter().filter(|&&size| size != 1).eq([&inputs]);
            is_row && summed[matrix] == [0] && inputs.saturating_mul(outputs) >= LARGE
        })
    }

    /// Those of the left side, and those of the right.
    fn summed_axes(&self) -> Option<[Vec<i64>; 2]> {
        let operation = &self.operation;
        if self.name == "dot" {
            let left_rank = Operation::sizes(operation.types.first()?).len();
            return Some([vec![left_rank as i64 - 1], vec![0]]);
        }
        if let Some(both) = operation.inside.clone().after_key("contracting_dims") {
            return both.numbers().first_chunk().cloned();
        }
        let left = operation.list("lhs_contracting_dimensions")?;
        let right = operation.list("rhs_contracting_dimensions")?;
        Some([left, right].map(|axes| axes.numbers().concat()))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn is_found(operation: &str, left: &str, right: &str) -> bool {
        let types = format!("(tensor<{left}xf32>, tensor<{right}xf32>) -> tensor<1024xf32>");
        has_row_times_columns(&format!("%y = {operation} : {types}"))
    }

    #[test]
    fn only_one_row_times_a_large_matrix_along_its_first_axis_is_found() {
        let usual = |axes| format!("stablehlo.dot_general %a, %b, contracting_dims = {axes}");
        let generic = r#""stablehlo.dot_general"(%a, %b) {dot_dimension_numbers = #stablehlo.dot<
            lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}"#;
        assert!(is_found(&usual("[0] x [0]"), "1024", "1024x1024"));
        assert!(is_found(&usual("[0] x [2]"), "1024x1024", "1x1x1024"));
        assert!(is_found(generic, "1x1024", "1024x1024"));
        assert!(is_found("stablehlo.dot %a, %b", "1x1024", "1024x1024"));

        assert!(!is_found(&usual("[0] x [1]"), "1024", "1024x1024"));
        assert!(!is_found(&usual("[0] x [0]"), "64", "64x1024"));
        assert!(!is_found(generic, "2x1024", "1024x1024"));
        assert!(!is_found("stablehlo.dot %a, %b", "1024x1024", "1024"));
    }
}
