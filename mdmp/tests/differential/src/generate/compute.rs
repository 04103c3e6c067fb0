//! Statements that read and write buffers.

use super::operand::Part;
use super::scope::{Form, Id, Mode, Shape, Var};
use super::{Generator, Statements, line};
use crate::program::Node;

/// A `u64` that depends on all of the variable.
fn digest(var: &Var) -> Option<String> {
    let (path, place) = (&var.read, var.place(Mode::Read));
    Some(match var.shape {
        Shape::Scalar => format!("bits({place})"),
        Shape::Index => format!("{place} as u64"),
        Shape::Quad | Shape::Row | Shape::Grid | Shape::Loose => format!("hash(&{path}[..])"),
        Shape::Nested => format!("hash_rows(&{place})"),
        Shape::Array => format!("hash_array(&{place})"),
        Shape::Lane => format!("hash(&{path}.to_vec())"),
        Shape::Opaque => path.clone(),
        Shape::Pattern | Shape::Ghosts => return None,
    })
}

impl Generator {
    /// Adds most of these locals to the result, before they go out of scope.
    pub(super) fn observe(&mut self, ids: &[Id]) -> Vec<Node> {
        let mut digests = Vec::new();
        for &id in ids {
            let var = self.scope.get(id);
            // A lender shows what its aliases did, and a struct's digest covers its fields.
            let is_field = var.form == Form::Place
                && var.shape != Shape::Opaque
                && !var.read.starts_with("pair");
            let is_local = var.loans.is_empty() && var.form != Form::Reference && !is_field;
            if is_local && self.scope.allows(id, Mode::Read) && !self.one_in(8) {
                digests.extend(digest(&self.scope.access(id, Mode::Read)));
            }
        }
        self.scope.end_statement();
        digests
            .iter()
            .map(|digest| Node::line(format!("acc += {digest};")))
            .collect()
    }

    pub(super) fn read(&mut self) -> Statements {
        match self.below(12) {
            0..3 => line(format!(
                "acc += {};",
                digest(&self.take(Mode::Read, |_| true)?)?
            )),
            3 | 4 => self.formatted_read(),
            5 => {
                let var = self.take(Mode::Read, |var| Part::Uneven.is_in(var.shape))?;
                let path = var.read;
                line(self.any([
                    format!("acc += {path}.len() as u64;"),
                    format!("acc += u64::from({path}.is_empty());"),
                    format!("acc += bits({path}.iter().sum());"),
                    format!("for item in {path}.iter().take(3) {{ acc += bits(*item); }}"),
                ]))
            }
            6 => {
                let value = self.value()?;
                let name = self.binding("x");
                self.scope
                    .declare(Var::new(&name, Shape::Scalar, Form::Owned));
                line(format!("let mut {name} = {value};"))
            }
            7..10 => {
                let value = self.unlocked_value()?;
                line(self.any([
                    format!("acc += peek!({value});"),
                    format!("acc += (|| bits({value}))();"),
                    format!("acc += (0..2).map(|_| bits({value})).sum::<u64>();"),
                    format!("acc += hash(&vec![{value}; 2]);"),
                    format!("acc += u64::from(matches!(me, 0 | 1 if {value} > 0.5));"),
                    format!("assert!(!f64::is_nan({value}));"),
                    format!("acc += unsafe {{ bits(std::ptr::read(&{value})) }};"),
                    format!("acc += u64::from(me > 0 && {value} > 0.5);"),
                    format!("let _ = {value};"),
                    format!("match me {{ 0 | 2 if {value} > 0.5 => acc += 1, _ => acc += 2 }}"),
                ]))
            }
            _ => line(format!("acc += bits({});", self.value()?)),
        }
    }

    fn formatted_read(&mut self) -> Statements {
        use Shape::{Index, Loose, Quad, Row, Scalar};
        let var = self.take(Mode::Read, |var| {
            var.is_named() && matches!(var.shape, Scalar | Index | Quad | Row | Loose)
        })?;
        let name = var.read;
        let arguments = match (var.shape, self.below(4)) {
            (Index, 0 | 1) => format!("\"{{:{name}$}}\", 1"),
            (_, 0) => format!("\"{{:?}}\", {name}"),
            (_, 1) => format!("r#\"{{{{{{{name}:.3?}}}}}}\"#"),
            _ => format!("\"{{{name}:?}}\""),
        };
        line(self.any([
            format!("acc += hash_text(&format!({arguments}));"),
            format!("acc += hash_text(&std::format_args!({arguments}).to_string());"),
            format!("{{ let mut text = String::new(); write!(text, {arguments}).unwrap(); acc += hash_text(&text); }}"),
        ]))
    }

    pub(super) fn write(&mut self) -> Statements {
        match self.below(10) {
            0 | 1 => line(
                self.take(Mode::Write, |var| var.shape == Shape::Opaque)?
                    .write?,
            ),
            2 => line(format!("stir({});", self.slice(Mode::Write)?.0)),
            3 | 4 => {
                let (input, output) = (self.slice(Mode::Read)?.0, self.slice(Mode::Write)?.0);
                line(format!("kernel({input}, {output});"))
            }
            5 => {
                let var = self.take(Mode::Write, |var| Part::Uneven.is_in(var.shape))?;
                let call = match var.shape {
                    Shape::Loose => self.any(["push(0.75)", "clear()", "truncate(1)"]),
                    _ => self.any([
                        "swap(0, n - 1)",
                        "reverse()",
                        "copy_within(..2, 1)",
                        "fill(0.375)",
                    ]),
                };
                line(format!("{}.{call};", var.path(Mode::Write)))
            }
            _ => {
                let value = self.value()?;
                self.scope.release_values();
                let var = self.take(Mode::Write, |var| Part::Scalar.is_in(var.shape))?;
                let target = self.element_of(&var, Mode::Write);
                line(self.any([
                    format!("{target} = 0.5 * {value} + 0.125;"),
                    format!("{target} += {value};"),
                    format!("({target}, _) = ({value} + 0.5, 0);"),
                ]))
            }
        }
    }

    pub(super) fn change_index(&mut self) -> Statements {
        let name = self
            .take(Mode::Write, |var| var.shape == Shape::Index)?
            .read;
        line(self.any([
            format!("{name} = ({name} + 1) % 4;"),
            format!("{name} ^= 1;"),
            format!("advance(&mut {name}, n);"),
            format!("(|| {name} = 3 - {name})();"),
        ]))
    }
}
