use fastrand::Rng;

use super::*;

/// A box somewhere inside a larger array with its axes in any order, and that array's length.
fn random_view(rng: &mut Rng, extents: [usize; AXES], order: [usize; AXES]) -> (View, usize) {
    let margins = extents.map(|_| if rng.bool() { 0 } else { rng.usize(..3) });
    let whole = std::array::from_fn(|axis| extents[axis] + margins[axis]);
    let view = View::dense(rng.usize(..9), whole, order);
    let len = view.start + whole.iter().product::<usize>();
    (view.at(margins.map(|most| rng.usize(..=most))), len)
}

fn agrees_with_a_cell_by_cell_copy<const SIZE: usize>() {
    let mut rng = Rng::with_seed(SIZE as u64);
    for _ in 0..60 {
        let mut extents = [rng.usize(1..90), rng.usize(1..40), rng.usize(1..4), 1];
        if rng.u8(..8) == 0 {
            extents = [rng.usize(250..270), rng.usize(60..70), 1, 1];
        } else if rng.bool() {
            extents = [extents[0], extents[2], 2, 3];
        }
        let mut order = [0, 1, 2, 3];
        rng.shuffle(&mut order);
        let (from, from_len) = random_view(&mut rng, extents, order);
        if rng.u8(..3) > 0 {
            rng.shuffle(&mut order);
        }
        let (to, to_len) = random_view(&mut rng, extents, order);
        let mut source = vec![[0_u8; SIZE]; from_len];
        rng.fill(source.as_flattened_mut());

        let mut expected = vec![[7; SIZE]; to_len];
        for mut cell in 0..extents.iter().product() {
            let corner = extents.map(|extent| (cell % extent, cell /= extent).0);
            expected[to.at(corner).start] = source[from.at(corner).start];
        }
        let copy = StridedCopy::new(extents, from, to);
        for stores in [Stores::Cached, Stores::Streamed, Stores::HandedOver] {
            // The destination need not be aligned to its cells.
            let skew = rng.usize(..2);
            let mut bytes = vec![7; skew + to_len * SIZE];
            let (cells, _) = bytes[skew..].as_chunks_mut();
            copy.copy(&source, cells, stores);
            assert!(cells == expected, "{copy:?} {stores:?}");
        }
        let mut visited = vec![[7; SIZE]; to_len];
        (copy.reversed()).for_each_run(|to, from, len| {
            visited[to..to + len].copy_from_slice(&source[from..from + len])
        });
        assert!(visited == expected, "{copy:?}");
    }
}

#[test]
fn every_kernel_agrees_with_a_cell_by_cell_copy() {
    agrees_with_a_cell_by_cell_copy::<1>();
    agrees_with_a_cell_by_cell_copy::<2>();
    agrees_with_a_cell_by_cell_copy::<4>();
    agrees_with_a_cell_by_cell_copy::<5>();
    agrees_with_a_cell_by_cell_copy::<8>();
    agrees_with_a_cell_by_cell_copy::<16>();
    agrees_with_a_cell_by_cell_copy::<24>();
    agrees_with_a_cell_by_cell_copy::<80>();
}

#[test]
fn adjacent_axes_merge_into_one_run() {
    let (part, order) = ([2, 3, 4, 1], [3, 0, 1, 2]);
    let whole = View::dense(0, [2, 6, 4, 1], order);
    let copy = StridedCopy::new(part, whole, View::dense(0, part, order));
    assert_eq!((copy.run, copy.loops[0].len, copy.cells()), (12, 2, 24));
}

#[test]
fn a_pair_moves_the_cells_of_both_and_knows_its_reach() {
    let (column, order) = ([3, 1, 1, 1], [0, 1, 2, 3]);
    let array = View::dense(0, [3, 4, 1, 1], order);
    let [right, left] = [(3, 0), (0, 3)].map(|(at, start)| {
        let packed = View::dense(start, column, order);
        StridedCopy::new(column, array.at([0, at, 0, 0]), packed)
    });
    let both = right.paired_with(&left).unwrap();
    let (source, mut packed) = (Vec::from_iter(0..12), [0; 6]);
    both.copy(&source, &mut packed, Stores::Cached);
    assert_eq!(packed, [3, 7, 11, 0, 4, 8]);
    assert!(both.fits(12, 6) && !both.fits(11, 6) && !both.fits(12, 5));
}

#[test]
fn no_copy_names_a_cell_twice() {
    let (extents, order) = ([3, 2, 1, 1], [0, 1, 2, 3]);
    let dense = View::dense(0, extents, order);
    for strides in [[0, 1, 1, 1], [1, 1, 1, 1], [0; AXES]] {
        let folded = View { start: 0, strides };
        for (from, to) in [(dense, folded), (folded, dense)] {
            assert!(std::panic::catch_unwind(|| StridedCopy::new(extents, from, to)).is_err());
        }
    }
    let cell = StridedCopy::new([1; AXES], dense, dense);
    assert_eq!(cell.paired_with(&cell), None);
}
