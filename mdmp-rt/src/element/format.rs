//! Where an element's numbers lie, which a file must know and a message need not.

/// The parts of a value.
#[derive(Clone, Copy)]
pub enum Format {
    /// With its size.
    Number(Kind, usize),
    /// An enum without fields, which is an integer of this kind and size. The function writes its first variant.
    Enum(Kind, usize, fn(&mut [u8])),
    /// Items of one format.
    Array {
        /// That of each.
        item: &'static Self,
        /// How many there are.
        len: usize,
        /// The bytes from one to the next.
        stride: usize,
    },
    /// A struct or a tuple.
    Record(&'static [Field]),
    /// Any bytes, which mean nothing outside the program.
    Opaque,
}

/// What a number's bits mean.
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Kind {
    Bool,
    Char,
    Signed,
    Unsigned,
    Float,
    Complex,
}

/// A part of a [`Format::Record`].
#[derive(Clone, Copy)]
pub struct Field {
    /// In a tuple, its number.
    pub name: &'static str,
    /// In bytes.
    pub offset: usize,
    /// That of its type.
    pub format: &'static Format,
}

impl Format {
    /// Gives each enum in a value its first variant.
    pub(super) fn make_blank(&self, value: &mut [u8]) {
        match *self {
            Self::Number(..) | Self::Opaque => {}
            Self::Enum(_, size, write_first) => write_first(&mut value[..size]),
            Self::Array { stride: 0, .. } => {}
            Self::Array { item, len, stride } => {
                (0..len).for_each(|nth| item.make_blank(&mut value[nth * stride..]));
            }
            Self::Record(fields) => {
                (fields.iter()).for_each(|it| it.format.make_blank(&mut value[it.offset..]));
            }
        }
    }
}
