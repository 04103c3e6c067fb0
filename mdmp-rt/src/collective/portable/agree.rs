//! Steps that move no data, and only make the engine compare the ranks' calls.

use super::{Builder, distances};
use crate::collective::cuts::Cuts;
use crate::collective::spec::{Reduction, Shape, Spec};
use crate::element::Scalar;
use crate::engine::Area;

/// The length of a message of these is a digest of the sender's counts.
static DIGEST: Scalar = Scalar {
    fingerprint: crate::element::fingerprint("digest", &[]),
    size: 0,
    name: || "(a digest of `counts`)",
    validate: None,
    counted: None,
};

impl Builder<'_> {
    /// Dissemination. Its messages have the length `count`, which needs a scalar without size.
    pub(super) fn barrier(&mut self, count: usize) {
        for distance in distances(self.size) {
            self.compare(distance, count);
            self.wait();
        }
    }

    /// Has the rank that far ahead check this rank's signature, and `count` as in a barrier.
    fn compare(&mut self, distance: usize, count: usize) {
        let part = Area::Scratch.part(0, count);
        self.send(self.ahead(distance), part);
        self.receive(self.behind(distance), part);
    }

    /// Has the next rank check this one's call against its own, as far as all ranks share it.
    pub(in crate::collective) fn compare_with_neighbour(&mut self, spec: &Spec) {
        let scalar = spec.scalar;
        self.retype(scalar.counted());
        self.compare(1, scalar.count(spec.shape.shared_len(self.size)));
        if let Shape::Allgather(cuts @ Cuts::Listed(_))
        | Shape::Reduction {
            kind: Reduction::Scatter(cuts @ Cuts::Listed(_)),
            ..
        } = &spec.shape
        {
            self.retype(&DIGEST);
            self.compare(1, digest(cuts.lengths(self.size)));
        }
        self.retype(scalar);
    }

    /// Completes only once every rank has started a call that matches this one in every length.
    #[cfg(feature = "mpi")]
    pub(in crate::collective) fn guard(&mut self, spec: &Spec) {
        self.note("native");
        if !spec.shape.is_even() {
            // The barrier then shows that these checks have passed everywhere.
            match spec.shape {
                Shape::Allgather(_) | Shape::Reduction { .. } => self.compare_with_neighbour(spec),
                _ => self.rehearse(|builder| builder.collective(spec)),
            }
            self.wait();
        }
        self.retype(spec.scalar.counted());
        self.barrier(spec.scalar.count(spec.shape.shared_len(self.size)));
    }
}

/// FNV-1a, a word at a time.
fn digest(lengths: impl Iterator<Item = usize>) -> usize {
    let mix =
        |hash: u64, len: usize| (hash.rotate_left(29) ^ len as u64).wrapping_mul(0x0100_0000_01b3);
    lengths.fold(0xcbf2_9ce4_8422_2325, mix) as usize
}
