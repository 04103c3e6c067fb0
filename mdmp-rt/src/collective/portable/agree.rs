//! Steps that move no data, and only make the engine compare the ranks' calls.

use super::{Builder, distances};
use crate::collective::cuts::Cuts;
use crate::collective::spec::{Reduction, Shape, Spec};
use crate::element::{RESERVED, Scalar, fingerprint};
use crate::engine::{Area, COUNTS};

/// The length of a message of these is a digest of the sender's counts.
static DIGEST: Scalar = measure("digest", || COUNTS);
/// The length of a message of these is the size of the sender's scalar, which a fingerprint only
/// hashes.
#[cfg(feature = "mpi")]
pub(super) static SIZE: Scalar = measure("size", || "(bytes in an element)");

const fn measure(what: &str, name: fn() -> &'static str) -> Scalar {
    Scalar {
        fingerprint: fingerprint(what, &[]) & !RESERVED,
        size: 0,
        name,
        validate: None,
        counted: None,
    }
}

impl Builder<'_> {
    /// Dissemination.
    pub(super) fn barrier(&mut self) {
        for distance in distances(self.size) {
            self.compare(distance, 0);
            self.wait();
        }
    }

    /// Has the rank that far ahead check this rank's signature, and a length of `count`. Unless
    /// that is 0, the scalar must have no size.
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

    /// The same for a call whose lengths are not known yet, and which will move `scalar`.
    pub(in crate::collective) fn compare_types(&mut self, scalar: &'static Scalar) {
        let earlier = self.scalar;
        self.retype(scalar.counted());
        self.compare(1, 0);
        self.retype(earlier);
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
        let (scalar, len) = (spec.scalar, spec.shape.shared_len(self.size));
        for distance in distances(self.size) {
            self.retype(scalar.counted());
            self.compare(distance, scalar.count(len));
            if len > 0 {
                self.retype(&SIZE);
                self.compare(distance, scalar.size);
            }
            self.wait();
        }
    }
}

/// FNV-1a, a word at a time.
fn digest(lengths: impl Iterator<Item = usize>) -> usize {
    let mix =
        |hash: u64, len: usize| (hash.rotate_left(29) ^ len as u64).wrapping_mul(0x0100_0000_01b3);
    lengths.fold(0xcbf2_9ce4_8422_2325, mix) as usize
}
