//! Steps that move no data, and only make the engine compare the ranks' calls.

use super::{Builder, distances};
use crate::collective::cuts::Cuts;
use crate::collective::spec::{Operation, Spec};
use crate::datatype::{Datatype, fingerprint};
use crate::p2p::COUNTS;
use crate::task::Operand;

/// The length of a message of these is a digest of the sender's counts.
static DIGEST: Datatype = measure("digest", || COUNTS);
/// The length of a message of these is the size of the sender's datatype, which a fingerprint only
/// hashes.
#[cfg(feature = "mpi")]
pub(super) static SIZE: Datatype = measure("size", || "(bytes in an element)");

const fn measure(what: &str, name: fn() -> &'static str) -> Datatype {
    Datatype::count_of(fingerprint(what, &[]), 0, name)
}

impl Builder<'_> {
    /// Dissemination.
    pub(super) fn barrier(&mut self) {
        for distance in distances(self.size) {
            self.compare(distance, self.datatype, 0);
            self.wait();
        }
    }

    /// Has the rank that far ahead check this rank's signature, and a length of `count`. Unless
    /// that is 0, the datatype must have no size.
    pub(in crate::collective) fn compare(
        &mut self,
        distance: usize,
        of: &'static Datatype,
        count: usize,
    ) {
        let earlier = std::mem::replace(&mut self.datatype, of);
        let part = Operand::Scratch.part(0, count);
        self.send(self.ahead(distance), part);
        self.receive(self.behind(distance), part);
        self.datatype = earlier;
    }

    /// Has the next rank check this one's call against its own, as far as all ranks share it.
    pub(in crate::collective) fn compare_with_neighbour(&mut self, spec: &Spec) {
        let len = spec.operation.shared_len(self.size);
        self.compare(1, spec.datatype.counted(), spec.datatype.count(len));
        if let Operation::Allgather(cuts) | Operation::Reduction(_, cuts, _) = &spec.operation
            && let Cuts::Listed(_) = cuts
        {
            self.compare(1, &DIGEST, digest(cuts.lengths(self.size)));
        }
    }

    /// Completes only once every rank has started a call that matches this one in every length.
    #[cfg(feature = "mpi")]
    pub(in crate::collective) fn guard(&mut self, spec: &Spec) {
        self.note("native");
        if !spec.operation.is_even() {
            // The barrier then shows that these checks have passed everywhere.
            match spec.operation {
                Operation::Allgather(_) | Operation::Reduction(..) => {
                    self.compare_with_neighbour(spec)
                }
                _ => self.rehearse(spec),
            }
            self.wait();
        }
        let (datatype, len) = (spec.datatype, spec.operation.shared_len(self.size));
        for distance in distances(self.size) {
            self.compare(distance, datatype.counted(), datatype.count(len));
            if len > 0 {
                self.compare(distance, &SIZE, datatype.size);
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
