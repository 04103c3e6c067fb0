//! Kernels whose indices come from tables: CSR products and neighbour lists.

use super::mesh::{Mesh, Storage};
use super::nest::ordered;
use crate::generate::{Generator, lines};
use crate::program::{Call, Node};

impl Generator {
    pub(in crate::generate) fn sparse_kernel(&mut self) -> Vec<Node> {
        let mut mesh = self.mesh(Storage::Flat, 2);
        let tables = if self.takes_parameter() {
            // The tables outlast the call, and the second call finds them changed.
            if self.one_in(2) {
                self.setting.call = Call::Twice;
                let change = "rewire(&mut @column, m * n);\nrewire(&mut @lists[1], m * n);";
                mesh.after.extend(lines(change.replace('@', "matrix.")));
            }
            "matrix."
        } else {
            let (declaration, tables) = self.any([
                ("let mut csr = Sparse::new(me, m, n);", "csr."),
                (
                    "let Sparse { start, mut column, mut lists } = Sparse::new(me, m, n);",
                    "",
                ),
            ]);
            mesh.before.extend(lines(declaration));
            tables
        };
        let changes = [
            "rewire(&mut @column, m * n);",
            "@column[0] = m * n - 1;",
            "@lists[1].push(0);",
            "@lists.reverse();",
        ];
        mesh.changes
            .extend(changes.map(|it| it.replace('@', tables)));
        mesh.tables = tables;
        self.schedule(mesh, Self::halos, Self::sparse_rows)
    }

    fn sparse_rows(&mut self, mesh: &mut Mesh, grid: usize) -> Vec<Node> {
        let (x, y) = (&mesh.grids[grid], &mesh.grids[1 - grid]);
        let is_unordered = !self.one_in(5);
        let (rows, here, item) = match self.below(6) {
            0 => (
                format!("{y}.iter_mut().enumerate()"),
                "*cell".to_owned(),
                "(i, cell)",
            ),
            1 => (
                "@lists.iter().enumerate()".to_owned(),
                format!("{y}[i]"),
                "(i, list)",
            ),
            _ => (
                self.any(["0..m * n", "0..@start.len() - 1", "n..(m - 1) * n"])
                    .to_owned(),
                format!("{y}[i]"),
                "i",
            ),
        };
        let row = match item {
            "(i, list)" => "list",
            _ => self.any([
                "@column[@start[i]..@start[i + 1]]",
                "@column[@start[i]..@start[i + 1]]",
                "@lists[i]",
            ]),
        };
        // An effect before a row's reads shows if the row is abandoned and run again.
        let first = self.any([
            String::new(),
            String::new(),
            "hits[i] += 1;".to_owned(),
            format!("{here} += 0.5;"),
        ]);
        let mut body = lines(first);
        if mesh.is_meddled && item != "(i, list)" {
            let own =
                "if @start[i] < @start[i + 1] { @column[@start[i]] = (i % 2) * (m * n - 1); }";
            let later = "if i == n { rewire(&mut @column, m * n); @lists[2 * n].push(0); }";
            let change = if is_unordered { own } else { later };
            body.extend(lines(self.any(["", change, "@lists[i].push(i % 3 * n);"])));
        }
        let mut effect = self.any(["", "", "hits[c] += 1;", "acc += 1;"]).to_owned();
        if !is_unordered && item != "(i, cell)" && self.one_in(2) {
            effect = format!("{y}[c] -= 0.125 * {x}[i];");
        }
        let entries = "@start[i]..@start[i + 1]";
        body.extend(lines(match self.below(9) {
            0 | 1 => format!("let mut sum = 0.0;\nfor e in {entries} {{ sum += {x}[@column[e]]; }}"),
            2 => format!("let mut sum = 0.0;\nfor e in {entries} {{ let c = @column[e] as u32 as usize; {effect} sum += {x}[c]; }}"),
            3 => format!("let sum: f64 = ({entries}).map(|e| {x}[@column[e]]).sum();"),
            4 => format!("let sum: f64 = {row}.iter().map(|&c| {{ {effect} {x}[c] }}).sum();"),
            5 => format!("let sum = {row}.iter().zip(&[0.5, 0.25, 0.125]).fold(0.0, |sum, (&c, weight)| sum + weight * {x}[c]);"),
            6 => format!("let mut sum = 0.0;\nfor &c in {row}.iter() {{ if {x}[c] > 0.3 {{ sum += {x}[(c + n) % (m * n)]; }} {effect} }}"),
            _ => format!("let mut sum = 0.0;\nfor &c in {row}.iter() {{ {effect} sum += {x}[c]; {here} += 0.125 * {x}[c]; }}"),
        }));
        body.extend(lines(format!("{here} += 0.25 * sum + 0.125;")));
        for node in &mut body {
            node.last = node.last.replace('@', mesh.tables);
        }
        let rows = ordered(is_unordered, &rows.replace('@', mesh.tables));
        vec![if self.one_in(8) {
            Node::blocks(
                vec![(format!("({rows}).for_each(|{item}| {{"), body)],
                "});",
            )
        } else {
            Node::block(format!("for {item} in {rows}"), body)
        }]
    }
}
