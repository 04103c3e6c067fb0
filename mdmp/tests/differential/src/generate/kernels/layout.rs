//! The `exchange!` of a `Halo`, and a kernel that asks the layout for its indices.

use super::mesh::{COUNTERS, Mesh, Storage};
use super::nest::ordered;
use crate::generate::{Generator, lines};
use crate::program::Node;

impl Generator {
    pub(in crate::generate) fn layout_kernel(&mut self) -> Vec<Node> {
        let (shape, owned, dims): (_, _, &[_]) = if self.one_in(4) {
            ("[2 * m, 6, 4 + n % 4]", "[is, js, ls]", &["1"; 3])
        } else {
            ("[2 * m, n]", "[is, js]", &["1"; 2])
        };
        let axes = dims.len();
        let periodic: Vec<_> = dims.iter().map(|_| !self.one_in(3)).collect();
        let reversed: Vec<_> = (0..axes).rev().collect();
        let (width, slabs) = (self.any([1, 1, 2]), self.below(axes));
        let option = self.any([
            String::new(),
            String::new(),
            format!(".slabs({slabs})"),
            format!(".order({reversed:?})"),
            format!(".padding([[1, 2]; {axes}])"),
        ]);
        let halo = self.any(["", "", ".faces_only()", ".axis(0)"]);
        let before = format!(
            "let layout = Layout::builder(comm, {shape}).halo([{width}; {axes}]).periodic({periodic:?}){option}.build().unwrap();
             let plan = Halo::<f64>::builder(&layout){halo}.build().unwrap();
             let mut a = numbers(me, 1, layout.len());
             let mut b = numbers(me, 2, a.len());
             let {owned} = layout.owned();"
        );
        let mesh = Mesh {
            storage: Storage::Flat,
            // Only near misses use these, which then stay among the first few cells.
            dims,
            grids: ["a", "b"].map(str::to_owned),
            are_references: false,
            can_rebind: true,
            is_meddled: self.one_in(4),
            changes: Vec::new(),
            tables: "",
            before: lines(before),
            after: lines("acc += hash(&a) + 2 * hash(&b);"),
        };
        let exchange = |_: &mut Self, mesh: &mut Mesh, grid: usize| {
            lines(format!("exchange!(plan, &mut {});", mesh.grids[grid]))
        };
        self.schedule(mesh, exchange, Self::layout_nest)
    }

    fn layout_nest(&mut self, mesh: &mut Mesh, grid: usize) -> Vec<Node> {
        let (source, target, counters) =
            (&mesh.grids[grid], &mesh.grids[1 - grid], mesh.counters());
        let mut body = lines(format!("let c = layout.offset([{}]);", counters.join(", ")));
        let mut start = Vec::new();
        for _ in 0..self.any([1, 2, 3]) {
            let (axis, sign) = (self.below(counters.len()), self.any(["-", "+"]));
            let subscript = if self.one_in(3) {
                let name = self.name("stride");
                start.extend(lines(format!("let {name} = layout.strides()[{axis}];")));
                format!("c {sign} {name}")
            } else {
                let mut index = counters.clone();
                let by = if mesh.is_meddled { "lag as isize" } else { "1" };
                index[axis] += &format!(" {sign} {by}");
                if self.one_in(3) {
                    index[(axis + 1) % counters.len()] += self.any([" - 1", " + 1"]);
                }
                format!("layout.offset([{}])", index.join(", "))
            };
            body.extend(lines(format!(
                "{target}[c] += 0.25 * {source}[{subscript}];"
            )));
        }
        if self.one_in(6) {
            let cells = ordered(self.one_in(2), "layout.indices()");
            start.push(Node::block(
                format!("for [{}] in {cells}", counters.join(", ")),
                body,
            ));
            return start;
        }
        for (axis, counter) in COUNTERS.iter().enumerate().take(counters.len()).rev() {
            let range = self.any([
                format!("{counter}s.clone()"),
                format!("{counter}s.start..{counter}s.end"),
                format!("layout.owned()[{axis}].clone()"),
            ]);
            let range = ordered(!self.one_in(6), &range);
            body = vec![Node::block(format!("for {counter} in {range}"), body)];
        }
        [start, body].concat()
    }
}
