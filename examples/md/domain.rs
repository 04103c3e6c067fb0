//! A rank's box in a periodic cube, and the 26 boxes round it.

use std::error::Error;

use mdmp::prelude::*;

use super::atoms::Vector;
use super::neighbors::REACH;

pub struct Domain {
    pub low: Vector,
    pub high: Vector,
    /// A rank may own several of them, and may be this one.
    pub around: Vec<Adjacent>,
}

#[derive(Clone, Copy)]
pub struct Adjacent {
    pub rank: usize,
    /// −1, 0 or 1 along each axis.
    pub toward: [i8; 3],
    /// What a position gains on its way there, across the walls of the cube.
    pub shift: Vector,
}

impl Adjacent {
    pub fn shifted(&self, x: Vector) -> Vector {
        [0, 1, 2].map(|d| x[d] + self.shift[d])
    }
}

impl Domain {
    pub fn new(comm: &Comm, side: f64) -> Result<Self, Box<dyn Error>> {
        let grid = comm.cartesian([0; 3], [true; 3])?;
        let (parts, at) = (grid.dims(), grid.coords());
        if parts.iter().any(|&parts| side < REACH * parts as f64) {
            return Err(format!(
                "the crystal is too small for {parts:?} boxes: give more --cells."
            )
            .into());
        }
        let wall = |d: usize, nth: usize| side * nth as f64 / parts[d] as f64;
        let directions = (0..27).map(|n: i8| [n / 9 - 1, n / 3 % 3 - 1, n % 3 - 1]);
        let around = directions.filter(|&it| it != [0; 3]).map(|toward| {
            let there = [0, 1, 2].map(|d| at[d] as isize + isize::from(toward[d]));
            let [i, j, k] = [0, 1, 2].map(|d| there[d].rem_euclid(parts[d] as isize) as usize);
            Adjacent {
                rank: (i * parts[1] + j) * parts[2] + k,
                toward,
                shift: [0, 1, 2].map(|d| -side * there[d].div_euclid(parts[d] as isize) as f64),
            }
        });
        Ok(Self {
            low: [0, 1, 2].map(|d| wall(d, at[d])),
            high: [0, 1, 2].map(|d| wall(d, at[d] + 1)),
            around: around.collect(),
        })
    }

    /// Whether `x` lies before, in or after this box, along each axis.
    pub fn side_of(&self, x: Vector) -> [i8; 3] {
        [0, 1, 2].map(|d| i8::from(x[d] >= self.high[d]) - i8::from(x[d] < self.low[d]))
    }

    /// For each adjacent box, the atoms that have moved into it.
    pub fn leaving(&self, x: &[Vector]) -> Vec<Vec<u32>> {
        let mut lists = vec![Vec::new(); self.around.len()];
        for (i, side) in (0..)
            .zip(x.iter().map(|&x| self.side_of(x)))
            .filter(|it| it.1 != [0; 3])
        {
            let nth = self.around.iter().position(|it| it.toward == side);
            lists[nth.expect("every direction has a box")].push(i);
        }
        lists
    }

    /// For each adjacent box, the atoms within reach of it.
    pub fn bordering(&self, x: &[Vector]) -> Vec<Vec<u32>> {
        let mut lists = vec![Vec::new(); self.around.len()];
        for (i, x) in (0..).zip(x) {
            let is_near = [0, 1, 2].map(|d| {
                [
                    x[d] < self.low[d] + REACH,
                    true,
                    x[d] >= self.high[d] - REACH,
                ]
            });
            for (list, it) in lists.iter_mut().zip(&self.around) {
                if (0..3).all(|d| is_near[d][(it.toward[d] + 1) as usize]) {
                    list.push(i);
                }
            }
        }
        lists
    }
}
