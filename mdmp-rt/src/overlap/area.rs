//! The cells of one container that pending transfers will write.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use super::cells::{AXES, Cells};
use super::shape::Shape;
use crate::lattice::{Lattice, Span, joined};
use crate::plan::{Reach, Side};

/// A box with gaps: some indices on each axis.
pub(super) type Patch = [Lattice; AXES];

/// Some cells of a container. It may hold more than it was given, but never less.
#[derive(Clone, Hash)]
pub struct Area {
    /// Encloses all.
    hull: [Span; AXES],
    /// What lies in it, unless that is all of it or too much to list.
    parts: Vec<Part>,
}

#[derive(Clone, Hash)]
enum Part {
    /// Boxes at equal distances, as a loop of receives into a column makes.
    Row {
        first: [Span; AXES],
        step: [i64; AXES],
        count: i64,
    },
    Patch(Box<Patch>),
    Planned(Planned),
}

/// Cells that a plan knows by their place in the container, once its axes are taken in an `order`.
#[derive(Clone)]
struct Planned {
    reach: Arc<Reach>,
    side: Side,
    order: [usize; AXES],
    /// In that order.
    shape: Shape,
}

impl Area {
    /// Above this many, only the hull is compared, so that a loop of transfers takes linear time.
    const LISTED: usize = 64;

    pub(crate) const EMPTY: Self = Self {
        hull: [Span::EMPTY; AXES],
        parts: Vec::new(),
    };

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.hull[0] == Span::EMPTY
    }

    #[inline(always)]
    pub(super) fn add(&mut self, cells: &Cells) {
        if !self.is_empty() && self.parts.len() <= Self::LISTED {
            self.list(&cells.axes);
        }
        self.enclose(cells.axes);
    }

    #[inline(always)]
    fn enclose(&mut self, axes: [Span; AXES]) {
        for (ours, theirs) in self.hull.iter_mut().zip(axes) {
            *ours = ours.or(theirs);
        }
    }

    fn list(&mut self, new: &[Span; AXES]) {
        self.list_the_first();
        if let Some(Part::Row { first, step, count }) = self.parts.last_mut() {
            if *count == 1 {
                *step = std::array::from_fn(|axis| new[axis].low - first[axis].low);
            }
            let follows = |axis: usize| {
                let shift = step[axis].wrapping_mul(*count);
                let Span { low, high } = first[axis];
                new[axis] == Span::new(low.wrapping_add(shift), high.wrapping_add(shift))
            };
            if (0..AXES).all(follows) {
                return *count += 1;
            }
        }
        self.parts.push(Part::lone(*new));
    }

    fn list_the_first(&mut self) {
        if self.parts.is_empty() && !self.is_empty() {
            self.parts.push(Part::lone(self.hull));
        }
    }

    fn push(&mut self, hull: [Span; AXES], part: Part) {
        self.list_the_first();
        if self.parts.len() <= Self::LISTED {
            self.parts.push(part);
        }
        self.enclose(hull);
    }

    pub(super) fn add_patch(&mut self, patch: &Patch) {
        self.push(patch.map(|it| it.span()), Part::Patch(Box::new(*patch)));
    }

    /// Adds one side of a plan, for a container of this shape. With `has_axes` the plan is given the
    /// array, and otherwise its cells row by row.
    pub(crate) fn add_reach(
        &mut self,
        reach: Arc<Reach>,
        side: Side,
        shape: Shape,
        has_axes: bool,
    ) {
        if let Some(Part::Planned(last)) = self.parts.last_mut()
            && let Some(ours) = Arc::get_mut(&mut last.reach)
            && ours.extend_by(&reach)
        {
            return;
        }
        let axes = reach.axes(side).filter(|_| has_axes);
        let (order, shape) = shape.in_order_of(axes, reach.item_size);
        let planned = Planned {
            reach,
            side,
            order,
            shape,
        };
        self.push([Span::ALL; AXES], Part::Planned(planned));
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.hull = Self::EMPTY.hull;
        self.parts.clear();
    }

    /// Its cells as ascending runs, if plans know them, and as nothing but runs along one axis.
    pub fn runs(&self) -> Option<Vec<Range<usize>>> {
        let is_listed = self.is_empty() || (1..=Self::LISTED).contains(&self.parts.len());
        let mut runs = is_listed.then(Vec::new)?;
        for part in &self.parts {
            let Part::Planned(it) = part else {
                return None;
            };
            let items = it.shape.items_per_element(it.reach.item_size)?;
            let element = |item| Some(usize::try_from(item).ok()? / items);
            for cells in it.reach.cells(it.side) {
                let span = Some(cells.span()).filter(|&span| *cells == Lattice::dense(span))?;
                runs.push(element(span.low)?..element(span.high)? + 1);
            }
        }
        Some(joined(runs, 0))
    }

    /// Whether it may hold any of `cells`.
    #[inline]
    pub fn meets(&self, cells: &Cells) -> bool {
        self.hull_meets(cells.axes) && self.parts_meet(&cells.axes.map(Lattice::dense))
    }

    pub(super) fn meets_patch(&self, patch: &Patch) -> bool {
        self.hull_meets(patch.map(|it| it.span())) && self.parts_meet(patch)
    }

    #[inline]
    fn hull_meets(&self, used: [Span; AXES]) -> bool {
        // On an axis that is taken whole, an `Index` of the program's may give any index a meaning.
        let meets =
            |(ours, theirs): (Span, Span)| ours == Span::ALL || !ours.and(theirs).is_empty();
        std::iter::zip(self.hull, used).all(meets)
    }

    fn parts_meet(&self, used: &Patch) -> bool {
        match self.parts.len() {
            0 => Part::lone(self.hull).meets(used),
            1..=Self::LISTED => self.parts.iter().any(|part| part.meets(used)),
            _ => true,
        }
    }
}

impl Part {
    fn lone(first: [Span; AXES]) -> Self {
        Self::Row {
            first,
            step: [0; AXES],
            count: 1,
        }
    }

    fn meets(&self, used: &Patch) -> bool {
        let meets = |ours: &Lattice, axis: usize| *ours == Lattice::ALL || ours.meets(&used[axis]);
        match self {
            Self::Row { first, step, count } => (0..AXES).all(|axis| {
                let row = Lattice::dense(first[axis]).repeated(step[axis], count - 1);
                row.is_none_or(|row| meets(&row, axis))
            }),
            Self::Patch(patch) => (0..AXES).all(|axis| meets(&patch[axis], axis)),
            Self::Planned(planned) => planned.meets(used),
        }
    }
}

impl Planned {
    fn meets(&self, used: &Patch) -> bool {
        let used = self.order.map(|axis| used[axis]);
        let items = self.shape.items(&used, self.reach.item_size);
        let cells = self.reach.cells(self.side);
        items.is_none_or(|items| cells.iter().any(|it| it.meets(&items)))
    }
}

impl Hash for Planned {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.reach.digest, self.side, self.order, self.shape).hash(state);
    }
}
