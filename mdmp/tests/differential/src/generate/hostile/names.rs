//! Methods and variables that only share the name of another.

use super::LAST_ROW;
use crate::generate::{Generator, lines};
use crate::program::Node;

impl Generator {
    pub(in crate::generate) fn impostor(&mut self) -> Vec<Node> {
        let parts = match self.below(3) {
            0 => self.impostor_grid(),
            1 => self.impostor_number(),
            _ => self.impostor_copy(),
        };
        self.staged(parts)
    }

    fn impostor_grid(&mut self) -> [Vec<Node>; 3] {
        let (sent, received) = self.any([
            ("&out", "fake.row_mut(0)"),
            ("&out", "&mut fake.row_mut(0)[..]"),
            ("&out", "&mut fake.cells[..n]"),
            ("&out[0]", "&mut fake[0]"),
        ]);
        let read = match self.below(3) {
            0 => lines("acc += 2 * fake.len() as u64;"),
            1 => lines("acc += hash(fake.row(m - 1));"),
            _ => self.either_order("1..m", "acc += bits(fake.row(i)[0]);"),
        };
        let start = lines("let mut fake = Impostor::new(me, 3, m, n);");
        let middle = [self.pass(sent, received), self.work(), read].concat();
        [start, middle, lines("acc += hash(&fake.cells);")]
    }

    fn impostor_number(&mut self) -> [Vec<Node>; 3] {
        let (pair, method) = (self.pass("&out", LAST_ROW), self.any(["len", "rank"]));
        let (back, end) = (
            lines("let end = Back(m * n - 1);"),
            lines("acc += dial.len() as u64;"),
        );
        match self.below(6) {
            0 => [
                back,
                pair,
                self.either_order("0..n", "acc += bits(g[end.min(i)]);"),
            ],
            1 => {
                let body = "for j in any_order(0..2) { acc += bits(g[end.offset([i, j])]); }";
                [back, pair, self.either_order("0..n", body)]
            }
            2 | 3 => {
                let items = self.any([
                    "end.enumerate()",
                    "end.iter().enumerate()",
                    "any_order(end.enumerate())",
                ]);
                let sweep = format!("for (i, _) in {items} {{ acc += bits(g[i]); }}");
                [back, pair, lines(sweep)]
            }
            4 => {
                let sweep =
                    format!("for i in 0..(m - 1) * n {{ acc += bits(g[i + dial.{method}()]); }}");
                [pair, lines(sweep), end]
            }
            _ => {
                let first = [
                    self.work(),
                    lines(format!("acc += dial.{method}() as u64;")),
                ];
                [
                    first.concat(),
                    self.pass(&format!("&g[dial.{method}()]"), "&mut got[0]"),
                    end,
                ]
            }
        }
    }

    /// What looks like the unpacking of an inbox.
    fn impostor_copy(&mut self) -> [Vec<Node>; 3] {
        let (start, grid) = self.any([
            ("let mut fake = Impostor::new(me, 3, m, n);", "fake"),
            ("use sly::Sly;", "g"),
        ]);
        let copy = lines(format!("{grid}.copy_from_slice(&got);"));
        let sweep = self.either_order("n..m * n", &format!("acc += bits({grid}[i]);"));
        [
            lines(start),
            [self.pass("&out", "&mut got"), copy].concat(),
            sweep,
        ]
    }

    /// The caller of the macro that writes the function gives `far` the name of another variable.
    pub(in crate::generate) fn macro_made_name(&mut self) -> Vec<Node> {
        let pair = self.pass("&out", LAST_ROW);
        let last = lines("let far = m * n - 1;");
        let (name, parts) = match self.below(5) {
            0 | 1 => (
                "i",
                [
                    last,
                    pair,
                    self.either_order("0..n", "acc += bits(g[i] + g[far]);"),
                ],
            ),
            2 => {
                let body = "let c = i + 1;\nacc += bits(g[c] + g[far]);";
                ("c", [last, pair, self.either_order("0..n", body)])
            }
            3 => {
                let read = "let c = 0;\nacc += bits(g[c]);\nacc += bits(g[far]);";
                ("c", [last, pair, lines(read)])
            }
            _ => {
                let other = "let mut far = numbers(me, 2, m * n);\nfar[m * n - 1] += 0.5;";
                let read = "acc += bits(g[m * n - 1]) + hash(&far);";
                ("g", [pair, lines(other), lines(read)])
            }
        };
        self.setting.disguise = Some(("far", name));
        self.staged(parts)
    }
}
