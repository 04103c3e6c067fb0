//! The arguments of a program on one rank.

use std::cell::RefCell;

use mdmp::Comm;
use ndarray::Array2;

use super::containers::neighbours;
use super::{
    Fields, Solver, Sparse, Wrapped, array, bits, hash, hash_array, hash_rows, nested, number,
    numbers,
};

/// The inputs on which all ranks agree.
#[derive(Clone, Copy, Debug)]
pub(super) struct Inputs {
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) k: usize,
}

/// Everything that a program may take as a parameter, under the parameter's name.
#[expect(missing_docs, reason = "the names are those of the parameters")]
pub struct World<'a> {
    pub comm: &'a Comm,
    pub m: usize,
    pub n: usize,
    /// Random bits that are the same on every rank, and so may guard communication.
    pub k: usize,
    pub me: usize,
    pub size: usize,
    pub left: usize,
    pub right: usize,
    pub up: Option<usize>,
    pub down: Option<usize>,
    pub u: Vec<f64>,
    pub v: Vec<f64>,
    pub flat: Vec<f64>,
    pub edge: Vec<f64>,
    pub total: f64,
    pub table: Vec<Vec<f64>>,
    pub field: Array2<f64>,
    pub state: Fields,
    pub boxed: Box<Fields>,
    pub wrapped: Wrapped,
    pub shared: RefCell<Vec<f64>>,
    pub solver: Solver<'a>,
    pub receiver: Wrapped,
    pub acc: u64,
    /// Made on first use, and kept from one call of the program to the next.
    pub matrix: Option<Sparse>,
    /// The text of the panic that was caught.
    pub(super) panic: Option<String>,
}

impl<'a> World<'a> {
    pub(super) fn new(comm: &'a Comm, Inputs { m, n, k }: Inputs) -> Self {
        let (me, size) = (comm.rank(), comm.size());
        let (left, right) = neighbours(comm);
        let grid = |salt| numbers(me, salt, m * n);
        let fields = |salt| Fields::new(me, salt, m, n);
        Self {
            comm,
            m,
            n,
            k,
            me,
            size,
            left,
            right,
            up: me.checked_sub(1),
            down: Some(me + 1).filter(|&rank| rank < size),
            u: grid(1001),
            v: grid(1002),
            flat: grid(1003),
            edge: numbers(me, 1004, n),
            total: number(me, 1005),
            table: nested(me, 1006, m, n),
            field: array(me, 1007, m, n),
            state: fields(1008),
            boxed: Box::new(fields(1009)),
            wrapped: Wrapped(fields(1010)),
            shared: RefCell::new(grid(1011)),
            solver: Solver {
                comm,
                inbox: numbers(me, 1012, n),
                data: fields(1013),
            },
            receiver: Wrapped(fields(1014)),
            acc: 0,
            matrix: None,
            panic: None,
        }
    }

    /// A digest of each buffer, as the program left it.
    pub(super) fn digests(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("acc", self.acc),
            ("u", hash(&self.u)),
            ("v", hash(&self.v)),
            ("flat", hash(&self.flat)),
            ("edge", hash(&self.edge)),
            ("total", bits(self.total)),
            ("table", hash_rows(&self.table)),
            ("field", hash_array(&self.field)),
            ("state", self.state.digest()),
            ("boxed", self.boxed.digest()),
            ("wrapped", self.wrapped.digest()),
            ("shared", hash(&self.shared.borrow())),
            ("self", self.solver.digest() + self.receiver.digest()),
        ]
    }
}
