//! Remembers the orders of a rank's nests. Finding one takes as long as several sparse products, and
//! a time-step loop would find the same one again and again.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::Nest;
use super::order::{Order, Piece};
use crate::overlap::Area;
use crate::overlap::footprint::{Ask, Footprint, Op, Sample};

/// Enough for the kernels of a multigrid cycle, each on every level.
const REMEMBERED: usize = 64;
/// A sample can miss a change in a large table, so an order is found afresh after this many runs.
const RUNS: u32 = 1000;

struct Entry {
    key: Key,
    order: Rc<Order>,
    runs: u32,
}

thread_local! {
    /// The one used last comes first.
    static ORDERS: Cell<Vec<Entry>> = const { Cell::new(Vec::new()) };
}

/// A nest, its iterations, and a digest of what else their order depends on. Which keys are equal is
/// the same in every run of a program.
#[derive(PartialEq, Eq)]
pub(super) struct Key {
    nest: *const Nest,
    whole: Piece,
    digest: u64,
    /// Whether its footprint reads a large table, and so takes time for each iteration.
    pub has_tables: bool,
}

impl Key {
    pub fn new<'a>(
        nest: &'static Nest,
        whole: &Piece,
        footprint: &Footprint<'_>,
        areas: impl Iterator<Item = &'a Area>,
    ) -> Self {
        let mut sample = Sample::default();
        // Elements that no index depends on must not count: they may change with every step.
        let mut looked_into = 0_u64;
        for op in nest.ops {
            if let Op::Ask(operand, ask, at) = *op
                && !ask.is_about_type()
                && !(at.is_empty() && matches!(ask, Ask::Length | Ask::Along(_)))
            {
                looked_into |= 1 << (operand % 64);
            }
        }
        for (nth, operand) in footprint.operands.iter().enumerate() {
            sample.reads_elements = looked_into >> (nth % 64) & 1 == 1;
            operand.sample(&mut sample);
        }
        areas.for_each(|area| area.hash(&mut sample.hasher));
        Self {
            nest,
            whole: whole.clone(),
            digest: sample.hasher.finish(),
            has_tables: sample.is_partial,
        }
    }

    /// Has `choose` keep the order that was found before, if there is one, or find another.
    pub fn order(self, choose: impl FnOnce(Option<Rc<Order>>) -> Rc<Order>) -> Rc<Order> {
        // This fails only while the thread ends.
        let mut orders = ORDERS.try_with(Cell::take).unwrap_or_default();
        let at = orders.iter().position(|entry| entry.key == self);
        let last = at.map(|at| orders.remove(at)).filter(|it| it.runs < RUNS);
        let order = choose(last.as_ref().map(|it| Rc::clone(&it.order)));
        let kept = last.filter(|it| Rc::ptr_eq(&it.order, &order));
        let entry = Entry {
            key: self,
            order: Rc::clone(&order),
            runs: kept.map_or(1, |it| it.runs + 1),
        };
        orders.truncate(REMEMBERED - 1);
        orders.insert(0, entry);
        let _ = ORDERS.try_with(|it| it.set(orders));
        order
    }
}
