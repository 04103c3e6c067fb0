//! What some code reads and writes, which other code must miss to change places with it.

use crate::overlap::Area;
use crate::overlap::footprint::Access;

#[derive(Default)]
pub(super) struct Obstacles(Vec<Obstacle>);

struct Obstacle {
    container: u8,
    is_written: bool,
    area: Area,
}

impl Obstacles {
    /// The cells of `container` that are written, or else those that are read.
    pub fn area(&mut self, container: u8, is_written: bool) -> &mut Area {
        let is_it = |it: &Obstacle| (it.container, it.is_written) == (container, is_written);
        let at = self.0.iter().position(is_it).unwrap_or_else(|| {
            self.push(container, is_written, Area::EMPTY);
            self.0.len() - 1
        });
        &mut self.0[at].area
    }

    pub fn push(&mut self, container: u8, is_written: bool, area: Area) {
        self.0.push(Obstacle {
            container,
            is_written,
            area,
        });
    }

    pub fn add(&mut self, access: &Access) {
        (self.area(access.container, access.writes)).add_patch(&access.patch);
    }

    pub fn areas(&self) -> impl Iterator<Item = &Area> {
        self.0.iter().map(|it| &it.area)
    }

    /// Whether it can matter if `access` comes before them or after.
    pub fn conflict_with(&self, access: &Access) -> bool {
        self.0.iter().any(|it| {
            it.container == access.container
                && (it.is_written || access.writes)
                && it.area.meets_patch(&access.patch)
        })
    }
}
