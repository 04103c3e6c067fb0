//! A `Deref`, an `Index` or an operator of the user's own.

use super::LAST_ROW;
use crate::generate::{Generator, lines};
use crate::program::Node;

impl Generator {
    pub(in crate::generate) fn deref_by_field(&mut self) -> Vec<Node> {
        let change = self.any(["@.current = 1;", "@.current ^= 1;", "@.step();"]);
        self.double("byfield", "usize", change)
    }

    pub(in crate::generate) fn deref_by_cell(&mut self) -> Vec<Node> {
        let (parameter, selector) = self.any([("bycell", "ByCell"), ("byatomic", "ByAtomic")]);
        let change = self.any([
            "flip(&@);",
            "flip(&@);",
            "@.current.flip();",
            "knob.flip();",
        ]);
        self.double(parameter, selector, change)
    }

    pub(in crate::generate) fn deref_that_counts(&mut self) -> Vec<Node> {
        self.double("bycalls", "Calls", "acc += @.current.state() as u64;")
    }

    /// Uses a `Double` around `change`, in which `@` stands for its name.
    fn double(&mut self, parameter: &str, selector: &str, change: &str) -> Vec<Node> {
        let (d, mut start) = if self.takes_parameter() {
            (parameter, Vec::new())
        } else {
            (
                "d",
                lines(format!(
                    "let mut d = Double::<{selector}>::new(me, 7, m, n);"
                )),
            )
        };
        if change.contains("knob") {
            start.extend(lines(format!("let knob = {d}.current.clone();")));
        }
        let change = change.replace('@', d);
        let middle = match self.below(7) {
            0 | 1 => {
                let (sent, received) = self.any([
                    (format!("&{d}.halo"), "&mut got"),
                    (format!("&{d}.cur[n..2 * n]"), "&mut got"),
                    (format!("&g[{d}.at]"), "&mut got[0]"),
                    ("&out[1]".to_owned(), "&mut got[@.at]"),
                ]);
                let pair = self.pass(&sent, &received.replace('@', d));
                [self.work(), lines(change), pair]
            }
            2 => {
                let read = format!("acc += bits({d}.cur[{}]);", self.any(["0", "n"]));
                let pair = self.pass("&out", &format!("&mut {d}.cur[..n]"));
                [pair, lines(format!("{change}\n{read}")), self.work()]
            }
            3 => {
                let read = format!("acc += bits(g[{}]);", self.any(["0", "n"]));
                let pair = self.pass("&out[0]", &format!("&mut g[{d}.at]"));
                [pair, lines(format!("{change}\n{read}")), self.work()]
            }
            4 | 5 => {
                let when = self.any(["0", "1", "(m - 1) * n - 2"]);
                let body = format!("acc += bits(g[i + {d}.at]);\nif i == {when} {{ {change} }}");
                let sweep = Node::block("for i in 0..(m - 1) * n", lines(body));
                [self.work(), self.pass("&out", LAST_ROW), vec![sweep]]
            }
            _ => {
                let body = format!("acc += bits(g[i + {d}.at]);");
                let sweep = self.either_order("0..(m - 1) * n", &body);
                [self.pass("&out", LAST_ROW), lines(change), sweep]
            }
        };
        self.staged([
            start,
            middle.concat(),
            lines(format!("acc += {d}.digest();")),
        ])
    }

    pub(in crate::generate) fn periodic_index(&mut self) -> Vec<Node> {
        let start = self.any([
            "let mut r = Ring(numbers(me, 5, 4));",
            "let mut r = ring;",
            "let mut r = ring.clone();",
            "let mut r = if k % 2 == 0 { ring } else { Ring(numbers(me, 5, 4)) };",
            "let mut rs = [ring];\nlet r = &mut rs[0];",
            "type Row = Ring;\nlet mut r: Row = ring;",
        ]);
        self.wrapping_round(lines(start))
    }

    pub(in crate::generate) fn operator_result(&mut self) -> Vec<Node> {
        if self.one_in(4) {
            let sweep = self.either_order("0..n", "acc += bits(g[i + end]);");
            let pair = self.pass("&out", LAST_ROW);
            return self.staged([lines("let end = Back(m * n - 1);"), pair, sweep]);
        }
        let (old, start) = if self.takes_parameter() {
            ("ring", "")
        } else {
            ("old", "let old = Ring(numbers(me, 5, 4));")
        };
        let value = self.any(["@ * 2.0", "-@", "-(@ * 0.5)"]).replace('@', old);
        self.wrapping_round(lines(format!("{start}\nlet mut r = {value};")))
    }

    /// Names one element of the ring `r`, whose period is 4, in two ways.
    fn wrapping_round(&mut self, start: Vec<Node>) -> Vec<Node> {
        let pair = self.pass("&out[0]", "&mut r[1]");
        let middle = match self.below(5) {
            0 | 1 => [pair, self.work(), lines("let x = r[5];\nacc += bits(x);")],
            2 => [pair, lines("r[5] += 0.5;"), self.work()],
            3 => [
                pair,
                self.work(),
                self.either_order("2..n + 2", "acc += bits(r[i]);"),
            ],
            _ => [
                self.work(),
                lines("r[4 * n] = 0.75;"),
                self.pass("&r[0]", "&mut got[0]"),
            ],
        };
        self.staged([start, middle.concat(), lines("acc += r.digest();")])
    }

    pub(in crate::generate) fn index_that_counts(&mut self) -> Vec<Node> {
        if self.one_in(2) {
            let start =
                lines("let order = Metered::new((0..m * n).rev().collect::<Vec<usize>>());");
            let sweep = self.either_order("0..m * n", "acc += bits(g[order[i]]);");
            let pair = self.pass("&out", LAST_ROW);
            return self.staged([start, pair, sweep, lines("acc += order.calls();")]);
        }
        let start = self.any([
            "let mut r = Metered::new(numbers(me, 5, n));",
            "let mut rs = vec![Metered::new(numbers(me, 5, n))];\nlet r = &mut rs[0];",
        ]);
        let pair = match self.below(3) {
            0 => self.pass("&r[1]", "&mut r[0]"),
            1 => self.pass("&out[1]", "&mut r[n - 1]"),
            _ => vec![Node::block(
                "for c in 0..2",
                self.pass("&out[c]", "&mut r[c]"),
            )],
        };
        let body = self.any(["acc += bits(r[i]);", "r[i] += 0.5;"]);
        let (work, sweep) = (self.work(), self.either_order("1..n", body));
        self.staged([lines(start), work, pair, sweep, lines("acc += r.digest();")])
    }

    pub(in crate::generate) fn operator_borrow(&mut self) -> Vec<Node> {
        let start = self.any([
            "let (skip, whole) = (Skip(n), &mut g[..]);\nlet tail = skip + whole;",
            "let skip = Skip(n);\nlet tail = skip + &mut g[..];",
            "let tail = Skip(n) + g.as_mut_slice();",
        ]);
        let middle = match self.below(3) {
            0 => [
                self.pass("&out", "&mut tail[..n]"),
                lines("acc += bits(g[n]);"),
            ],
            1 => [self.pass("&tail[..n]", "&mut got"), lines("g[n] += 0.5;")],
            _ => [
                lines("tail[0] = 0.75;"),
                self.pass("&g[n..2 * n]", "&mut got"),
            ],
        };
        let (before, after) = (self.work(), self.work());
        self.staged([lines(start), before, middle.concat(), after])
    }
}
