//! Tables of indices into a grid.

use super::fold;

/// One sparse pattern in two forms, with a row for each cell of a grid.
pub struct Sparse {
    /// Where each row starts in `column`, and where the last ends.
    pub start: Vec<usize>,
    /// The cells that the rows read.
    pub column: Vec<usize>,
    /// The same, row by row.
    pub lists: Vec<Vec<usize>>,
}

impl Sparse {
    /// Few entries name the first or last row of the grid. Some rows are empty, but not the second.
    pub fn new(rank: usize, m: usize, n: usize) -> Self {
        let random =
            |i: usize, salt: usize| fold([rank, i, salt].into_iter().map(|it| it as u64)) as usize;
        let entry = |i, at| match random(i, at) % 16 {
            0 => random(i, at + 8) % (m * n),
            _ => n + random(i, at + 8) % ((m - 2) * n),
        };
        let row = |i| {
            let len = if i == 1 { 2 } else { random(i, 7) % 4 };
            (0..len).map(|at| entry(i, at)).collect()
        };
        let lists: Vec<Vec<usize>> = (0..m * n).map(row).collect();
        let mut start = vec![0];
        for list in &lists {
            start.push(start[start.len() - 1] + list.len());
        }
        Self {
            start,
            column: lists.concat(),
            lists,
        }
    }
}

/// Changes a table in place, so that other rows read the rim of a grid of `len` cells.
pub fn rewire(table: &mut [usize], len: usize) {
    for cell in table {
        *cell = (*cell + len / 2) % len;
    }
}

/// A digest of counts.
pub fn hash_counts(counts: &[usize]) -> u64 {
    fold(counts.iter().map(|&count| count as u64))
}
