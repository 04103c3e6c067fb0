//! The variables that a footprint reads, and whether it may.

use syn::Member;

use super::{Builder, Node, Op};
use crate::analyze::{Access, Borrowers, Claim, Mode, Name, Path, Purpose, Question, Step, within};
use crate::syntax::Role;

/// Something that generated code can name.
#[derive(Clone, PartialEq)]
pub enum Base {
    /// A variable, or a field of one.
    Path(Path),
    Constant(Name),
    /// The value that a loop's header has given.
    Source,
}

/// A question that a type answers alone. Each is a method of the runtime's `TypeOf`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Test {
    IsPlain,
    IsInert,
    IsData,
    IsContainer,
    HoldsNoComm,
}

#[derive(Clone, PartialEq)]
pub enum Input {
    /// Its value, if it is of standard types.
    Value(Base),
    /// The same, or else its shape, if it is a standard container.
    ValueOrShape(Base),
    /// Only the latter, which rustc can ask before it knows the type of the elements.
    Shape(Base),
    /// A number of this type.
    Type(Name),
    Test(Test, Base),
}

/// The buffer of a receive that is pending.
#[derive(Clone, Copy)]
pub struct Stale<'a> {
    pub claim: &'a Claim,
    /// The receive holds it, so that not even its length can be read.
    pub is_borrowed: bool,
}

impl Input {
    /// The variable that is evaluated for it, or whose type matters.
    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Value(Base::Path(path))
            | Self::ValueOrShape(Base::Path(path))
            | Self::Shape(Base::Path(path))
            | Self::Test(_, Base::Path(path)) => Some(path),
            _ => None,
        }
    }
}

/// What of a variable an answer depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Type,
    Number,
    /// The lengths of the containers behind this many subscripts.
    Lengths(usize),
    Elements,
}

impl Builder<'_> {
    /// Asks a question of `base`, or of its part at these subscripts.
    pub(super) fn ask(&mut self, base: &Base, question: Question, at: Vec<Node>) -> Option<Node> {
        let part = match question {
            Question::Axes | Question::IsArray => Part::Type,
            Question::Length | Question::Along(_) => Part::Lengths(at.len()),
            Question::Value if at.is_empty() => Part::Number,
            _ => Part::Elements,
        };
        let is_shape = matches!(part, Part::Type | Part::Lengths(_));
        let input = self.read(base, part, is_shape)?;
        self.push(Op::Ask(input, question, at))
    }

    /// The input that is a plan, or the buffer of one.
    pub(super) fn planned(&mut self, path: &Path, is_buffer: bool) -> Option<usize> {
        let base = Base::Path(path.clone());
        if !is_buffer {
            return self.read(&base, Part::Elements, false);
        }
        self.read(&base, Part::Lengths(0), true)?;
        Some(self.input(Input::Shape(base)))
    }

    fn read(&mut self, base: &Base, part: Part, is_shape: bool) -> Option<usize> {
        if let Base::Path(path) = base
            && let Some(range) = range_of(path)
            && self
                .facts
                .accesses_to(path.root, &self.steady)
                .any(|it| it.by_name && it.path == range)
        {
            self.can_test(Test::IsInert, &range).then_some(())?;
            self.gate(Test::IsInert, Base::Path(range));
        }
        let is_vague = match base {
            Base::Path(path) if !self.can_read(path, part) => return None,
            Base::Path(path) => self.facts.is_vague(path.root, self.steady.start),
            // An item in the code may be what the name means.
            Base::Constant(_) if !within(&self.facts.items, &self.steady).is_empty() => {
                return None;
            }
            _ => false,
        };
        Some(self.input(match (is_vague, is_shape) {
            (true, true) => Input::Shape(base.clone()),
            (true, false) if part != Part::Number => return None,
            (_, true) => Input::ValueOrShape(base.clone()),
            (_, false) => Input::Value(base.clone()),
        }))
    }

    pub(super) fn input(&mut self, input: Input) -> usize {
        let inputs = &mut self.footprint.inputs;
        inputs
            .iter()
            .position(|it| *it == input)
            .unwrap_or_else(|| {
                inputs.push(input);
                inputs.len() - 1
            })
    }

    /// Whether rustc can be asked about the type at `path`.
    pub fn can_test(&self, test: Test, path: &Path) -> bool {
        let needs_all = matches!(test, Test::IsInert | Test::HoldsNoComm);
        self.can_name(path) && !(needs_all && self.facts.is_vague(path.root, self.steady.start))
    }

    /// A condition that holds if this is so of a type.
    pub fn test(&mut self, test: Test, base: Base) -> Option<Node> {
        if matches!(&base, Base::Path(path) if !self.can_test(test, path)) {
            return None;
        }
        let input = self.input(Input::Test(test, base));
        self.push(Op::Ask(input, Question::Value, Vec::new()))
    }

    fn can_name(&self, path: &Path) -> bool {
        let (facts, local) = (self.facts, &self.facts.locals[path.root]);
        // A closure would have to capture the whole variable to ask how it leads to its fields.
        let is_captured = !path.steps.is_empty() && local.closure != self.closure;
        !is_captured
            && facts.is_visible(path.root, self.range.start)
            && within(&facts.items, &self.steady).is_empty()
    }

    /// Whether this part of the variable at `path` can be read first, and stays as it is.
    fn can_read(&self, path: &Path, part: Part) -> bool {
        let (facts, steady) = (self.facts, &self.steady);
        if self.is_checked || part == Part::Number && self.can_name(path) && facts.is_constant(path)
        {
            return true;
        }
        let is_stale = |stale: &Stale| {
            let (claim, ours) = (&stale.claim.path, |other: &Path| {
                other.root == path.root && !other.is_beside(path)
            });
            let is_lender = stale
                .claim
                .ancestors
                .iter()
                .any(|loan| loan.is_plain_or_unsure(part == Part::Number) && ours(&loan.place));
            is_lender
                || ours(claim)
                    && match part {
                        _ if stale.is_borrowed => true,
                        Part::Type => false,
                        Part::Lengths(0) => {
                            stale.claim.role == Role::Resized && !claim.is_indexed()
                        }
                        Part::Lengths(depth) => claim.subscripts().count() <= depth,
                        Part::Number | Part::Elements => true,
                    }
        };
        // Code that is moved may meet a borrow that the plain program has ended by then.
        let borrowers =
            if *steady == self.range && !self.range_holds_directives() || part == Part::Number {
                Borrowers::PlainlyUnique
            } else {
                Borrowers::Unique
            };
        self.can_name(path)
            && !self.stale.iter().any(is_stale)
            && !facts
                .accesses_to(path.root, steady)
                .any(|it| self.changes(it, path, part))
            && facts.use_of_borrower(path, borrowers, steady).is_none()
    }

    fn range_holds_directives(&self) -> bool {
        self.facts.has_directives(&self.range)
    }

    fn changes(&self, access: &Access, path: &Path, part: Part) -> bool {
        if access.path.is_beside(path) || access.purpose == Purpose::Formula {
            return false;
        }
        if access.path.steps.len() < path.steps.len() || !access.path.container().extends(path) {
            // What a method's name promises holds for a container, not for a struct around it.
            let is_range = range_of(path).is_some_and(|it| it == access.path);
            return access.by_name && !is_range || matches!(access.mode, Mode::Write | Mode::Value);
        }
        if access.path.container() != *path {
            return access.mode == Mode::Write;
        }
        let depth = access.path.subscripts().count();
        match part {
            Part::Type => !access.needs_value && access.mode == Mode::Write,
            Part::Number => access.mode == Mode::Write,
            Part::Lengths(asked) => {
                access.may_write() && depth <= asked && (asked > 0 || self.facts.may_resize(access))
            }
            // An element that is taken by value is copied.
            Part::Elements => access.mode == Mode::Write || access.may_write() && depth == 0,
        }
    }
}

/// The range of which `path` may be an end. A gate makes sure of that where it matters.
fn range_of(path: &Path) -> Option<Path> {
    let (Step::Field(Member::Named(name)), steps) = path.steps.split_last()? else {
        return None;
    };
    (name == "start" || name == "end").then(|| Path {
        root: path.root,
        steps: steps.to_vec(),
    })
}
