//! The variables in scope, and enough of the borrow checker to use them only as Rust allows.

/// What a variable holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// An `f64`.
    Scalar,
    /// A `usize` below 4.
    Index,
    /// An `[f64; 4]`.
    Quad,
    /// `n` numbers.
    Row,
    /// `m * n` numbers.
    Grid,
    /// `m` vectors of `n` numbers.
    Nested,
    /// An `Array2` of `m` by `n`.
    Array,
    /// A view of one of its rows.
    Lane,
    /// A vector of any length.
    Loose,
    /// Something with fixed uses: `read` is a `u64` and `write` is a statement.
    Opaque,
    Pattern,
    Ghosts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Read,
    Write,
}

/// How a variable's path leads to its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// A local that can be moved.
    Owned,
    /// A place that cannot be moved, such as a field.
    Place,
    Reference,
    /// A `let mut` reference, which can be pointed elsewhere.
    Rebindable,
    /// A call that locks a `RefCell` until the end of the statement.
    Locked,
    /// A local that holds its loan until it is dropped.
    Guard,
}

/// What the borrow checker treats as one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Storage(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Id(usize);

#[derive(Clone, Debug)]
pub(super) struct Var {
    pub(super) read: String,
    pub(super) write: Option<String>,
    pub(super) shape: Shape,
    pub(super) form: Form,
    /// Whether the data is a `Vec`, and can be replaced by another.
    pub(super) is_vec: bool,
    /// What a use of it touches: its own storage, or for a whole struct that of each field.
    pub(super) reaches: Vec<Storage>,
    /// What it borrows, directly or through its lenders.
    pub(super) loans: Vec<(Storage, Mode)>,
    /// Whether its loans last to the end of its block, used or not.
    pub(super) is_pinned: bool,
}

impl Var {
    pub(super) fn new(path: impl Into<String>, shape: Shape, form: Form) -> Self {
        let read = path.into();
        Self {
            write: Some(read.clone()),
            read,
            shape,
            form,
            is_vec: false,
            reaches: Vec::new(),
            loans: Vec::new(),
            is_pinned: form == Form::Guard,
        }
    }

    pub(super) fn vec(self) -> Self {
        Self {
            is_vec: true,
            ..self
        }
    }

    pub(super) fn allowing(mut self, mode: Mode) -> Self {
        self.write.take_if(|_| mode == Mode::Read);
        self
    }

    pub(super) fn borrowing(mut self, lender: &Self, mode: Mode) -> Self {
        self.loans.extend(&lender.loans);
        self.loans
            .extend(lender.reaches.iter().map(|&storage| (storage, mode)));
        self
    }

    /// The path to index or call a method on.
    pub(super) fn path(&self, mode: Mode) -> &str {
        match (mode, &self.write) {
            (Mode::Write, Some(write)) => write,
            _ => &self.read,
        }
    }

    /// The data as a place expression.
    pub(super) fn place(&self, mode: Mode) -> String {
        let is_direct = matches!(self.form, Form::Owned | Form::Place);
        format!("{}{}", if is_direct { "" } else { "*" }, self.path(mode))
    }

    /// Whether the path is a lone identifier.
    pub(super) fn is_named(&self) -> bool {
        let is_word = self.read.chars().all(|c| c.is_alphanumeric() || c == '_');
        is_word && !self.read.starts_with(char::is_numeric)
    }

    fn is_ended_by(&self, used: &Self, mode: Mode) -> bool {
        let conflicts = |&(storage, loan): &(Storage, Mode)| {
            used.reaches.contains(&storage) && (mode == Mode::Write || loan == Mode::Write)
        };
        self.loans.iter().any(conflicts)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.reaches
            .iter()
            .any(|storage| other.reaches.contains(storage))
    }
}

#[derive(Clone, Debug)]
struct Entry {
    var: Var,
    is_live: bool,
    /// How many loops enclose its declaration.
    loops: usize,
    /// When it was last the buffer of a directive.
    transferred: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    entries: Vec<Entry>,
    /// The operands of the statement being written.
    held: Vec<(Id, Mode)>,
    loops: usize,
    storages: usize,
    transfers: usize,
}

/// The state to return to at the end of a block.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    entries: usize,
    loops: usize,
}

impl Scope {
    pub(super) fn storage(&mut self) -> Storage {
        self.storages += 1;
        Storage(self.storages)
    }

    pub(super) fn declare(&mut self, mut var: Var) -> Id {
        if var.reaches.is_empty() {
            var.reaches.push(self.storage());
        }
        self.entries.push(Entry {
            var,
            is_live: true,
            loops: self.loops,
            transferred: None,
        });
        Id(self.entries.len() - 1)
    }

    pub(super) fn get(&self, id: Id) -> &Var {
        &self.entries[id.0].var
    }

    pub(super) fn enter(&mut self, repeats: bool) -> Mark {
        let mark = Mark {
            entries: self.entries.len(),
            loops: self.loops,
        };
        self.loops += usize::from(repeats);
        self.held.clear();
        mark
    }

    pub(super) fn leave(&mut self, mark: Mark) {
        self.entries.truncate(mark.entries);
        self.loops = mark.loops;
        self.held.clear();
    }

    pub(super) fn declared_since(&self, mark: Mark) -> Vec<Id> {
        (mark.entries..self.entries.len()).map(Id).collect()
    }

    /// The variables that may be used now, each with a weight that favours those likely in flight.
    pub(super) fn usable(&self, mode: Mode) -> impl Iterator<Item = (Id, usize)> {
        let ids = (0..self.entries.len()).map(Id);
        ids.filter(move |&id| self.allows(id, mode))
            .map(|id| (id, self.weight(id)))
    }

    fn weight(&self, id: Id) -> usize {
        let var = self.get(id);
        let is_related = |other: &Var| {
            var.overlaps(other)
                || var.is_ended_by(other, Mode::Write)
                || other.is_ended_by(var, Mode::Write)
        };
        let is_recent = |entry: &&Entry| {
            entry
                .transferred
                .is_some_and(|when| when + 2 > self.transfers)
        };
        let is_hot = self
            .entries
            .iter()
            .filter(is_recent)
            .any(|entry| is_related(&entry.var));
        // An alias lasts only until its lender is used, so it needs the better chance.
        (if is_hot { 2 } else { 1 }) * (if var.loans.is_empty() { 1 } else { 3 })
    }

    pub(super) fn allows(&self, id: Id, mode: Mode) -> bool {
        let Entry { var, is_live, .. } = &self.entries[id.0];
        let is_shadowed = self.entries[id.0 + 1..]
            .iter()
            .any(|later| later.var.read == var.read);
        let clashes = self.held.iter().any(|&(held, held_mode)| {
            let held = self.get(held);
            held.is_ended_by(var, mode)
                || held.overlaps(var) && [mode, held_mode].contains(&Mode::Write)
        });
        // An alias from outside a loop may be used again by the next iteration.
        let is_lent = self.entries.iter().any(|other| {
            other.is_live
                && other.var.is_ended_by(var, mode)
                && (other.var.is_pinned || other.loops < self.loops)
        });
        *is_live
            && (mode == Mode::Read || var.write.is_some())
            && !(is_shadowed || clashes || is_lent)
    }

    /// Uses a variable in the current statement, which ends the aliases that conflict with that.
    pub(super) fn access(&mut self, id: Id, mode: Mode) -> Var {
        let var = self.get(id).clone();
        for entry in &mut self.entries {
            entry.is_live &= !entry.var.is_ended_by(&var, mode);
        }
        self.held.push((id, mode));
        var
    }

    /// Notes that the operands so far have been evaluated to plain values.
    pub(super) fn release_values(&mut self) {
        let entries = &self.entries;
        self.held
            .retain(|(id, _)| entries[id.0].var.form == Form::Locked);
    }

    pub(super) fn end_statement(&mut self) {
        self.held.clear();
    }

    pub(super) fn note_transfer(&mut self, id: Id) {
        self.transfers += 1;
        self.entries[id.0].transferred = Some(self.transfers);
    }

    /// Whether the variable is declared afresh by each iteration of the innermost loop.
    pub(super) fn is_in_this_iteration(&self, id: Id) -> bool {
        self.entries[id.0].loops == self.loops
    }

    pub(super) fn outlives(&self, lender: Id, borrower: Id) -> bool {
        lender.0 < borrower.0
    }

    /// Notes that a variable was moved.
    pub(super) fn consume(&mut self, id: Id) {
        let var = self.get(id).clone();
        for entry in &mut self.entries {
            entry.is_live &= !entry.var.overlaps(&var);
        }
    }

    pub(super) fn replace(&mut self, id: Id, var: Var) {
        self.entries[id.0].var = var;
    }

    /// Gives up the aliases that can be given up, so that a loop may use their lenders.
    pub(super) fn end_aliases(&mut self) {
        for entry in &mut self.entries {
            entry.is_live &=
                entry.var.loans.is_empty() || entry.var.is_pinned || entry.loops < self.loops;
        }
    }
}
