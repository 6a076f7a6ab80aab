//! Reads optimized HLO from its text, as far as the rules need it.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

static HEAD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:ENTRY )?%(\S+) .*\{$"));
static INSTRUCTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s+(?:ROOT )?%(\S+) = (.+?) ([a-z][a-z-]*)\((.*?)\)(?:, (.*))?$"));
static ARRAY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\w+)\[([\d,]*)\](?:\{([\d,]*))?"));
static OPERAND: LazyLock<Regex> = LazyLock::new(|| pattern(r"%([\w.-]+)(?:#(\d+))?"));
static CALLEE: LazyLock<Regex> = LazyLock::new(|| pattern(r"calls=%([\w.-]+)"));
static TRIP_COUNT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""known_trip_count":\{"n":"(\d+)""#));

pub struct Hlo {
    computations: Vec<Computation>,
}

pub struct Computation {
    name: String,
    pub instructions: Vec<Instruction>,
}

pub struct Instruction {
    pub name: String,
    pub opcode: String,
    /// One, or those of a tuple.
    pub results: Vec<Array>,
    pub operands: Vec<Array>,
    /// All that follows the operands.
    pub attributes: String,
}

#[derive(Clone, Debug)]
pub struct Array {
    /// Such as `f32`.
    pub element: String,
    pub dims: Vec<usize>,
    minor_to_major: Vec<usize>,
}

impl Hlo {
    pub fn read(text: &str) -> Self {
        let mut computations: Vec<Computation> = Vec::new();
        for line in text.lines() {
            if let Some(head) = HEAD.captures(line) {
                computations.push(Computation { name: head[1].into(), instructions: Vec::new() });
            } else if let Some(computation) = computations.last_mut() {
                computation.add(line);
            }
        }
        Self { computations }
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.computations.iter().flat_map(|computation| &computation.instructions)
    }

    /// Those whose results lie in the device's memory. The others are parts of a fusion's kernel.
    pub fn outside_fusions(&self) -> impl Iterator<Item = &Instruction> {
        let fused: HashSet<_> = self.instructions().filter_map(Instruction::fusion).collect();
        let others = self.computations.iter().filter(move |it| !fused.contains(&*it.name));
        others.flat_map(|computation| &computation.instructions)
    }

    /// Whether it is one of these operations, or a fusion that holds one.
    pub fn does_any(&self, instruction: &Instruction, opcodes: &[&str]) -> bool {
        let fused = self.computations.iter().filter(|it| Some(&*it.name) == instruction.fusion());
        opcodes.contains(&&*instruction.opcode)
            || fused.flat_map(|it| &it.instructions).any(|inner| self.does_any(inner, opcodes))
    }
}

impl Computation {
    fn add(&mut self, line: &str) {
        let Some(parts) = INSTRUCTION.captures(line) else { return };
        let mut operands = Vec::new();
        for operand in OPERAND.captures_iter(&parts[4]) {
            let Some(source) = self.instructions.iter().rfind(|it| it.name == operand[1]) else {
                continue;
            };
            match operand.get(2).and_then(|index| index.as_str().parse::<usize>().ok()) {
                Some(index) => operands.extend(source.results.get(index).cloned()),
                None => operands.extend(source.results.iter().cloned()),
            }
        }
        self.instructions.push(Instruction {
            name: parts[1].into(),
            opcode: parts[3].into(),
            results: Array::all_in(&parts[2]),
            operands,
            attributes: parts.get(5).map_or("", |rest| rest.as_str()).into(),
        });
    }
}

impl Instruction {
    /// Whether it is a custom call whose name begins so.
    pub fn calls(&self, target: &str) -> bool {
        self.attributes.contains(&format!("custom_call_target=\"{target}"))
    }

    /// How many rounds a loop takes, if the compiler knows.
    pub fn trip_count(&self) -> Option<usize> {
        TRIP_COUNT.captures(&self.attributes)?[1].parse().ok()
    }

    /// The name of a fusion's computation.
    fn fusion(&self) -> Option<&str> {
        let callee = CALLEE.captures(&self.attributes).filter(|_| self.opcode == "fusion")?;
        Some(callee.get(1)?.as_str())
    }
}

impl Array {
    fn all_in(shape: &str) -> Vec<Self> {
        let numbers = |list: Option<regex::Match<'_>>| {
            list.iter().flat_map(|it| it.as_str().split(',')).flat_map(str::parse).collect()
        };
        let read = |array: regex::Captures<'_>| Self {
            element: array[1].into(),
            dims: numbers(array.get(2)),
            minor_to_major: numbers(array.get(3)),
        };
        ARRAY.captures_iter(shape).map(read).collect()
    }

    pub fn count(&self) -> usize {
        self.dims.iter().product()
    }

    /// Where an axis of size 1 stands makes no difference.
    pub fn is_row_major(&self) -> bool {
        self.minor_to_major.iter().rev().filter(|&&axis| self.dims[axis] > 1).is_sorted()
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns here are valid")
}
