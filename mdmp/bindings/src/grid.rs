//! Layouts.

use std::array::from_fn;
use std::ffi::c_int;
use std::rc::Rc;

use mdmp::Comm;
use mdmp::grid::Layout;

use crate::call::{Outcome, Site, natural, refuse};
use crate::comm::comm_of;
use crate::handles::{Held, Id, held, share};

pub enum AnyLayout {
    One(Layout<1>),
    Two(Layout<2>),
    Three(Layout<3>),
    Four(Layout<4>),
}

held!(4: Rc<AnyLayout>);

/// Evaluates `$body` with the layout of whichever number of axes it has.
macro_rules! with_layout {
    ($any:expr, $layout:ident => $body:expr) => {
        match $any {
            AnyLayout::One($layout) => $body,
            AnyLayout::Two($layout) => $body,
            AnyLayout::Three($layout) => $body,
            AnyLayout::Four($layout) => $body,
        }
    };
}
pub(crate) use with_layout;

/// `mdmp_grid`.
#[repr(C)]
pub struct Grid {
    axes: c_int,
    division: c_int,
    which: c_int,
    shape: [usize; 4],
    parts: [usize; 4],
    start: [isize; 4],
    count: [isize; 4],
    order: [usize; 4],
    halo: [[usize; 2]; 4],
    padding: [[usize; 2]; 4],
    periodic: [c_int; 4],
}

/// `mdmp_block`.
#[repr(C)]
#[derive(Default)]
struct Block {
    start: [isize; 4],
    count: [isize; 4],
    strides: [isize; 4],
    first: isize,
    len: usize,
}

fn first<T: Copy, const D: usize>(values: [T; 4]) -> [T; D] {
    from_fn(|axis| values[axis])
}

impl Grid {
    fn build<const D: usize>(&self, comm: &Comm) -> Outcome<Layout<D>> {
        let mut builder = Layout::builder(comm, first(self.shape))
            .halo_sides(first(self.halo))
            .padding(first(self.padding))
            .periodic(first(self.periodic.map(|it| it != 0)));
        if self.order != [0; 4] {
            builder = builder.order(first(self.order));
        }
        let which = natural(self.which, "an axis or a rank")?;
        let builder = match self.division {
            0 => builder,
            1 => builder.slabs(which),
            2 => builder.pencils(which),
            3 => builder.parts(first(self.parts)),
            4 => builder.owned(from_fn(|axis| {
                self.start[axis]..self.start[axis].saturating_add(self.count[axis])
            })),
            5 => builder.on_rank(which),
            other => {
                return refuse(format_args!(
                    "is given {other}, which is no way to divide a grid."
                ));
            }
        };
        Ok(builder.build()?)
    }
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_layout_new_at(
    comm: Id,
    grid: Option<&Grid>,
    layout: Option<&mut Id>,
    site: Site,
) -> c_int {
    site.construct("mdmp_layout_new", layout, || {
        let comm = &comm_of(comm)?;
        let layout = match grid.map(|grid| (grid, grid.axes)) {
            Some((grid, 1)) => AnyLayout::One(grid.build(comm)?),
            Some((grid, 2)) => AnyLayout::Two(grid.build(comm)?),
            Some((grid, 3)) => AnyLayout::Three(grid.build(comm)?),
            Some((grid, 4)) => AnyLayout::Four(grid.build(comm)?),
            _ => return refuse("needs a grid of 1 to 4 axes."),
        };
        Ok(Rc::new(layout).keep())
    })
}

fn block<const D: usize>(layout: &Layout<D>) -> Block {
    let (owned, strides) = (layout.owned(), layout.strides());
    Block {
        start: from_fn(|axis| owned.get(axis).map_or(0, |it| it.start)),
        count: from_fn(|axis| owned.get(axis).map_or(1, |it| it.end - it.start)),
        strides: from_fn(|axis| strides.get(axis).map_or(0, |it| it.cast_signed())),
        first: layout
            .indices()
            .next()
            .map_or(0, |cell| layout.offset(cell).cast_signed()),
        len: layout.len(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_layout_block_at(layout: Id, site: Site) -> Block {
    site.run("mdmp_layout_block", || {
        Ok(with_layout!(&*share(layout)?, layout => block(layout)))
    })
}
