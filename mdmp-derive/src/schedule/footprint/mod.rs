//! The cells that some code may touch, as a list of operations that the runtime evaluates first.

mod accesses;
mod inputs;
mod resolve;

use std::collections::BTreeMap;
use std::ops::Range;

pub use accesses::Container;
pub use inputs::{Base, Input, Stale, Test};

use crate::analyze::{Facts, LocalId, Operator, Pos, Question, Term};
use resolve::Value;

/// The value of an earlier operation.
pub type Node = usize;
/// The number by which a footprint knows a container.
pub type ContainerId = u8;

/// As the runtime's `Op`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Op {
    Literal(i64),
    Unknown,
    /// Of an input.
    Ask(usize, Question, Vec<Node>),
    /// In the loop that begins there, which has this length.
    Position(Pos, Node),
    /// The item of a range at a position, with whether the range includes its end.
    Item([Node; 3], bool),
    Binary(Operator, [Node; 2]),
    Select(Node, Vec<Node>),
    Access {
        container: ContainerId,
        writes: bool,
        when: Node,
        at: Vec<Node>,
    },
    /// With the inputs that are its plan and its buffer.
    Exchange(ContainerId, [usize; 2]),
}

#[derive(Clone, Default)]
pub struct Footprint {
    pub ops: Vec<Op>,
    pub inputs: Vec<Input>,
    /// What must hold of types for the inputs to be read at all.
    pub gates: Vec<(Test, Base)>,
}

/// The most operations in a footprint, and the most terms that are looked at to make it.
const LARGEST: usize = 4000;
const FUEL: usize = 100_000;

#[derive(Clone)]
pub struct Builder<'a> {
    facts: &'a Facts,
    /// The code whose footprint it is. What that declares is followed to its definition.
    range: Range<Pos>,
    /// Where its inputs must not change.
    steady: Range<Pos>,
    /// The innermost closure round it.
    closure: Option<Pos>,
    stale: Vec<Stale<'a>>,
    /// The loop whose header is evaluated once, before the footprint.
    kept: Option<Pos>,
    footprint: Footprint,
    nodes: BTreeMap<Op, Node>,
    locals: BTreeMap<LocalId, Value>,
    /// The loops that may be cut.
    positions: BTreeMap<Pos, Node>,
    containers: Vec<(Container, Vec<Pos>)>,
    /// The caller has made sure that every input can be read.
    is_checked: bool,
    fuel: usize,
}

impl Op {
    fn nodes(&mut self) -> Vec<&mut Node> {
        match self {
            Self::Literal(_) | Self::Unknown | Self::Exchange(..) => Vec::new(),
            Self::Ask(_, _, at) => at.iter_mut().collect(),
            Self::Position(_, len) => vec![len],
            Self::Item(nodes, _) => nodes.iter_mut().collect(),
            Self::Binary(_, nodes) => nodes.iter_mut().collect(),
            Self::Select(first, rest)
            | Self::Access {
                when: first,
                at: rest,
                ..
            } => [first].into_iter().chain(rest).collect(),
        }
    }

    fn inputs(&mut self) -> &mut [usize] {
        match self {
            Self::Ask(input, ..) => std::slice::from_mut(input),
            Self::Exchange(_, inputs) => inputs,
            _ => &mut [],
        }
    }
}

impl<'a> Builder<'a> {
    pub fn new(facts: &'a Facts, range: &Range<Pos>, closure: Option<Pos>) -> Self {
        Self {
            facts,
            range: range.clone(),
            steady: range.clone(),
            closure,
            stale: Vec::new(),
            kept: None,
            footprint: Footprint::default(),
            nodes: BTreeMap::new(),
            locals: BTreeMap::new(),
            positions: BTreeMap::new(),
            containers: Vec::new(),
            is_checked: false,
            fuel: FUEL,
        }
    }

    /// For code that may run anywhere in `steady`.
    pub fn throughout(self, steady: Range<Pos>) -> Self {
        Self { steady, ..self }
    }

    /// For code that runs while these receives are pending.
    pub fn beside(self, stale: Vec<Stale<'a>>) -> Self {
        Self { stale, ..self }
    }

    /// Has the loop at `start` ask its header's value what it holds.
    pub fn keep(&mut self, start: Pos) {
        self.kept = Some(start);
        self.locals.clear();
    }

    fn push(&mut self, op: Op) -> Option<Node> {
        if let Some(&node) = self.nodes.get(&op) {
            return Some(node);
        }
        let ops = &mut self.footprint.ops;
        // An access is never left out, whatever the size.
        if ops.len() >= LARGEST
            && !matches!(op, Op::Access { .. } | Op::Unknown | Op::Literal(0 | 1))
        {
            return None;
        }
        ops.push(op.clone());
        self.nodes.insert(op, ops.len() - 1);
        Some(ops.len() - 1)
    }

    pub fn literal(&mut self, value: i64) -> Option<Node> {
        self.push(Op::Literal(value))
    }

    fn or_unknown(&mut self, node: Option<Node>) -> Node {
        node.or_else(|| self.push(Op::Unknown))
            .expect("there is always room for it")
    }

    pub fn binary(&mut self, operator: Operator, a: Option<Node>, b: Option<Node>) -> Option<Node> {
        let (a, b) = (a?, b?);
        match (operator, &self.footprint.ops[a], &self.footprint.ops[b]) {
            (Operator::Given, _, Op::Literal(1)) => Some(a),
            _ => self.push(Op::Binary(operator, [a, b])),
        }
    }

    /// The operation for the iterations of the loop at `start`, which has `len` of them. The runtime
    /// cuts a loop only if it knows the length, which it does only if `condition` holds.
    pub fn position(&mut self, start: Pos, len: &Term, condition: Option<Node>) -> Option<Node> {
        let len = self.number(len);
        let len = self.binary(Operator::Given, len, condition)?;
        let position = self.push(Op::Position(start, len))?;
        self.positions.insert(start, position);
        self.locals.clear();
        Some(position)
    }

    /// A condition that holds if `term` has a value, so that it is arithmetic on integers.
    pub fn is_number(&mut self, term: &Term) -> Option<Node> {
        let value = self.number(term);
        let (zero, one) = (self.binary(Operator::Sub, value, value), self.literal(1));
        self.binary(Operator::Less, zero, one)
    }

    /// Makes every input unknown unless this is so of a type.
    pub fn gate(&mut self, test: Test, base: Base) {
        let gates = &mut self.footprint.gates;
        gates.extend((!gates.contains(&(test, base.clone()))).then_some((test, base)));
    }

    /// Whether what it touches depends on the iteration of any of these loops.
    pub fn varies_with(&self, starts: &[Pos]) -> bool {
        let accesses = self.footprint.ops.iter().zip(self.footprint.loops());
        let mut accesses = accesses.filter(|(op, _)| matches!(op, Op::Access { .. }));
        accesses.any(|(_, loops)| loops.iter().any(|it| starts.contains(it)))
    }

    /// Drops what nothing needs. `roots` are kept, and are renumbered.
    pub fn finish(self, roots: &mut [Node]) -> Footprint {
        let Footprint {
            mut ops,
            inputs,
            gates,
        } = self.footprint;
        let is_root = |(node, op): (Node, &Op)| {
            roots.contains(&node) || matches!(op, Op::Access { .. } | Op::Exchange(..))
        };
        let mut is_needed: Vec<bool> = ops.iter().enumerate().map(is_root).collect();
        for node in (0..ops.len()).rev() {
            if is_needed[node] {
                ops[node]
                    .nodes()
                    .into_iter()
                    .for_each(|it| is_needed[*it] = true);
            }
        }
        let mut footprint = Footprint {
            gates,
            ..Footprint::default()
        };
        let (mut renamed, mut taken) = (Vec::new(), Vec::new());
        for (mut op, is_needed) in ops.into_iter().zip(is_needed) {
            renamed.push(footprint.ops.len());
            if !is_needed {
                continue;
            }
            op.nodes()
                .into_iter()
                .for_each(|node| *node = renamed[*node]);
            for input in op.inputs() {
                let at = taken.iter().position(|it| it == input);
                taken.extend(at.is_none().then_some(*input));
                *input = at.unwrap_or(taken.len() - 1);
            }
            footprint.ops.push(op);
        }
        roots.iter_mut().for_each(|root| *root = renamed[*root]);
        for input in taken.into_iter().map(|at| inputs[at].clone()) {
            let structs = input
                .path()
                .into_iter()
                .flat_map(|path| path.structs(usize::MAX));
            for gate in structs.map(|path| (Test::IsPlain, Base::Path(path))) {
                footprint
                    .gates
                    .extend((!footprint.gates.contains(&gate)).then_some(gate));
            }
            footprint.inputs.push(input);
        }
        footprint
    }

    /// An operation with the value of `node` that comes after all so far.
    pub fn last(&mut self, node: Node) -> Node {
        let zero = self.literal(0).expect("there is always room for it");
        self.footprint.ops.push(Op::Select(zero, vec![node]));
        self.footprint.ops.len() - 1
    }

    /// A footprint whose last operation has the value of `node`.
    pub fn finish_with(mut self, node: Node) -> Footprint {
        let last = self.last(node);
        self.finish(&mut [last])
    }
}

impl Footprint {
    /// One whose last operation is `term`, for code that is about to run. Nothing is followed.
    pub fn of_term(facts: &Facts, term: &Term, at: Pos) -> Self {
        let mut builder = Builder::new(facts, &(at..at), None);
        builder.is_checked = true;
        let node = builder.number(term);
        let node = builder.or_unknown(node);
        builder.finish_with(node)
    }

    /// Whether a subscript of `container` comes from a table that one of these loops runs through.
    pub fn is_indirect(&self, container: ContainerId, starts: &[Pos]) -> bool {
        let mut is_looked_up: Vec<bool> = Vec::new();
        for (mut op, loops) in self.ops.iter().cloned().zip(self.loops()) {
            let is_lookup = matches!(op, Op::Ask(_, Question::Value | Question::Item, _))
                && loops.iter().any(|it| starts.contains(it));
            let is_derived = op.nodes().into_iter().any(|node| is_looked_up[*node]);
            is_looked_up.push(is_lookup || is_derived);
        }
        self.ops.iter().any(|op| {
            matches!(op, Op::Access { container: it, at, .. }
                if *it == container && at.first().is_some_and(|&node| is_looked_up[node]))
        })
    }

    /// For each operation, the loops whose positions its value depends on.
    pub fn loops(&self) -> Vec<Vec<Pos>> {
        let mut all: Vec<Vec<Pos>> = Vec::new();
        for mut op in self.ops.iter().cloned() {
            let mut loops: Vec<Pos> = op
                .nodes()
                .into_iter()
                .flat_map(|node| all[*node].clone())
                .collect();
            if let Op::Position(start, _) = op {
                loops.push(start);
            }
            loops.sort_unstable();
            loops.dedup();
            all.push(loops);
        }
        all
    }
}
