//! Chooses a template, as a whole function or as a block among random statements.

use super::{Generator, Statements, grouped, lines};
use crate::program::{Call, Node};

type Template = fn(&mut Generator) -> Vec<Node>;

/// Each theme's name and template, and how many programs in 100 follow it. The rest are free.
const THEMES: &[(&str, Template, usize)] = &[
    ("kernel on a grid", Generator::grid_kernel, 22),
    ("kernel on a layout", Generator::layout_kernel, 4),
    ("kernel with tables", Generator::sparse_kernel, 8),
    ("helpers in a module", Generator::spliced_helpers, 6),
    ("helpers with a Managed", Generator::managed_helpers, 6),
    ("hostile deref by field", Generator::deref_by_field, 2),
    ("hostile deref by cell", Generator::deref_by_cell, 2),
    ("hostile deref that counts", Generator::deref_that_counts, 1),
    ("hostile index", Generator::periodic_index, 1),
    ("hostile index that counts", Generator::index_that_counts, 1),
    ("hostile operator result", Generator::operator_result, 1),
    ("hostile operator borrow", Generator::operator_borrow, 1),
    (
        "hostile operator that talks",
        Generator::operator_that_talks,
        1,
    ),
    ("hostile iterator", Generator::iterator_that_talks, 1),
    ("hostile guard that talks", Generator::guard_that_talks, 1),
    ("hostile guard that logs", Generator::guard_that_logs, 1),
    ("hostile method", Generator::impostor, 3),
    ("hostile temporary", Generator::header_temporary, 1),
    ("hostile name", Generator::macro_made_name, 1),
    ("hostile panic", Generator::caught_panic, 3),
];

impl Generator {
    pub(super) fn theme(&mut self) -> Option<(&'static str, Template)> {
        let mut choices: Vec<_> = THEMES.iter().map(|&(n, t, w)| (Some((n, t)), w)).collect();
        choices.push((None, 100 - THEMES.iter().map(|it| it.2).sum::<usize>()));
        self.weighted(&choices).flatten()
    }

    /// A body that is one template, and its last expression.
    pub(super) fn themed(&mut self, template: Template) -> (Vec<Node>, Option<String>) {
        self.is_themed = true;
        let body = template(self);
        // What `acc` held at a panic is lost unless it is a parameter.
        let returns = self.setting.call != Call::Caught;
        (body, returns.then(|| "Ok(acc)".to_owned()))
    }

    /// A template on locals and tags of its own, while other transfers may be in flight.
    pub(super) fn interlude(&mut self) -> Statements {
        let template = self.any::<Template, 10>([
            Self::grid_kernel,
            Self::grid_kernel,
            Self::sparse_kernel,
            Self::deref_by_cell,
            Self::operator_result,
            Self::operator_that_talks,
            Self::iterator_that_talks,
            Self::guard_that_talks,
            Self::guard_that_logs,
            Self::header_temporary,
        ]);
        self.fuel = self.fuel.saturating_sub(2);
        Some(vec![Node::block("", template(self))])
    }

    /// Whether a template takes something as a parameter, and does not declare it.
    pub(super) fn takes_parameter(&mut self) -> bool {
        self.is_themed && self.one_in(2)
    }

    /// A tag that nothing else uses.
    pub(super) fn own_tag(&mut self) -> usize {
        100 + self.unique()
    }

    /// A send and its receive, round the ring.
    pub(super) fn pass(&mut self, sent: &str, received: &str) -> Vec<Node> {
        let (to, from) = self.any([("right", "left"), ("left", "right"), ("me", "me")]);
        let tag = self.own_tag();
        let pair = format!(
            "send!(comm, {sent}, to = {to}, tag = {tag});
             recv!(comm, {received}, from = {from}, tag = {tag});"
        );
        grouped(self.group(), lines(pair))
    }
}
