//! What some code reads and writes, which other code must miss to change places with it.

use crate::overlap::Area;
use crate::overlap::footprint::Access;

/// Each is a container, whether the code writes the cells or only reads them, and those cells.
#[derive(Default)]
pub(super) struct Obstacles(pub Vec<(u8, bool, Area)>);

impl Obstacles {
    /// The cells of `container` that are written, or else those that are read.
    pub fn area(&mut self, container: u8, is_written: bool) -> &mut Area {
        let at = (self.0.iter()).position(|it| (it.0, it.1) == (container, is_written));
        let at = at.unwrap_or_else(|| {
            self.0.push((container, is_written, Area::EMPTY));
            self.0.len() - 1
        });
        &mut self.0[at].2
    }

    pub fn add(&mut self, access: &Access) {
        (self.area(access.container, access.writes)).add_patch(&access.patch);
    }

    /// Whether it can matter if `access` comes before them or after.
    pub fn conflict_with(&self, access: &Access) -> bool {
        self.0.iter().any(|(container, is_written, area)| {
            *container == access.container
                && (*is_written || access.writes)
                && area.meets_patch(&access.patch)
        })
    }
}
