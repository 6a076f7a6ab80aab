//! A graph that grows by random operations, each with the value that it must give.
//!
//! All values are small whole numbers, NaN, infinities or negative zeros. So every type is exact,
//! whatever the order of a sum.

use std::fmt;
use std::ops::RangeInclusive;

use exla::prelude::*;
use rand::prelude::*;

use super::{arithmetic, blocks, edges, loops, shapes, sliding};
use crate::reference::*;

pub const ELEMENTS: [ElementType; 10] = [F32, F32, F32, S32, S32, F64, S64, S8, U8, S16];

pub const SPECIALS: [f64; 5] = [NAN, INF, -INF, -0.0, 0.0];

/// Adds a node or several, unless that does not fit the operands that were drawn.
pub type Draw = fn(&mut Graph) -> Option<usize>;

/// Traces a node from the earlier ones and the arguments.
type Build = Box<dyn Fn(&[Expr], &[Expr]) -> Expr + Send + Sync>;

pub struct Graph {
    pub random: StdRng,
    pub inputs: Vec<Tensor>,
    /// The arguments that start a loop's counter. With another value, the loop might never end.
    pub counters: Vec<usize>,
    /// Whether its floats may be among the [`SPECIALS`].
    pub has_specials: bool,
    /// It has a sum of floats, whose zeros may have either sign.
    pub has_loose_zeros: bool,
    number: u64,
    nodes: Vec<Node>,
    /// The results of whole operations, without the operands that were made for them.
    chain: Vec<usize>,
    extra_result: Option<usize>,
}

struct Node {
    text: String,
    value: Tensor,
    build: Build,
}

impl Graph {
    pub fn random(number: u64) -> Self {
        let random = StdRng::seed_from_u64(number);
        let mut graph = Self {
            random,
            inputs: vec![],
            counters: vec![],
            has_specials: !number.is_multiple_of(3),
            has_loose_zeros: false,
            number,
            nodes: vec![],
            chain: vec![],
            extra_result: None,
        };
        let element = graph.choose(&ELEMENTS);
        let shape: Vec<_> = (0..graph.size(1..=3)).map(|_| graph.size(1..=5)).collect();
        let value = graph.numbers(element, &shape, -5..=5);
        graph.chain = vec![graph.argument(value)];

        // Each graph has a few kinds of operation, so that these meet each other often.
        let all = [
            arithmetic::DRAWS,
            edges::DRAWS,
            blocks::DRAWS,
            loops::DRAWS,
            shapes::DRAWS,
            sliding::DRAWS,
        ]
        .concat();
        let kinds: Vec<_> = (0..graph.size(2..=6)).map(|_| graph.choose(&all)).collect();
        let length = graph.size(3..=9);
        for _ in 0..100 {
            let nodes = graph.nodes.len();
            let inputs = graph.inputs.len();
            match graph.choose(&kinds)(&mut graph) {
                Some(made) => graph.chain.push(made),
                None => {
                    graph.nodes.truncate(nodes);
                    graph.inputs.truncate(inputs);
                }
            }
            if graph.chain.len() > length {
                break;
            }
        }
        // A value that is a result is in memory, and is fused with less.
        graph.extra_result = graph.chance(3).then(|| graph.any());
        graph
    }

    /// Every node's expression.
    pub fn trace(&self, inputs: &[Expr]) -> Vec<Expr> {
        let mut all = Vec::new();
        for node in &self.nodes {
            let expr = (node.build)(&all, inputs);
            assert_eq!(&expr.spec(), node.value.spec(), "v{} of {self}", all.len());
            all.push(expr);
        }
        all
    }

    pub fn results(&self) -> Vec<usize> {
        self.chain.last().copied().into_iter().chain(self.extra_result).collect()
    }

    /// For each argument, the last node of its type and shape.
    pub fn next_inputs(&self) -> Vec<usize> {
        let last =
            |input: &Tensor| self.nodes.iter().rposition(|node| node.value.spec() == input.spec());
        self.inputs.iter().flat_map(last).collect()
    }

    pub fn value(&self, node: usize) -> &Tensor {
        &self.nodes[node].value
    }

    /// Mostly the latest result. Gives its value in `f64`, in which nothing overflows, and its type.
    pub fn operand(&mut self) -> (usize, Tensor, ElementType) {
        let node = if self.chance(5) { self.any() } else { self.chain[self.chain.len() - 1] };
        (node, self.wide(node), element(self.value(node)))
    }

    /// The same, for an operation that adds up its elements in any order.
    pub fn summand(&mut self) -> (usize, Tensor, ElementType) {
        let operand = self.operand();
        self.has_loose_zeros |= operand.2.is_float();
        operand
    }

    pub fn any(&mut self) -> usize {
        *self.chain.choose(&mut self.random).expect("there is an argument")
    }

    pub fn wide(&self, node: usize) -> Tensor {
        cast(self.value(node), F64)
    }

    /// Adds a node whose value is `wide`, wrapped around into `element`, unless that is too large.
    pub fn add(
        &mut self,
        text: String,
        (wide, element): (Tensor, ElementType),
        build: impl Fn(&[Expr]) -> Expr + Send + Sync + 'static,
    ) -> Option<usize> {
        (element.is_float() || values(&wide).iter().all(|x| x.is_finite())).then_some(())?;
        let value =
            tensor(element, dims(&wide), values(&wide).into_iter().map(|x| wrap(x, element)));
        let is_small = |x: &f64| x.abs() < 300.0 || !x.is_finite() || element.size() < 4;
        if value.spec().element_count() > 150
            || value.spec().rank() > 5
            || !values(&value).iter().all(is_small)
        {
            return None;
        }
        self.nodes.push(Node { text, value, build: Box::new(move |earlier, _| build(earlier)) });
        Some(self.nodes.len() - 1)
    }

    /// An argument or a constant.
    pub fn given(&mut self, value: Tensor) -> usize {
        if !self.chance(3) {
            return self.argument(value);
        }
        let fixed = value.clone();
        self.nodes.push(Node {
            text: "constant".into(),
            value,
            build: Box::new(move |_, _| constant(fixed.clone())),
        });
        self.nodes.len() - 1
    }

    /// A node of this type and shape. Where it can, it is a part of an earlier value, whose memory
    /// the compiler may then write over too soon.
    pub fn shaped(&mut self, wanted: ElementType, shape: &[usize]) -> Option<usize> {
        let source = if self.chance(2) { self.operand().0 } else { self.any() };
        if *self.value(source).spec() == Typespec::new(wanted, shape) && self.chance(2) {
            return Some(source);
        }
        let value = self.wide(source);
        let count = shape.iter().product::<usize>();
        let shape = shape.to_vec();
        if self.chance(4)
            || element(self.value(source)) != wanted
            || value.spec().element_count() < count
        {
            let value = self.numbers(wanted, &shape, -4..=4);
            return Some(self.given(value));
        }
        if dims(&value).len() == shape.len()
            && dims(&value).iter().zip(&shape).all(|(room, size)| size <= room)
        {
            let starts: Vec<_> = dims(&value)
                .iter()
                .zip(&shape)
                .map(|(room, size)| self.size(0..=room - size))
                .collect();
            let part = table(F64, &shape, |i| at(&value, &shifted(i, &starts)));
            return self.add(format!("v{source} from {starts:?}"), (part, wanted), move |x| {
                let ranges = starts.iter().zip(&shape).enumerate();
                ranges
                    .fold(x[source], |x, (axis, (&start, size))| x.slice(axis, start..start + size))
            });
        }
        let start = self.size(0..=value.spec().element_count() - count);
        let part = tensor(F64, &shape, values(&value)[start..][..count].to_vec());
        self.add(format!("v{source} flat from {start}"), (part, wanted), move |x| {
            x[source]
                .reshape([value.spec().element_count()])
                .slice(0, start..start + count)
                .reshape(&shape[..])
        })
    }

    /// Random whole numbers, wrapped around into the type, and perhaps some special floats.
    pub fn numbers(
        &mut self,
        element: ElementType,
        shape: &[usize],
        range: RangeInclusive<i64>,
    ) -> Tensor {
        let count = shape.iter().product();
        let draw = |_| match element.is_float() && self.has_specials && self.chance(6) {
            true => self.choose(&SPECIALS),
            false => wrap(self.number(range.clone()) as f64, element),
        };
        tensor(element, shape, Vec::from_iter((0..count).map(draw)))
    }

    pub fn number(&mut self, range: RangeInclusive<i64>) -> i64 {
        self.random.random_range(range)
    }

    pub fn size(&mut self, range: RangeInclusive<usize>) -> usize {
        self.random.random_range(range)
    }

    /// True once in this many times.
    pub fn chance(&mut self, times: u32) -> bool {
        self.random.random_ratio(1, times)
    }

    pub fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).expect("there are choices")
    }

    pub fn axis_of(&mut self, value: &Tensor) -> Option<usize> {
        (0..dims(value).len()).choose(&mut self.random)
    }

    fn argument(&mut self, value: Tensor) -> usize {
        let position = self.inputs.len();
        self.inputs.push(value.clone());
        self.nodes.push(Node {
            text: "argument".into(),
            value,
            build: Box::new(move |_, inputs| inputs[position]),
        });
        self.nodes.len() - 1
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "graph {}, with the results {:?}", self.number, self.results())?;
        for (at, Node { text, value, .. }) in self.nodes.iter().enumerate() {
            writeln!(f, "  v{at} = {text}: {value:?}")?;
        }
        Ok(())
    }
}

/// What an integer type makes of a whole number. The widest are never near their limits.
pub fn wrap(number: f64, element: ElementType) -> f64 {
    if !element.is_integer() || element == S64 {
        return number;
    }
    let span = 2f64.powi(8 * element.size() as i32);
    let lowest = if element.is_signed() { -span / 2.0 } else { 0.0 };
    (number - lowest).rem_euclid(span) + lowest
}

pub fn shifted(index: &[usize], by: &[usize]) -> Vec<usize> {
    index.iter().zip(by).map(|(at, by)| at + by).collect()
}
