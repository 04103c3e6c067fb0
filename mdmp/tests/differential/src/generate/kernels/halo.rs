//! Exchanges of a grid's faces: directly, cell by cell, through buffers, or by a plan.

use super::mesh::{COUNTERS, Mesh, Storage, linear};
use crate::generate::operand::{factor, suffix};
use crate::generate::scope::Mode;
use crate::generate::{Generator, grouped, lines};
use crate::program::Node;

/// The statements that pack, send, receive and unpack.
type Steps = [Vec<Node>; 4];

/// One face of a grid, on its way to the opposite face of a neighbour's.
struct Face<'a> {
    mesh: &'a Mesh,
    grid: usize,
    axis: usize,
    /// Whether loops over it leave out its ends.
    is_trimmed: bool,
}

impl Face<'_> {
    fn other_axes(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.mesh.dims.len()).filter(|&axis| axis != self.axis)
    }

    fn other_dims(&self) -> Vec<&str> {
        self.other_axes().map(|axis| self.mesh.dims[axis]).collect()
    }

    fn len(&self) -> String {
        let dims = self.other_dims();
        if dims.is_empty() {
            "1".to_owned()
        } else {
            dims.join(" * ")
        }
    }

    /// The current cell's place in a buffer.
    fn slot(&self) -> String {
        let index: Vec<_> = self
            .other_axes()
            .map(|axis| COUNTERS[axis].to_owned())
            .collect();
        linear(&index, &self.other_dims())
    }

    fn cell(&self, at: &str) -> String {
        let mut index = self.mesh.counters();
        at.clone_into(&mut index[self.axis]);
        self.mesh.cell(self.grid, &index)
    }

    fn each_cell(&self, body: String) -> Vec<Node> {
        self.other_axes().rev().fold(lines(body), |body, axis| {
            let (counter, dim) = (COUNTERS[axis], self.mesh.dims[axis]);
            let range = if self.is_trimmed {
                format!("1..{dim} - 1")
            } else {
                format!("0..{dim}")
            };
            vec![Node::block(format!("for {counter} in {range}"), body)]
        })
    }

    /// The whole face as one place, if the storage has a way to name it.
    fn view(&self, at: &str, mode: Mode, spelling: usize) -> Option<String> {
        let (grid, axis, axes) = (&self.mesh.grids[self.grid], self.axis, self.mesh.dims.len());
        let (suffix, len) = (suffix(mode), self.len());
        Some(match (self.mesh.storage, spelling) {
            (Storage::Flat, _) if axis == 0 => {
                format!("{grid}[{0} * {len}..({0} + 1) * {len}]", factor(at))
            }
            (Storage::Nested, 0) if (axis, axes) == (0, 2) => format!("{grid}[{at}][..]"),
            (Storage::Nested, _) if (axis, axes) == (0, 2) => format!("{grid}[{at}]"),
            (Storage::Array, 0) => format!("{grid}.index_axis{suffix}(Axis({axis}), {at})"),
            (Storage::Array, 1 | 2) if axes == 2 => {
                format!("{grid}.{}{suffix}({at})", ["row", "column"][axis])
            }
            (Storage::Array, _) => {
                let mut parts = vec![".."; axes];
                parts[axis] = at;
                format!("{grid}.slice{suffix}(s![{}])", parts.join(", "))
            }
            _ => return None,
        })
    }
}

impl Generator {
    pub(super) fn halos(&mut self, mesh: &mut Mesh, grid: usize) -> Vec<Node> {
        if (mesh.storage, mesh.dims.len()) == (Storage::Flat, 2) && self.one_in(4) {
            return self.planned(mesh, grid);
        }
        let mut axes: Vec<_> = (0..mesh.dims.len()).collect();
        self.random.shuffle(&mut axes);
        axes.truncate(self.any([1, 1, 1, 2, 2, 3]));
        let mut stages = Vec::new();
        for &axis in &axes {
            let sides: &[_] = match self.below(2 + 2 * axes.len()) {
                0 | 1 => &[Some(0), Some(1)],
                2 => &[None],
                side => &[Some(side % 2)],
            };
            let faces: Vec<_> = sides
                .iter()
                .map(|&side| self.face(mesh, grid, axis, side))
                .collect();
            stages.push(faces);
        }
        // In stages, a later axis sends the corners that an earlier one has received.
        if self.one_in(2) {
            stages = vec![stages.concat()];
        }
        let mut nodes = Vec::new();
        for faces in stages {
            if self.one_in(4) {
                nodes.extend(faces.concat().concat());
                continue;
            }
            for step in 0..4 {
                nodes.extend(faces.iter().flat_map(|steps| steps[step].clone()));
                if self.one_in(3) {
                    nodes.extend(self.meddle(mesh, grid));
                }
            }
        }
        nodes
    }

    fn planned(&mut self, mesh: &mut Mesh, grid: usize) -> Vec<Node> {
        let (plan, maker) = (self.name("plan"), self.any(["pattern", "ghosts"]));
        mesh.before
            .extend(lines(format!("let {plan} = {maker}(comm, m, n);")));
        let (grid, other) = (&mesh.grids[grid], &mesh.grids[1 - grid]);
        let buffers = match (self.below(5), maker) {
            (0, "pattern") => format!("&{other}[..], &mut {grid}[..]"),
            (0, _) => format!("&{other}[..(m - 1) * n], &mut {grid}[(m - 1) * n..]"),
            (1, _) => format!("&mut {grid}[..]"),
            _ => format!("{}{grid}", mesh.borrow()),
        };
        lines(format!("exchange!({plan}, {buffers});"))
    }

    /// The exchange of one side of an axis, or with no side of both, in loops over `d`.
    fn face(&mut self, mesh: &mut Mesh, grid: usize, axis: usize, side: Option<usize>) -> Steps {
        let (dim, tag) = (mesh.dims[axis], self.own_tag());
        let pick = |pair: [&str; 2]| match side {
            Some(side) => pair[side].to_owned(),
            None => format!("[{}, {}][d]", pair[0], pair[1]),
        };
        let [low, high] = self.any([["left", "right"], ["left", "right"], ["up", "down"]]);
        let (to, from) = (pick([low, high]), pick([high, low]));
        let (source, target) = (
            pick(["1", &format!("{dim} - 2")]),
            pick([&format!("{dim} - 1"), "0"]),
        );
        let send = |buffer: &str| format!("send!(comm, &{buffer}, to = {to}, tag = {tag});");
        let receive =
            |buffer: &str| format!("recv!(comm, &mut {buffer}, from = {from}, tag = {tag});");

        let face = Face {
            mesh,
            grid,
            axis,
            is_trimmed: self.one_in(3),
        };
        let spelling = self.below(4);
        let views =
            face.view(&source, Mode::Read, spelling)
                .zip(face.view(&target, Mode::Write, spelling));
        let mut declarations = Vec::new();
        let [pack, sending, receiving, unpack] = match (views, self.below(5)) {
            (views, 0 | 1) => {
                let [mut out, mut inbox] = ["outbox", "inbox"].map(|stem| self.name(stem));
                for (name, fill) in [(&mut out, "0.25_f64"), (&mut inbox, "0.75_f64")] {
                    let mut value = format!("vec![{fill}; {}]", face.len());
                    if side.is_none() {
                        value = format!("vec![{value}; 2]");
                    }
                    declarations.push(Node::line(format!("let mut {name} = {value};")));
                    name.push_str(if side.is_none() { "[d]" } else { "" });
                }
                let (read, written) = views.unzip();
                let pack = match read.filter(|_| mesh.storage != Storage::Array && self.one_in(3)) {
                    Some(view) => lines(format!("{out}.copy_from_slice(&{view});")),
                    None => {
                        face.each_cell(format!("{out}[{}] = {};", face.slot(), face.cell(&source)))
                    }
                };
                let unpack = self.unpack(&face, &inbox, &target, written);
                [pack, lines(send(&out)), lines(receive(&inbox)), unpack]
            }
            (Some((read, written)), _) => [
                Vec::new(),
                lines(send(&read)),
                lines(receive(&written)),
                Vec::new(),
            ],
            (None, _) => [
                Vec::new(),
                face.each_cell(send(&face.cell(&source))),
                face.each_cell(receive(&face.cell(&target))),
                Vec::new(),
            ],
        };
        let group = self.group();
        let mut steps = [pack, sending, receiving, unpack].map(|nodes| match side {
            None if !nodes.is_empty() => vec![Node::block("for d in 0..2_usize", nodes)],
            _ => nodes,
        });
        for step in &mut steps[1..3] {
            *step = grouped(group, std::mem::take(step));
        }
        if self.one_in(3) {
            steps[0].splice(..0, declarations);
        } else {
            mesh.before.extend(declarations);
        }
        steps
    }

    fn unpack(
        &mut self,
        face: &Face<'_>,
        inbox: &str,
        at: &str,
        view: Option<String>,
    ) -> Vec<Node> {
        let (mesh, cell) = (face.mesh, face.cell(at));
        let value = format!("{inbox}[{}]", face.slot());
        if mesh.is_meddled && !self.one_in(3) {
            let mut nodes = face.each_cell(self.any([
                format!("{cell} += {value};"),
                format!("{cell} = {value} + {};", face.cell("2")),
                format!("{cell} = {value};\nlag = position({value}) % 2;"),
                format!("{cell} = {value};\nacc += bits({value});"),
                format!("{cell} = {value};\n{value} = 0.5;"),
                format!("{} = {value};", face.cell("2 * lag")),
                format!("{} = {value};", face.cell(&format!("position({value})"))),
                format!("if {value} > 0.5 {{ {cell} = {value}; }}"),
            ]));
            let inbox_use = [
                String::new(),
                format!("{inbox}[0] += 0.5;"),
                format!("acc += hash(&{inbox});"),
            ];
            nodes.extend(lines(self.any(inbox_use)));
            return nodes;
        }
        match (
            view.filter(|_| self.one_in(2)),
            mesh.storage,
            mesh.dims.len(),
        ) {
            (Some(view), Storage::Array, 2) => {
                lines(format!("{view}.assign(&ArrayView1::from(&{inbox}));"))
            }
            (Some(view), Storage::Flat | Storage::Nested, _) => {
                lines(format!("{view}.copy_from_slice(&{inbox});"))
            }
            (_, _, 2) if self.one_in(3) => {
                let counter = COUNTERS[1 - face.axis];
                let head = format!("for ({counter}, &x) in {inbox}.iter().enumerate()");
                vec![Node::block(head, lines(format!("{cell} = x;")))]
            }
            _ => face.each_cell(format!("{cell} = {value};")),
        }
    }
}
