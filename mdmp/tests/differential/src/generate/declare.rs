//! Buffers come into scope, and are moved, swapped, shadowed and dropped.

use super::scope::{Form, Id, Mode, Shape, Storage, Var};
use super::{Generator, Statements, line};
use crate::program::{Node, Receiver};

/// Names that the expansion might be tempted to use itself.
const TEMPTING: [&str; 6] = ["strip", "request", "slot", "__call", "__u", "__strip"];

impl Generator {
    /// Chooses the parameters that the program may use, and declares its first locals.
    pub(super) fn parameters(&mut self) -> Vec<Node> {
        let reference = |name: &str, shape| Var::new(name, shape, Form::Reference);
        match self.below(12) {
            0..4 => {
                self.scope.declare(reference("u", Shape::Grid).vec());
                self.scope.declare(reference("v", Shape::Grid).vec());
            }
            4 | 5 => {
                self.receiver = Some(Receiver::Solver);
                let inbox = self
                    .scope
                    .declare(Var::new("self.inbox", Shape::Row, Form::Place).vec());
                self.declare_fields("self", "self.data", true, Some(inbox));
            }
            6 => {
                self.receiver = Some(Receiver::Wrapped);
                let storage = self.declare_fields("self", "self", false, None);
                self.declare_synonym("self.0.cur".to_owned(), storage);
            }
            7 => {
                let root = self.any(["state", "boxed", "wrapped"]);
                self.declare_fields(root, root, root != "wrapped", None);
            }
            8 => drop(self.scope.declare(reference("table", Shape::Nested))),
            9 => drop(self.scope.declare(reference("field", Shape::Array))),
            _ => {}
        }
        let extra = match self.below(8) {
            0 | 1 => Some(reference("flat", Shape::Grid)),
            2 => Some(reference("edge", Shape::Row)),
            3 => Some(reference("total", Shape::Scalar)),
            4 => Some(locked("shared")),
            _ => None,
        };
        extra.map(|var| self.scope.declare(var));
        let locals = if self.scope.usable(Mode::Write).count() < 2 {
            2
        } else {
            self.below(2)
        };
        (0..locals)
            .filter_map(|_| self.declaration())
            .flatten()
            .collect()
    }

    /// Declares the fields of a `Fields` at `path`, and the methods of the struct at `root`.
    fn declare_fields(
        &mut self,
        root: &str,
        path: &str,
        are_disjoint: bool,
        sibling: Option<Id>,
    ) -> Storage {
        let shared = self.scope.storage();
        let mut whole = Var::new(format!("{root}.digest()"), Shape::Opaque, Form::Place);
        whole.write = Some(format!("{root}.step();"));
        whole.reaches = sibling.map_or_else(Vec::new, |id| self.scope.get(id).reaches.clone());
        let fields = [
            ("cur", Shape::Grid),
            ("next", Shape::Grid),
            ("halo", Shape::Row),
            ("norm", Shape::Scalar),
            ("at", Shape::Index),
        ];
        for (name, shape) in fields {
            let mut field = Var::new(format!("{path}.{name}"), shape, Form::Place);
            field.is_vec = matches!(shape, Shape::Grid | Shape::Row);
            field.reaches = vec![if are_disjoint {
                self.scope.storage()
            } else {
                shared
            }];
            whole.reaches.extend(&field.reaches);
            self.scope.declare(field);
        }
        if root == path {
            let mut disguised = whole.clone();
            (disguised.read, disguised.write) =
                (format!("{root}.size()"), Some(format!("{root}.sum();")));
            self.scope.declare(disguised);
        }
        self.scope.declare(whole);
        shared
    }

    /// Declares another spelling of a field that shares its storage with all the others.
    fn declare_synonym(&mut self, path: String, storage: Storage) {
        let var = Var::new(path, Shape::Grid, Form::Place).vec();
        self.scope.declare(Var {
            reaches: vec![storage],
            ..var
        });
    }

    pub(super) fn declaration(&mut self) -> Statements {
        use Shape::{Array, Grid, Index, Loose, Nested, Quad, Row, Scalar};
        let salt = self.unique();
        let grid = format!("numbers(me, {salt}, m * n)");
        match self.below(24) {
            0 => {
                let (name, fields) = (
                    self.name("fields"),
                    format!("Fields::new(me, {salt}, m, n)"),
                );
                let (value, are_disjoint) = self.any([
                    (format!("Box::new({fields})"), true),
                    (format!("Wrapped({fields})"), false),
                    (format!("Double::<usize>::new(me, {salt}, m, n)"), false),
                    (format!("Fields {{ norm: 0.5, ..{fields} }}"), true),
                    (fields, true),
                ]);
                self.declare_fields(&name, &name, are_disjoint, None);
                line(format!("let mut {name} = {value};"))
            }
            1 => {
                let (name, twin) = (self.name("cell"), self.name("twin"));
                let reaches = vec![self.scope.storage()];
                for name in [&name, &twin] {
                    self.scope.declare(Var {
                        reaches: reaches.clone(),
                        ..locked(name)
                    });
                }
                Some(vec![
                    Node::line(format!("let {name} = Rc::new(RefCell::new({grid}));")),
                    Node::line(format!("let {twin} = {name}.clone();")),
                ])
            }
            5 => {
                let name = self.name("blocks");
                let (first, fields) = (
                    format!("{name}[0]"),
                    format!("Fields::new(me, {salt}, m, n)"),
                );
                let storage = self.declare_fields(&first, &first, false, None);
                self.declare_synonym(format!("{name}[k % 2].cur"), storage);
                line(format!("let mut {name} = vec![{fields}, {fields}];"))
            }
            2 | 3 => {
                let name = self.name("grid");
                let value = self.any([
                    format!("Mirror({grid})"),
                    format!("{grid}.into_boxed_slice()"),
                ]);
                self.scope.declare(Var::new(&name, Grid, Form::Owned));
                line(format!("let mut {name} = {value};"))
            }
            4 => {
                let name = self.name("pair");
                self.scope
                    .declare(Var::new(format!("{name}.0"), Grid, Form::Place).vec());
                self.scope
                    .declare(Var::new(format!("{name}.1"), Scalar, Form::Place));
                line(format!("let mut {name} = ({grid}, 0.5_f64);"))
            }
            _ => {
                let shapes = [
                    Grid, Grid, Grid, Row, Row, Row, Scalar, Scalar, Index, Index, Quad, Nested,
                    Array, Loose,
                ];
                let shape = self.any(shapes);
                let mut node = self.fresh(shape).0;
                let Some((binding, value)) =
                    node.last.split_once(" = ").filter(|_| self.one_in(10))
                else {
                    return Some(vec![node]);
                };
                let name = binding
                    .split([' ', ':'])
                    .nth(2)
                    .expect("it begins `let mut name`");
                let (assignment, declaration) = (
                    Node::line(format!("{name} = {value}")),
                    format!("{binding};"),
                );
                node.last = declaration;
                Some(vec![node, assignment])
            }
        }
    }

    /// Declares a local of this shape.
    pub(super) fn fresh(&mut self, shape: Shape) -> (Node, Id) {
        let salt = self.unique();
        let (stem, value) = match shape {
            Shape::Scalar => (
                "x",
                self.any([format!("number(me, {salt})"), "0.25".to_owned()]),
            ),
            Shape::Index => ("at", self.any(["me", "0_usize", "k % 4"]).to_owned()),
            Shape::Quad => ("quad", format!("[number(me, {salt}), 0.1, 0.2, 0.3]")),
            Shape::Row => (
                "row",
                self.any([format!("numbers(me, {salt}, n)"), "vec![0.5; n]".to_owned()]),
            ),
            Shape::Grid => ("grid", format!("numbers(me, {salt}, m * n)")),
            Shape::Nested => ("rows", format!("nested(me, {salt}, m, n)")),
            Shape::Array => ("array", format!("array(me, {salt}, m, n)")),
            Shape::Loose => (
                "list",
                self.any(["Vec::<f64>::new()", "vec![0.5_f64; 2]"])
                    .to_owned(),
            ),
            Shape::Pattern => ("plan", "pattern(comm, m, n)".to_owned()),
            Shape::Ghosts => ("plan", "ghosts(comm, m, n)".to_owned()),
            Shape::Opaque | Shape::Lane => unreachable!("it is made from another variable"),
        };
        let ty = match shape {
            _ if self.one_in(2) => "",
            Shape::Scalar => ": f64",
            Shape::Index => ": usize",
            Shape::Row | Shape::Grid | Shape::Loose => ": Vec<f64>",
            Shape::Nested => ": Vec<Vec<f64>>",
            Shape::Array => ": Array2<f64>",
            _ => "",
        };
        let namesake = self
            .one_in(5)
            .then(|| self.find(Mode::Read, |var| var.is_named() && var.shape == shape));
        let name = match namesake.flatten() {
            Some(id) => self.scope.get(id).read.clone(),
            None => self.binding(stem),
        };
        let mut var = Var::new(&name, shape, Form::Owned);
        var.is_vec = matches!(shape, Shape::Row | Shape::Grid | Shape::Loose);
        (
            Node::line(format!("let mut {name}{ty} = {value};")),
            self.scope.declare(var),
        )
    }

    /// The name for a new local, which now and then shadows another.
    pub(super) fn binding(&mut self, stem: &str) -> String {
        let reused = match self.below(16) {
            0 | 1 => self
                .find(Mode::Read, Var::is_named)
                .map(|id| self.scope.get(id).read.clone()),
            2 => Some(self.any(TEMPTING).to_owned()),
            _ => None,
        };
        reused.unwrap_or_else(|| self.name(stem))
    }

    /// Moves, copies, swaps, replaces or drops a buffer.
    pub(super) fn relocate(&mut self) -> Statements {
        match self.below(6) {
            0 | 1 => {
                let first = self.take(Mode::Write, |var| var.is_vec)?;
                let second =
                    self.take(Mode::Write, |var| var.is_vec && var.shape == first.shape)?;
                let [first, second] = [first, second].map(|var| match var.form {
                    Form::Reference => var.read,
                    _ => format!("&mut {}", var.place(Mode::Write)),
                });
                line(format!("mem::swap({first}, {second});"))
            }
            2 => {
                let var = self.take(Mode::Write, |var| var.is_vec && var.form != Form::Locked)?;
                let (place, salt) = (var.place(Mode::Write), self.unique());
                let len = if var.shape == Shape::Grid {
                    "m * n"
                } else {
                    "n"
                };
                let value = format!("numbers(me, {salt}, {len})");
                line(self.any([
                    format!("{place} = {value};"),
                    format!("acc += hash(&mem::replace(&mut {place}, {value}));"),
                ]))
            }
            3 => {
                let var = self.take(Mode::Read, |var| var.is_vec)?;
                let (name, method) = (
                    self.binding("copy"),
                    self.any(["to_vec", "clone", "to_owned"]),
                );
                let method = if var.form == Form::Locked {
                    "to_vec"
                } else {
                    method
                };
                self.scope
                    .declare(Var::new(&name, var.shape, Form::Owned).vec());
                line(format!("let mut {name} = {}.{method}();", var.read))
            }
            choice => {
                let id = self.find(Mode::Write, |var| {
                    matches!(var.form, Form::Owned | Form::Guard)
                })?;
                self.scope.is_in_this_iteration(id).then_some(())?;
                let var = self.scope.access(id, Mode::Write);
                self.scope.consume(id);
                if choice == 4 || var.form == Form::Guard {
                    return line(format!("drop({});", var.read));
                }
                let name = self.binding("moved");
                let moved = Var {
                    is_vec: var.is_vec,
                    ..Var::new(&name, var.shape, Form::Owned)
                };
                self.scope.declare(moved);
                line(format!("let mut {name} = {};", var.read))
            }
        }
    }
}

/// A grid in the `RefCell` of this name.
fn locked(name: &str) -> Var {
    let mut var = Var::new(format!("{name}.borrow()"), Shape::Grid, Form::Locked).vec();
    var.write = Some(format!("{name}.borrow_mut()"));
    var
}
