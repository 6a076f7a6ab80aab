//! Asks for all the bits of `f32` in the products of a text. Unasked, a GPU rounds their factors to TF32.

use std::borrow::Cow;

use super::edits::Edits;
use super::operation::Operation;
use super::products::products;

/// A product that names a precision or an algorithm of its own keeps it.
pub(crate) fn with_exact_products(source: &str) -> Cow<'_, str> {
    let mut edits = Edits::default();
    for product in products(source) {
        make_exact(product.dialect, &product.operation, &mut edits);
    }
    if edits.is_empty() { source.into() } else { edits.apply(source).into() }
}

fn make_exact(dialect: &str, product: &Operation<'_>, edits: &mut Edits) {
    let is_f32 = |written: &&str| matches!(Operation::element(written), "f32" | "complex<f32>");
    if !product.types.iter().any(is_f32) || product.has("algorithm") {
        return;
    }
    let as_attributes = format!("#{dialect}<precision HIGHEST>, #{dialect}<precision HIGHEST>");
    let (written, exact) = match (product.list("precision"), product.list("precision_config")) {
        (Some(words), _) => (words, "HIGHEST, HIGHEST"),
        (None, Some(attributes)) => (attributes, &*as_attributes),
        (None, None) => {
            return product.add_attributes(&format!("precision_config = [{as_attributes}]"), edits);
        }
    };
    if !written.source[written.rest()].contains("HIGH") {
        edits.replace(written.rest(), exact);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn product(attributes: &str, element: &str) -> String {
        let matrix = format!("tensor<2x2x{element}>");
        format!("%y = stablehlo.dot %a, %b{attributes} : ({matrix}, {matrix}) -> {matrix}")
    }

    #[test]
    fn only_products_of_f32_that_ask_for_nothing_are_changed() {
        let exact = product(", precision = [HIGHEST, HIGHEST]", "f32");
        assert_eq!(with_exact_products(&product(", precision = [DEFAULT, DEFAULT]", "f32")), exact);
        for kept in [
            exact,
            product(", precision = [HIGH, HIGH]", "f32"),
            product(", algorithm = <lhs_precision_type = tf32>", "f32"),
            product("", "bf16"),
            format!("// {}", product("", "f32")),
        ] {
            assert_eq!(with_exact_products(&kept), kept);
        }
    }

    #[test]
    fn a_text_that_is_cut_anywhere_is_changed_at_most_once() {
        for attributes in ["", " {}", " {name = \"é\"}", ", precision = [DEFAULT, DEFAULT]"] {
            let whole = product(attributes, "f32");
            for (end, _) in whole.char_indices() {
                let once = with_exact_products(&whole[..end]);
                assert_eq!(with_exact_products(&once), once);
            }
        }
    }
}
