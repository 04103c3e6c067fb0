//! A band of rows of a sparse matrix.

use std::ops::Range;

/// Compressed rows. Columns index a vector that holds the owned entries and then the ghosts.
pub struct Matrix {
    pub starts: Vec<usize>,
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
    /// The global index of each ghost.
    pub ghosts: Vec<usize>,
}

impl Matrix {
    /// The seven-point Laplacian on a cube with `n` points a side.
    pub fn poisson(n: usize, owned: Range<usize>) -> Self {
        Self::from_rows(owned, |row| {
            let neighbours = [1, n, n * n].into_iter().flat_map(move |stride| {
                let along = row / stride % n;
                [
                    (along > 0).then(|| row - stride),
                    (along + 1 < n).then(|| row + stride),
                ]
            });
            neighbours
                .flatten()
                .map(|column| (column, -1.0))
                .chain([(row, 6.0)])
        })
    }

    /// The rows `owned`, from the global column and the value of each of a row's entries.
    pub fn from_rows<I>(owned: Range<usize>, entries: impl Fn(usize) -> I) -> Self
    where
        I: Iterator<Item = (usize, f64)>,
    {
        let all = owned.clone().flat_map(&entries).map(|(column, _)| column);
        let mut ghosts: Vec<_> = all.filter(|column| !owned.contains(column)).collect();
        ghosts.sort_unstable();
        ghosts.dedup();

        let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in owned.clone() {
            for (column, value) in entries(row) {
                let local = ghosts
                    .binary_search(&column)
                    .map_or_else(|_| column - owned.start, |ghost| owned.len() + ghost);
                columns.push(u32::try_from(local).expect("a rank has fewer than 2³² columns"));
                values.push(value);
            }
            starts.push(columns.len());
        }
        Self {
            starts,
            columns,
            values,
            ghosts,
        }
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }
}
