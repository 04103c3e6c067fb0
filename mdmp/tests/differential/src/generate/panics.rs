//! A function that panics among its transfers, and whose caller catches the panic.
//!
//! Its buffers are parameters, so that the caller sees what the panic left in them.

use super::{Generator, lines};
use crate::program::{Call, Node};
use crate::support::PANIC_TAGS;

impl Generator {
    pub(super) fn caught_panic(&mut self) -> Vec<Node> {
        self.setting.call = Call::Caught;
        let (mut body, mut receives) = (Vec::new(), Vec::new());
        for _ in 0..self.any([1, 1, 2]) {
            let tag = self.below(PANIC_TAGS);
            let sent = self.any(["&v[..n]", "&u[n..2 * n]", "&table[1]"]);
            body.push(format!("send!(comm, {sent}, to = right, tag = {tag});"));
            let (received, unpack) = self.any([
                ("&mut u[..n]", ""),
                ("&mut u[(m - 1) * n..]", ""),
                ("&mut table[0]", ""),
                ("&mut *edge", ""),
                ("&mut *edge", "u[..n].copy_from_slice(edge);"),
            ]);
            receives.push(format!(
                "recv!(comm, {received}, from = left, tag = {tag});\n{unpack}"
            ));
        }
        let sends = body.len();
        body.extend(receives);
        // Ranks may differ on whether they panic only if no other rank waits for what follows.
        let reduces = self.one_in(5);
        if reduces {
            body.push("allreduce!(comm, &mut *total, op = Sum);".to_owned());
        }
        if self.one_in(3) {
            body.push("for c in any_order(n..2 * n) { v[c] += u[c - n]; }".to_owned());
        }
        let at = self
            .any([0, body.len(), body.len()])
            .max(self.below(body.len()));
        let falls = if at >= sends && !reduces && self.one_in(3) {
            "me == 0"
        } else {
            self.any(["k % 4 > 0", "m > 0"])
        };
        let fall = self.any([
            format!("stumble(flat, {falls});"),
            format!("stumble(flat, {falls});"),
            format!("stumble(&mut u[2 * n..3 * n], {falls});"),
            format!("assert!(!({falls}), \"a bad state\");"),
            format!("flat[usize::from({falls}) * m * n] += 0.5;"),
            format!("let share = n / usize::from(!({falls})); flat[0] += share as f64;"),
            format!("for c in n..2 * n {{ u[c] += 0.5; stumble(flat, c == n + 2 && {falls}); }}"),
        ]);
        body.insert(at, fall);
        body.push("acc += bits(u[0]);".to_owned());
        lines(body.join("\n"))
    }
}
