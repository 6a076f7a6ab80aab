//! The trace that this thread is recording.
//!
//! Formulas have no `?`, so the first mistake is kept here, with the user's line. Every operation
//! after it does nothing and returns a placeholder, and `jit` reports the mistake.

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use exla_core::internal::hlo::Module;
use exla_core::internal::{Origin, check_limit, invalid};
use exla_core::{Error, Platform, Program, Result, Typespec};
use exla_hooks::Hooks;
use smallvec::SmallVec;

use crate::Expr;
use crate::graph::{Graph, Id, Node, Op};
use crate::group::Group;
use crate::topology::Topology;

/// Regions inside regions. Each costs the emitted text a few of the brackets that it may nest.
const NESTING: u64 = 64;

thread_local! {
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

pub(crate) struct Trace {
    /// The open graphs, outermost first.
    scopes: Vec<Scope>,
    mistake: Option<Error>,
    /// The outermost operation under way. Those that it is made of report as it.
    origin: Option<Origin>,
    /// The rules of transformations mix tensors whose axis names need not agree.
    pub ignores_names: bool,
    pub defaults: Hooks<'static>,
    pub topology: Topology,
    /// Whom collective operations reach.
    pub group: Group,
    /// The exported programs that it has called, as the plugin read them.
    pub programs: Vec<(Program, Arc<Module>)>,
}

struct Scope {
    id: u64,
    graph: Graph,
    /// What each capture is in the enclosing scope.
    captured: Vec<Expr>,
    captured_as: HashMap<Expr, Id>,
    /// `a reducer` or `a comparator`, where only scalar arithmetic works.
    scalar_only: Option<&'static str>,
}

/// A traced region, with the values that it captured.
pub(crate) struct Region {
    pub graph: Arc<Graph>,
    pub captured: Vec<Expr>,
}

pub(crate) type Exprs = SmallVec<[Expr; 2]>;

/// Traces a whole function, and returns its graph and the default callbacks that it named.
pub(crate) fn record(
    origin: Origin,
    topology: &Topology,
    specs: &[Typespec],
    body: impl FnOnce(Vec<Expr>) -> Result<Vec<Expr>>,
) -> Result<(Arc<Graph>, Hooks<'static>)> {
    let _span = tracing::debug_span!("trace").entered();
    let outer = TRACE.replace(Some(Trace {
        scopes: Vec::new(),
        mistake: None,
        origin: None,
        ignores_names: false,
        defaults: Hooks::new(),
        topology: topology.clone(),
        group: Group::Everyone,
        programs: Vec::new(),
    }));
    let outcome = catch_unwind(AssertUnwindSafe(|| attempt(origin, || region(specs, body))));
    let trace = TRACE.replace(outer).expect("the trace that was put there above");
    match (trace.mistake, outcome) {
        // A panic after a mistake comes of the placeholders, so the mistake is the cause.
        (Some(mistake), _) => Err(mistake),
        (None, Ok(region)) => Ok((region.expect("no mistake was made").graph, trace.defaults)),
        (None, Err(panic)) => resume_unwind(panic),
    }
}

/// Runs an operation that the user called at this line. A mistake is kept and gives `None`.
#[track_caller]
pub(crate) fn try_op<T>(operation: &'static str, build: impl FnOnce() -> Result<T>) -> Option<T> {
    attempt(Origin::caller(operation), build)
}

/// Like [`try_op`], for an operation with one result.
#[track_caller]
pub(crate) fn op(operation: &'static str, build: impl FnOnce() -> Result<Expr>) -> Expr {
    try_op(operation, build).unwrap_or(Expr::PLACEHOLDER)
}

fn attempt<T>(origin: Origin, build: impl FnOnce() -> Result<T>) -> Option<T> {
    let origin = with(|trace| Ok(trace.origin.unwrap_or(origin))).ok()?;
    with_origin(origin, build).ok()
}

/// Attributes what `build` does, and any mistake in it, to `origin`.
pub(crate) fn with_origin<T>(origin: Origin, build: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = with(|trace| Ok(trace.origin.replace(origin)))?;
    let outcome = build();
    with(|trace| {
        trace.origin = outer;
        if let (Err(error), Origin { operation, at, .. }) = (&outcome, origin) {
            trace.mistake = Some(Error::Trace { operation, at, reason: origin.explain(error) });
        }
        outcome
    })
}

/// Ends the trace with this very error, unless a mistake has ended it already.
pub(crate) fn fail_with(error: Error) {
    let _ = with(|trace| Ok(trace.mistake.replace(error)));
}

/// Calls a user's closure, in which each operation speaks for itself again.
pub(crate) fn user<T>(closure: impl FnOnce() -> T) -> T {
    with_origin_for_now(None, closure)
}

/// Calls a closure of ours, whose operations report as `origin`. It is called also after a mistake.
pub(crate) fn as_operation<T>(origin: Origin, closure: impl FnOnce() -> T) -> T {
    with_origin_for_now(Some(origin), closure)
}

fn with_origin_for_now<T>(origin: Option<Origin>, closure: impl FnOnce() -> T) -> T {
    let outer = with(|trace| Ok(std::mem::replace(&mut trace.origin, origin)));
    let value = closure();
    // After a mistake these fail, and there is nothing to restore.
    let _ = with(|trace| {
        trace.origin = outer?;
        Ok(())
    });
    value
}

/// Runs the rules of a transformation, in which axes of different names may meet.
pub(crate) fn ignoring_names<T>(apply_rules: impl FnOnce() -> Result<T>) -> Result<T> {
    let set = |ignores| with(|trace| Ok(std::mem::replace(&mut trace.ignores_names, ignores)));
    let before = set(true)?;
    let value = apply_rules()?;
    set(before)?;
    Ok(value)
}

/// Adds what `build` traces to the function's own graph, before the loops and branches that are open.
pub(crate) fn outermost<T>(build: impl FnOnce() -> Result<T>) -> Result<T> {
    let inner = with(|trace| Ok(trace.scopes.split_off(1)))?;
    let value = build()?;
    with(|trace| {
        trace.scopes.extend(inner);
        Ok(value)
    })
}

/// Notes the operation under way, with these details, for the other processes to compare.
pub(crate) fn note_for_processes(details: impl std::fmt::Debug) -> Result<()> {
    with(|trace| {
        let note = format!("{} {details:?}", trace.origin().operation);
        trace.scopes[0].graph.asked_of_processes.push(note);
        Ok(())
    })
}

/// Fails if there is no trace, or it has failed.
pub(crate) fn with<T>(action: impl FnOnce(&mut Trace) -> Result<T>) -> Result<T> {
    TRACE.with_borrow_mut(|trace| match trace {
        Some(trace) if trace.mistake.is_none() => action(trace),
        _ => Err(Error::Invalid(String::new())),
    })
}

/// Traces `body` as a graph of its own, with one parameter for each typespec.
pub(crate) fn region(
    specs: &[Typespec],
    body: impl FnOnce(Vec<Expr>) -> Result<Vec<Expr>>,
) -> Result<Region> {
    trace_region(specs, None, body)
}

/// Like [`region`], where only arithmetic on scalars is allowed. Errors call it `what`.
pub(crate) fn scalar_region(
    specs: &[Typespec],
    what: &'static str,
    body: impl FnOnce(Vec<Expr>) -> Result<Vec<Expr>>,
) -> Result<Region> {
    trace_region(specs, Some(what), body)
}

fn trace_region(
    specs: &[Typespec],
    scalar_only: Option<&'static str>,
    body: impl FnOnce(Vec<Expr>) -> Result<Vec<Expr>>,
) -> Result<Region> {
    static NEXT_SCOPE: AtomicU64 = AtomicU64::new(1);
    let scope = NEXT_SCOPE.fetch_add(1, Relaxed);
    specs.iter().try_for_each(Typespec::validate)?;
    with(|trace| {
        check_limit("nested loops and branches", trace.scopes.len() as u64, NESTING)?;
        let graph = Graph {
            specs: specs.into(),
            parameters: (0..specs.len()).collect(),
            ..Graph::default()
        };
        trace.scopes.push(Scope {
            id: scope,
            graph,
            captured: Vec::new(),
            captured_as: HashMap::new(),
            scalar_only,
        });
        Ok(())
    })?;
    let results = body((0..specs.len()).map(|id| Expr { scope, id }).collect())?;
    with(|trace| {
        let results =
            results.into_iter().map(|result| trace.local(result)).collect::<Result<_>>()?;
        let Scope { graph, captured, .. } =
            trace.scopes.pop().expect("the scope that was opened above");
        Ok(Region { graph: Arc::new(Graph { results, ..graph }), captured })
    })
}

/// What the function is traced for.
pub(crate) fn platform() -> Result<Platform> {
    with(|trace| Ok(trace.topology.platform))
}

/// Adds a node with one result.
pub(crate) fn push(op: Op, operands: &[Expr], spec: Typespec) -> Result<Expr> {
    Ok(push_node(op, operands, [], [spec])?[0])
}

/// Adds a node with any regions and results.
pub(crate) fn push_node(
    op: Op,
    operands: &[Expr],
    regions: impl IntoIterator<Item = Region>,
    specs: impl IntoIterator<Item = Typespec>,
) -> Result<Exprs> {
    let mut inputs = Exprs::from_slice(operands);
    let mut graphs = Vec::new();
    for region in regions {
        inputs.extend(region.captured);
        graphs.push(region.graph);
    }
    let specs: SmallVec<[Typespec; 1]> = specs.into_iter().collect();
    with(|trace| trace.add(op, &inputs, graphs, false, &specs))
}

impl Trace {
    /// The graph that nodes go to.
    pub fn graph(&self) -> &Graph {
        &self.scope().graph
    }

    /// That of the operation under way.
    pub fn origin(&self) -> Origin {
        self.origin.expect("nodes are added inside operations")
    }

    /// A value of that graph as an expression.
    pub fn expr(&self, id: Id) -> Expr {
        Expr { scope: self.scope().id, id }
    }

    pub fn spec(&self, expr: Expr) -> Result<&Typespec> {
        Ok(&self.scopes[self.depth_of(expr)?].graph.specs[expr.id])
    }

    /// The operation that made an expression, with its first operand.
    pub fn made_from(&self, expr: Expr) -> Result<Option<(Op, Expr)>> {
        let Some(node) = self.scopes[self.depth_of(expr)?].graph.maker(expr.id) else {
            return Ok(None);
        };
        Ok(node.inputs.first().map(|&id| (node.op.clone(), Expr { id, ..expr })))
    }

    /// An expression's id in the open graph. One from further out is captured on the way in.
    pub fn local(&mut self, mut expr: Expr) -> Result<Id> {
        for depth in self.depth_of(expr)? + 1..self.scopes.len() {
            let spec = self.scopes[depth - 1].graph.specs[expr.id].clone();
            let scope = &mut self.scopes[depth];
            if let Some(place) = scope.scalar_only {
                invalid!(
                    "{place} cannot use an expression from outside it; use its arguments and plain numbers"
                );
            }
            let id = *scope.captured_as.entry(expr).or_insert_with(|| {
                let id = scope.graph.add_value(spec);
                scope.captured.push(expr);
                scope.graph.captures.push(id);
                id
            });
            expr = Expr { scope: scope.id, id };
        }
        Ok(expr.id)
    }

    /// Whether the open graph is a reducer or a comparator.
    pub fn is_scalar_only(&self) -> bool {
        self.scope().scalar_only.is_some()
    }

    fn scope(&self) -> &Scope {
        self.scopes.last().expect("a trace has an open graph")
    }

    fn depth_of(&self, expr: Expr) -> Result<usize> {
        match self.scopes.iter().rposition(|scope| scope.id == expr.scope) {
            Some(depth) => Ok(depth),
            None => invalid!(
                "an expression has escaped from the trace, loop body or branch that made it, or was made outside any trace; return it from there instead"
            ),
        }
    }

    /// Appends a node to the open graph. `inputs` end with the captures of its regions.
    pub fn add(
        &mut self,
        op: Op,
        inputs: &[Expr],
        regions: Vec<Arc<Graph>>,
        muted: bool,
        specs: &[Typespec],
    ) -> Result<Exprs> {
        if let Some(place) = self.scope().scalar_only {
            if let Op::Hook(hook) | Op::HostCall(hook) = &op {
                invalid!("the hook {:?} cannot run inside {place}", hook.name);
            }
            if !(op.is_elementwise() || matches!(op, Op::Constant(_)))
                || specs.iter().any(|spec| spec.rank() > 0)
            {
                invalid!("{place} can only do element-wise arithmetic on scalars");
            }
        }
        specs.iter().try_for_each(Typespec::validate)?;
        let inputs = inputs.iter().map(|&input| self.local(input)).collect::<Result<_>>()?;
        let origin = self.origin();
        let Scope { id: scope, graph, .. } =
            self.scopes.last_mut().expect("a trace has an open graph");
        let outputs = graph.specs.len()..graph.specs.len() + specs.len();
        graph.specs.extend_from_slice(specs);
        let node = Node { op, inputs, outputs: outputs.clone(), regions, muted, origin };
        match &node.op {
            Op::Hook(hook) => graph.hooks.extend([hook.name.clone()]),
            Op::HostCall(call) if !muted => graph.host_calls.extend([call.name.clone()]),
            _ => {}
        }
        graph.has_checks |= node.has_checks();
        graph.has_messages |= node.op.is_message() && !muted;
        for region in node.running_regions().iter().filter(|_| !muted) {
            graph.has_messages |= region.has_messages;
            graph.hooks.extend(region.hooks.iter().cloned());
            graph.host_calls.extend(region.host_calls.iter().cloned());
        }
        graph.nodes.push(node);
        Ok(outputs.map(|id| Expr { scope: *scope, id }).collect())
    }
}
