//! Copies between fields and a message, all on the device, in one launch.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use mdmp_engine::memory::bytes_of;

use crate::context::{Span, Stream};
use crate::driver::Outcome;
use crate::table::{Direction, Part, Table, WORDS};

/// A list of copies, for cells of any size.
pub struct Mover {
    parts: Vec<Part>,
    direction: Direction,
    /// The cells that a field must have, and that the message must have for each field.
    reach: [usize; 2],
    /// With their blocks, by the sizes of the cell and of the word. Each is made at its first use.
    tables: RefCell<BTreeMap<[usize; 2], (Span, u64)>>,
}

impl Mover {
    /// Panics if a part reaches beyond its own length.
    #[must_use]
    pub fn new(parts: Vec<Part>, direction: Direction) -> Self {
        let mut reach = [0; 2];
        for part in &parts {
            let boxes = part.boxes.iter().map(|it| it.spans().map(|span| span.end));
            for [in_field, in_part] in
                boxes.chain(part.list.iter().map(|it| it.map(|index| index + 1)))
            {
                let needed = if part.is_within {
                    [in_field.max(in_part), 0]
                } else {
                    [in_field, part.start + part.len]
                };
                assert!(part.is_within || in_part <= part.len);
                reach = [0, 1].map(|side| reach[side].max(needed[side]));
            }
        }
        Self {
            parts,
            direction,
            reach,
            tables: RefCell::default(),
        }
    }

    /// Adds the copies to a stream, for cells of `cell` bytes. Panics if a span is too short.
    pub fn run(&self, stream: &Stream, cell: usize, fields: &[Span], message: &Span) -> Outcome {
        let [in_field, in_message] = self.reach.map(|cells| cells * cell);
        assert!(
            fields.iter().all(|it| it.len() >= in_field)
                && message.len() >= in_message * fields.len()
        );
        if in_field == 0 {
            return Ok(());
        }
        let sizes = fields
            .iter()
            .chain([message])
            .fold(cell | WORDS[WORDS.len() - 1], |all, it| {
                all | it.alignment()
            });
        let word = 1 << sizes.trailing_zeros();
        let mut tables = self.tables.borrow_mut();
        let (table, blocks) = match tables.entry([cell, word]) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let Table { numbers, blocks } =
                    Table::new(&self.parts, self.direction, cell / word, word);
                let table = stream.allocate(size_of_val(&numbers[..]))?;
                stream.initialise(&table, bytes_of(&numbers))?;
                new.insert((table, blocks))
            }
        };
        stream.launch(
            (table, *blocks, word),
            self.direction == Direction::Pack,
            fields,
            message,
        )
    }
}
