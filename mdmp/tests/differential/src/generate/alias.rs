//! Second names for a buffer.

use super::operand::{Part, borrow, suffix};
use super::scope::{Form, Mode, Shape, Var};
use super::{Generator, Statements, line};
use crate::program::Node;

pub(super) fn has_slices(var: &Var) -> bool {
    matches!(var.shape, Shape::Row | Shape::Grid | Shape::Nested) && var.form != Form::Locked
}

impl Generator {
    pub(super) fn alias_mode(&mut self) -> Mode {
        self.any([Mode::Write, Mode::Write, Mode::Write, Mode::Read])
    }

    /// An alias that can itself be a directive's buffer.
    pub(super) fn alias(&mut self) -> Statements {
        let mode = self.alias_mode();
        match self.below(14) {
            0 | 1 => self.reborrow(mode),
            2 | 3 => self.split(mode),
            4 => self.guard(mode),
            5 => self.element_alias(mode),
            6..9 => self.hidden_row_alias(),
            9 | 10 => self.view(mode),
            _ => self.row_alias(mode),
        }
    }

    fn lend(&mut self, path: &str, shape: Shape, form: Form, lender: &Var, mode: Mode) {
        self.scope.declare(
            Var::new(path, shape, form)
                .allowing(mode)
                .borrowing(lender, mode),
        );
    }

    fn reborrow(&mut self, mode: Mode) -> Statements {
        let lender = self.take(mode, |var| {
            Part::Scalar.is_in(var.shape) && var.form != Form::Locked
        })?;
        let (name, place) = (self.binding("alias"), lender.place(mode));
        let mut alias = Var::new(&name, lender.shape, Form::Reference);
        alias.is_vec = lender.is_vec;
        self.scope
            .declare(alias.allowing(mode).borrowing(&lender, mode));
        line(match (self.below(6), mode) {
            (0, Mode::Write) => format!("let ref mut {name} = {place};"),
            _ => format!("let {name} = {}{place};", borrow(mode)),
        })
    }

    fn split(&mut self, mode: Mode) -> Statements {
        let lender = self.take(mode, |var| {
            var.shape == Shape::Grid && var.form != Form::Locked
        })?;
        let (first, second) = (self.name("low"), self.name("high"));
        let (path, suffix) = (lender.path(mode), suffix(mode));
        self.lend(&first, Shape::Row, Form::Reference, &lender, mode);
        self.lend(&second, Shape::Row, Form::Reference, &lender, mode);
        if self.one_in(3) {
            let chunks = self.name("chunks");
            return Some(vec![
                Node::line(format!("let mut {chunks} = {path}.chunks{suffix}(n);")),
                Node::line(format!("let {first} = {chunks}.next().unwrap();")),
                Node::line(format!("let {second} = {chunks}.last().unwrap();")),
            ]);
        }
        line(format!(
            "let ({first}, {second}) = {path}[..2 * n].split_at{suffix}(n);"
        ))
    }

    fn view(&mut self, mode: Mode) -> Statements {
        let lender = self.take(mode, |var| var.shape == Shape::Array)?;
        let (name, path, suffix) = (self.name("view"), lender.path(mode), suffix(mode));
        let lane = format!("row{suffix}({})", self.row_index());
        let (shape, call) = self.any([
            (Shape::Array, format!("view{suffix}()")),
            (Shape::Array, format!("slice{suffix}(s![..;-1, ..])")),
            (Shape::Lane, lane),
        ]);
        self.lend(&name, shape, Form::Place, &lender, mode);
        line(format!("let mut {name} = {path}.{call};"))
    }

    fn guard(&mut self, mode: Mode) -> Statements {
        let lender = self.take(mode, |var| var.form == Form::Locked)?;
        let name = self.name("guard");
        self.lend(&name, Shape::Grid, Form::Guard, &lender, mode);
        line(format!("let mut {name} = {};", lender.path(mode)))
    }

    fn element_alias(&mut self, mode: Mode) -> Statements {
        let lender = self.take(mode, |var| {
            Part::Scalar.is_in(var.shape) && var.form != Form::Locked
        })?;
        let (name, borrow, path) = (self.name("item"), borrow(mode), lender.path(mode));
        let statement = match lender.shape {
            Shape::Quad => format!("let [{name}, ..] = {borrow}{};", lender.place(mode)),
            Shape::Row | Shape::Grid if self.one_in(2) => {
                format!(
                    "let Some({name}) = {path}.first{}() else {{ unreachable!() }};",
                    suffix(mode)
                )
            }
            _ => format!("let {name} = {borrow}{};", self.element_of(&lender, mode)),
        };
        self.lend(&name, Shape::Scalar, Form::Reference, &lender, mode);
        line(statement)
    }

    fn row_alias(&mut self, mode: Mode) -> Statements {
        let lender = self.take(mode, has_slices)?;
        let slice = self.slice_of(&lender, mode);
        let mut alias = Var::new("", Shape::Row, Form::Reference).borrowing(&lender, mode);
        let other = self
            .one_in(4)
            .then(|| self.take(mode, has_slices))
            .flatten();
        let value = match other {
            Some(other) => {
                alias = alias.borrowing(&other, mode);
                format!(
                    "if me % 2 == 0 {{ {slice} }} else {{ {} }}",
                    self.slice_of(&other, mode)
                )
            }
            None => slice,
        };
        let name = self.binding("part");
        let (form, binding) = match mode {
            Mode::Write if self.one_in(2) => (Form::Rebindable, "let mut"),
            _ => (Form::Reference, "let"),
        };
        self.scope.declare(
            Var {
                loans: alias.loans,
                ..Var::new(&name, Shape::Row, form)
            }
            .allowing(mode),
        );
        line(format!("{binding} {name} = {value};"))
    }

    /// A row alias that is not written `let name = &mut ..`.
    fn hidden_row_alias(&mut self) -> Statements {
        let lender = self.take(Mode::Write, has_slices)?;
        let (slice, name) = (self.slice_of(&lender, Mode::Write), self.name("held"));
        let (path, lines) = match self.below(12) {
            9 => (
                format!("{name}[0]"),
                vec![
                    format!("let mut {name} = Vec::new();"),
                    format!("({slice}).chunks_mut(n).for_each(|chunk| {name}.push(chunk));"),
                ],
            ),
            10 => (
                format!("{name}[0]"),
                vec![
                    format!("let mut {name} = Vec::new();"),
                    format!("for chunk in ({slice}).chunks_mut(n) {{ {name}.push(chunk); }}"),
                ],
            ),
            11 => (
                format!("{name}[0]"),
                vec![format!(
                    "let mut {name}: Vec<_> = ({slice}).chunks_mut(n).collect();"
                )],
            ),
            0 => (
                name.clone(),
                vec![format!("let {name} = through({slice});")],
            ),
            1 => (
                name.clone(),
                vec![format!("let {name};"), format!("{name} = {slice};")],
            ),
            2 => (
                format!("{name}.cells"),
                vec![format!("let {name} = View {{ cells: {slice} }};")],
            ),
            3 => (
                format!("{name}.1"),
                vec![format!("let {name} = (0, {slice});")],
            ),
            4 => (
                format!("{name}[0]"),
                vec![format!("let mut {name} = vec![{slice}];")],
            ),
            5 => (
                format!("{name}[0]"),
                vec![
                    format!("let mut {name} = Vec::new();"),
                    format!("{name}.push({slice});"),
                ],
            ),
            6 => {
                let slot = self.name("slot");
                let lines = vec![
                    format!("let mut {slot} = None;"),
                    format!("lend({slice}, &mut {slot});"),
                    format!("let {name} = {slot}.unwrap();"),
                ];
                (name, lines)
            }
            7 => {
                let lines = vec![
                    format!("let mut {name} = View {{ cells: &mut [] }};"),
                    format!("{name}.cells = {slice};"),
                ];
                (format!("{name}.cells"), lines)
            }
            _ => {
                let mut bump = Var::new(format!("{name}.0"), Shape::Row, Form::Reference);
                bump.is_pinned = true;
                self.scope.declare(bump.borrowing(&lender, Mode::Write));
                return line(format!("let {name} = Bump({slice});"));
            }
        };
        self.lend(&path, Shape::Row, Form::Reference, &lender, Mode::Write);
        Some(lines.into_iter().map(Node::line).collect())
    }

    /// A closure, iterator, cell or macro whose uses do not mention the buffer.
    pub(super) fn opaque_alias(&mut self) -> Statements {
        if self.one_in(5) {
            return self.index_alias();
        }
        let choice = self.below(6);
        let mode = if choice < 2 { Mode::Read } else { Mode::Write };
        let lender = self.take(mode, |var| {
            matches!(var.shape, Shape::Row | Shape::Grid) && var.form != Form::Locked
        })?;
        let (name, path) = (self.name("via"), lender.path(mode));
        let (definition, read, write) = match choice {
            0 => (
                format!("let {name} = || hash(&{path}[..]);"),
                format!("{name}()"),
                None,
            ),
            1 => (
                format!("let {name} = {path}.iter();"),
                format!("hash({name}.as_slice())"),
                None,
            ),
            2 => (
                format!("let mut {name} = || stir(&mut {path}[..]);"),
                "1".to_owned(),
                Some(format!("{name}();")),
            ),
            3 => (
                format!("let {name} = Cell::from_mut(&mut {path}[..]).as_slice_of_cells();"),
                format!("bits({name}[0].get())"),
                Some(format!("{name}[1].set(0.125);")),
            ),
            _ => {
                let mut var = Var::new(format!("hash(&{name}!())"), Shape::Opaque, Form::Place);
                var.write = Some(format!("stir(&mut {name}!());"));
                self.scope.declare(Var {
                    reaches: lender.reaches.clone(),
                    loans: lender.loans.clone(),
                    ..var
                });
                return line(format!("macro_rules! {name} {{ () => {{ {path}[..] }}; }}"));
            }
        };
        let var = Var {
            write,
            ..Var::new(read, Shape::Opaque, Form::Place)
        };
        self.scope.declare(var.borrowing(&lender, mode));
        line(definition)
    }

    fn index_alias(&mut self) -> Statements {
        let lender = self.take(Mode::Write, |var| var.shape == Shape::Index)?;
        let (name, index) = (self.name("via"), &lender.read);
        let (definition, write) = self.any([
            (
                format!("let {name} = &mut {index};"),
                format!("*{name} ^= 1;"),
            ),
            (
                format!("let mut {name} = || {index} ^= 1;"),
                format!("{name}();"),
            ),
        ]);
        let mut var = Var::new(self.unique().to_string(), Shape::Opaque, Form::Place);
        var.write = Some(write);
        self.scope.declare(var.borrowing(&lender, Mode::Write));
        line(definition)
    }

    /// Points an alias at another buffer.
    pub(super) fn rebind(&mut self) -> Statements {
        let id = self.find(Mode::Write, |var| var.form == Form::Rebindable)?;
        let alias = self.scope.access(id, Mode::Write);
        let lender = self.find(Mode::Write, has_slices)?;
        (self.scope.is_in_this_iteration(id) && self.scope.outlives(lender, id)).then_some(())?;
        let lender = self.scope.access(lender, Mode::Write);
        let statement = format!("{} = {};", alias.read, self.slice_of(&lender, Mode::Write));
        self.scope
            .replace(id, alias.borrowing(&lender, Mode::Write));
        line(statement)
    }
}
