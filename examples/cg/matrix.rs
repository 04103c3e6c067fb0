//! A band of rows of a sparse matrix.

use std::ops::Range;

/// Compressed rows. Columns index a vector that holds the owned entries and then the ghosts.
pub struct Matrix {
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
    /// The global index of each ghost.
    pub ghosts: Vec<usize>,
    /// Rows that use no ghost.
    pub interior: Vec<usize>,
    /// The others.
    pub rim: Vec<usize>,
}

impl Matrix {
    /// The seven-point Laplacian on a cube with `n` points a side.
    pub fn poisson(n: usize, owned: Range<usize>) -> Self {
        let entries = |row: usize| {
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
        };
        let all = owned.clone().flat_map(entries).map(|(column, _)| column);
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
        let is_interior = |&row: &usize| {
            columns[starts[row]..starts[row + 1]]
                .iter()
                .all(|&c| (c as usize) < owned.len())
        };
        let (interior, rim) = (0..owned.len()).partition(is_interior);
        Self {
            starts,
            columns,
            values,
            ghosts,
            interior,
            rim,
        }
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// Sets the given rows of `y` to those of this matrix times `x`.
    #[inline(never)]
    pub fn multiply(&self, rows: &[usize], x: &[f64], y: &mut [f64]) {
        for &row in rows {
            let entries = self.starts[row]..self.starts[row + 1];
            let entries = self.columns[entries.clone()]
                .iter()
                .zip(&self.values[entries]);
            y[row] = entries
                .map(|(&column, value)| value * x[column as usize])
                .sum();
        }
    }
}
