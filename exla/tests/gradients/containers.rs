//! What can be differentiated by, and what comes back.

use std::collections::{BTreeMap, HashMap};

use exla::prelude::*;

use crate::check::{check_known, numbers};
use crate::common::each_plugin;

#[derive(Clone, Debug, PartialEq, Container)]
struct Layer<T> {
    weight: T,
    bias: Option<T>,
    #[container(keep)]
    power: i32,
}

#[test]
fn tuples_and_lists_get_a_gradient_for_each_leaf() {
    each_plugin(|client| {
        let jit = client.jit(|at: (Expr, Vec<Expr>, Expr)| {
            value_and_grad(&at, |(a, list, _unused)| a * list[0] + list[1].square())
        });
        let (value, gradient) = jit.call((2.0, vec![3.0, 5.0], Tensor::from([1.0, 1.0])))?;
        assert_eq!(numbers(&value)?, [31.0]);
        assert_eq!(numbers(&gradient)?, [3.0, 2.0, 10.0, 0.0, 0.0]);
        Ok(())
    });
}

#[test]
fn maps_keep_their_keys() {
    each_plugin(|client| {
        let entries = |a: f64, b: f64| [("a".to_owned(), a.into()), ("b".to_owned(), b.into())];
        let maps = |a, b, c, d| -> (BTreeMap<String, Tensor>, HashMap<String, Tensor>) {
            (entries(a, b).into(), entries(c, d).into())
        };
        let jit = client.jit(|at: (BTreeMap<String, Expr>, HashMap<String, Expr>)| {
            grad(&at, |(x, y)| x["a"] * y["b"] - x["b"] * y["a"])
        });
        assert_eq!(jit.call(maps(1.0, 2.0, 3.0, 4.0))?.to_host()?, maps(4.0, -3.0, -2.0, 1.0));
        Ok(())
    });
}

#[test]
fn derived_structs_come_back_whole_with_what_else_was_returned() {
    let layers = |first: f64, bias: f64, second: f64| {
        vec![
            Layer { weight: Tensor::from(first), bias: Some(bias.into()), power: 2 },
            Layer { weight: second.into(), bias: None, power: 1 },
        ]
    };
    each_plugin(|client| {
        let jit = client.jit(|(layers, x): (Vec<Layer<Expr>>, Expr)| {
            value_and_grad_with_aux(&layers, |layers| {
                let mut seen = vec![x];
                for Layer { weight, bias, power } in layers {
                    let scaled = seen[seen.len() - 1] * weight.pow(power);
                    seen.push(bias.map_or(scaled, |bias| scaled + bias));
                }
                (seen[2], seen)
            })
        });
        let (value, seen, gradient) = jit.call((layers(3.0, 1.0, 5.0), 2.0))?;
        assert_eq!(numbers(&(value, seen))?, [95.0, 2.0, 19.0, 95.0]);
        assert_eq!(gradient.to_host()?, layers(60.0, 5.0, 19.0));
        Ok(())
    });
}

#[test]
fn each_leaf_gets_its_own_type_and_integers_get_zeros() {
    each_plugin(|client| {
        let jit = client.jit(|at: (Expr, Expr, Expr, Expr)| {
            grad(&at, |(x, n, on, z)| on.select(x * n.convert::<f32>(), 0) + z.square().real())
        });
        let found = jit.call((2.0f32, 3, true, exla::Complex32::new(1.0, 2.0)))?.to_host()?;
        let unconjugated = exla::Complex32::new(2.0, 4.0);
        assert_eq!(found, (3.0f32.into(), 0.into(), false.into(), unconjugated.into()));
        Ok(())
    });
}

#[test]
fn a_value_is_differentiated_only_where_it_is_the_argument() {
    check_known([
        known!(x = [3.0] => x * grad(&x, |inner| (inner * x).sum(0)).stop_gradient(); [3.0]),
        known!(x = [3.0] => x * grad(&x, |inner| (inner + x).sum(0)); [1.0]),
        known!(x = [3.0] => grad(&(x, x), |(a, b)| (a * a * b).sum(0)).1; [6.0]),
        known!(x = [3.0] => x + grad(&x, |_| constant(1.0)); [1.0]),
        known!(x = [3.0] => value_and_grad_with_aux(&x, |x| (x.sum(0), x * x)).1; [6.0]),
    ]);
}
