//! Expressions: parts of buffers, indices, values and conditions.

use super::Generator;
use super::scope::{Form, Mode, Shape, Var};

/// A part of a buffer. Parts of one sort have the same type and length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Row,
    Scalar,
    Index,
    Quad,
    TwoRows,
    Column,
    Whole,
    /// One number for each rank.
    Ranks,
    /// Any number of numbers, which may differ by rank.
    Uneven,
}

impl Part {
    pub(super) fn is_in(self, shape: Shape) -> bool {
        use Shape::{Array, Grid, Index, Lane, Loose, Nested, Quad, Row, Scalar};
        match self {
            Self::Row => matches!(shape, Lane | Row | Grid | Nested | Array),
            Self::Scalar => matches!(shape, Lane | Scalar | Quad | Row | Grid | Nested | Array),
            Self::Index => shape == Index,
            Self::Quad | Self::Ranks => matches!(shape, Quad | Row | Grid),
            Self::TwoRows | Self::Column | Self::Whole => matches!(shape, Grid | Array),
            Self::Uneven => matches!(shape, Loose | Row | Grid),
        }
    }
}

pub(super) fn borrow(mode: Mode) -> &'static str {
    match mode {
        Mode::Read => "&",
        Mode::Write => "&mut ",
    }
}

/// The ending of a method that comes in both forms.
pub(super) fn suffix(mode: Mode) -> &'static str {
    match mode {
        Mode::Read => "",
        Mode::Write => "_mut",
    }
}

/// `index` as a factor of a product.
pub(super) fn factor(index: &str) -> String {
    if index.contains(' ') {
        format!("({index})")
    } else {
        index.to_owned()
    }
}

/// The range of a flat grid's row.
pub(super) fn row_range(row: &str) -> String {
    match row {
        "0" => "..n".to_owned(),
        "1" => "n..2 * n".to_owned(),
        "m - 1" => "(m - 1) * n..".to_owned(),
        "m - 2" => "(m - 2) * n..(m - 1) * n".to_owned(),
        _ => format!("{0} * n..({0} + 1) * n", factor(row)),
    }
}

/// A reference to one row of a grid.
pub(super) fn row_of(var: &Var, row: &str, mode: Mode) -> String {
    let (borrow, path) = (borrow(mode), var.path(mode));
    match var.shape {
        Shape::Nested => format!("{borrow}{path}[{row}]"),
        Shape::Array => format!("{borrow}{path}.row{}({row})", suffix(mode)),
        _ => format!("{borrow}{path}[{}]", row_range(row)),
    }
}

/// One element of a grid.
pub(super) fn cell(var: &Var, row: &str, column: &str, mode: Mode) -> String {
    let path = var.path(mode);
    match (var.shape, row) {
        (Shape::Nested, _) => format!("{path}[{row}][{column}]"),
        (Shape::Array, _) => format!("{path}[[{row}, {column}]]"),
        (_, "0") => format!("{path}[{column}]"),
        _ => format!("{path}[{} * n + {column}]", factor(row)),
    }
}

impl Generator {
    /// A directive's buffer.
    pub(super) fn buffer(&mut self, part: Part, mode: Mode) -> Option<String> {
        let id = self.find(mode, |var| part.is_in(var.shape))?;
        self.scope.note_transfer(id);
        let var = self.scope.access(id, mode);
        Some(self.part_of(&var, part, mode))
    }

    /// A reference to `n` numbers that coerces to a slice, and what it borrows.
    pub(super) fn slice(&mut self, mode: Mode) -> Option<(String, Var)> {
        let var = self.take(mode, |var| {
            matches!(var.shape, Shape::Row | Shape::Grid | Shape::Nested)
        })?;
        Some((self.slice_of(&var, mode), var))
    }

    /// A reference of type `&[f64]` or `&mut [f64]` to `n` numbers.
    pub(super) fn slice_of(&mut self, var: &Var, mode: Mode) -> String {
        let (borrow, path) = (borrow(mode), var.path(mode));
        let row = self.row_index();
        match (var.shape, self.below(12)) {
            (Shape::Row, _) => format!("{borrow}{path}[..]"),
            (Shape::Nested, _) => format!("{borrow}{path}[{row}][..]"),
            (_, 0) => format!("{borrow}{path}[1..=n]"),
            (_, 1) => format!("{borrow}{path}[n - 1..2 * n - 1]"),
            (_, 2) => format!("{borrow}{path}[{} * n..][..n]", factor(&row)),
            (_, 3) if var.form != Form::Locked && mode == Mode::Read => {
                format!("&{path}[{path}.len() - n..]")
            }
            (_, 4 | 5) => match self.take(Mode::Write, |var| var.shape == Shape::Index) {
                Some(cursor) => format!("{borrow}{path}[advance(&mut {}, n)]", cursor.read),
                None => row_of(var, &row, mode),
            },
            _ => row_of(var, &row, mode),
        }
    }

    pub(super) fn part_of(&mut self, var: &Var, part: Part, mode: Mode) -> String {
        let (borrow, path, suffix) = (borrow(mode), var.path(mode), suffix(mode));
        let range = |range: &str| format!("{borrow}{path}[{range}]");
        let view = |axes: &str| format!("{borrow}{path}.slice{suffix}(s![{axes}])");
        match (part, var.shape) {
            (Part::Row, Shape::Row | Shape::Lane)
            | (Part::Whole, _)
            | (Part::Index, _)
            | (Part::Quad, Shape::Quad)
            | (Part::Uneven, Shape::Loose) => self.whole(var, mode),
            (Part::Scalar, _) => format!("{borrow}{}", self.element_of(var, mode)),
            (Part::Row, Shape::Array | Shape::Nested) => {
                let row = self.row_index();
                if var.shape == Shape::Array && self.one_in(2) {
                    view(&format!("{row}, .."))
                } else {
                    row_of(var, &row, mode)
                }
            }
            (Part::Row, _) => self.slice_of(var, mode),
            (Part::Quad, Shape::Grid) => range(self.any(["..4", "n - 2..n + 2", "m * n - 4.."])),
            (Part::Quad, _) => range(self.any(["..4", "n - 4.."])),
            (Part::TwoRows, Shape::Array) => {
                view(self.any(["..2, ..", "1..3, ..", "-2.., ..", "..4;2, .."]))
            }
            (Part::TwoRows, _) => range(self.any(["..2 * n", "n..3 * n", "(m - 2) * n.."])),
            (Part::Column, Shape::Array) => {
                let column = self.any(["0", "1", "n - 1"]);
                self.any([
                    format!("{borrow}{path}.column{suffix}({column})"),
                    view(&format!(".., {column}")),
                ])
            }
            (Part::Column, _) => range(self.any(["..m", "n..n + m"])),
            (Part::Ranks, _) => range("..size"),
            (Part::Uneven, _) => range(self.any(["..me", "..0", "me..n"])),
        }
    }

    fn whole(&mut self, var: &Var, mode: Mode) -> String {
        let (borrow, path) = (borrow(mode), var.path(mode));
        let is_slice = matches!(var.shape, Shape::Row | Shape::Grid | Shape::Loose);
        match (self.below(6), mode) {
            (0, _) if matches!(var.form, Form::Reference | Form::Rebindable) => path.to_owned(),
            (1, Mode::Read) if var.is_vec => format!("{path}.as_slice()"),
            (1, Mode::Write) if var.is_vec => format!("{path}.as_mut_slice()"),
            (choice, _) if is_slice && (choice == 2 || !var.is_vec) => {
                format!("{borrow}{path}[..]")
            }
            _ => format!("{borrow}{}", var.place(mode)),
        }
    }

    pub(super) fn element_of(&mut self, var: &Var, mode: Mode) -> String {
        let path = var.path(mode);
        match var.shape {
            Shape::Scalar => var.place(mode),
            Shape::Quad => format!("{path}[{}]", self.small_index()),
            Shape::Row | Shape::Lane => format!("{path}[{}]", self.column_index()),
            _ => {
                let (row, column) = (self.row_index(), self.column_index());
                cell(var, &row, &column, mode)
            }
        }
    }

    /// An index below 4.
    pub(super) fn small_index(&mut self) -> String {
        let computed = match self.below(12) {
            0..6 => self
                .take(Mode::Read, |var| var.shape == Shape::Index)
                .map(|var| var.read),
            6 => self
                .unlocked_value()
                .map(|value| format!("position({value})")),
            _ => None,
        };
        computed.unwrap_or_else(|| self.any(["0", "0", "1", "2"]).to_owned())
    }

    pub(super) fn row_index(&mut self) -> String {
        match self.below(6) {
            0 => "m - 1".to_owned(),
            1 => self.any(["m - 2", "m - 1"]).to_owned(),
            _ => self.small_index(),
        }
    }

    fn column_index(&mut self) -> String {
        if self.one_in(4) {
            "n - 1".to_owned()
        } else {
            self.small_index()
        }
    }

    /// An `f64` read from a buffer.
    pub(super) fn value(&mut self) -> Option<String> {
        let var = self.take(Mode::Read, |var| Part::Scalar.is_in(var.shape))?;
        Some(self.element_of(&var, Mode::Read))
    }

    /// The same, for places where a temporary would outlive the read.
    pub(super) fn unlocked_value(&mut self) -> Option<String> {
        let var = self.take(Mode::Read, |var| {
            Part::Scalar.is_in(var.shape) && var.form != Form::Locked
        })?;
        Some(self.element_of(&var, Mode::Read))
    }

    /// A condition that has the same value on every rank.
    pub(super) fn uniform_condition(&mut self) -> String {
        let bit = 1 << self.below(12);
        match self.below(8) {
            0 => "size > 2".to_owned(),
            // Reads a buffer, but depends on it only if the read is too early and finds poison.
            1 | 2 => {
                let value = self.unlocked_value().unwrap_or_else(|| "0.0".to_owned());
                format!("f64::is_nan({value}) != (k & {bit} == 0)")
            }
            // The same, with no call, so that a start can rise above it.
            3 => {
                let value = self.unlocked_value().unwrap_or_else(|| "0.0".to_owned());
                format!("({value} >= 0.0 || {value} < 0.0) && k & {bit} == 0")
            }
            _ => format!("k & {bit} == 0"),
        }
    }

    /// A condition whose value differs by rank.
    pub(super) fn divergent_condition(&mut self) -> String {
        match (!self.one_in(4)).then(|| self.unlocked_value()).flatten() {
            Some(value) => format!("bits({value}) % 2 == 0"),
            None => self.any(["me == 0", "me % 2 == 1"]).to_owned(),
        }
    }
}
