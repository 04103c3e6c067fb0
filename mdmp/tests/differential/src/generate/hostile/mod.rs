//! Templates in which a name, a field, a subscript or a call is not what it looks like.
//!
//! Each has a grid `g`, a row `out` to send, a row `got` to receive into, and a row `idle` to work on.

mod containers;
mod effects;
mod names;

use super::{Generator, lines};
use crate::program::Node;

/// The last row of `g`.
const LAST_ROW: &str = "&mut g[(m - 1) * n..]";

impl Generator {
    /// Declares the buffers that `parts` mention before them, and reads the buffers afterwards.
    fn staged<const N: usize>(&mut self, parts: [Vec<Node>; N]) -> Vec<Node> {
        let body = parts.concat();
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for (name, len) in [("g", "m * n"), ("out", "n"), ("got", "n"), ("idle", "n")] {
            if body.iter().any(|node| node.mentions(name)) {
                let (ty, salt) = (self.any(["", ": Vec<f64>"]), self.unique());
                before.extend(lines(format!(
                    "let mut {name}{ty} = numbers(me, {salt}, {len});"
                )));
                after.extend(lines(format!("acc += hash(&{name});")));
            }
        }
        [before, body, after].concat()
    }

    /// Something for a start to rise above, or a wait to sink below.
    fn work(&mut self) -> Vec<Node> {
        lines(self.any([
            "stir(&mut idle);",
            "stir(&mut idle);",
            "for x in idle.iter_mut() { *x += 0.5; }",
            "for c in 0..n { idle[c] *= 0.5; }",
            "",
        ]))
    }

    /// A loop over `i`, whose body must not depend on the order.
    fn either_order(&mut self, range: &str, body: &str) -> Vec<Node> {
        let head = self.any([
            format!("for i in {range}"),
            format!("for i in any_order({range})"),
        ]);
        vec![Node::block(head, lines(body))]
    }
}
