//! What the hand-written baselines share.

use mpi::Tag;
use mpi::request::{RequestCollection, multiple_scope};
use mpi::topology::{Process, SimpleCommunicator};
use mpi::traits::{Communicator, Destination, Equivalence, Source};

/// How a baseline orders its communication and its computation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Blocking,
    /// Work that needs no message comes before the wait.
    Nonblocking,
    /// The same, with tests in between.
    Polled,
}

pub fn process(world: &SimpleCommunicator, rank: usize) -> Process<'_> {
    world.process_at_rank(rank.try_into().expect("a rank of MPI's"))
}

/// Posts the receives and the sends, each with its peer and tag, and runs `work` before or after
/// the wait. `work` gets a way to poll. Returns the length of each message that arrived.
pub fn exchange<'a, T: Equivalence + 'a, const N: usize>(
    world: &SimpleCommunicator,
    style: Style,
    receives: [(Option<usize>, Tag, &'a mut [T]); N],
    sends: [(Option<usize>, Tag, &'a [T]); N],
    work: impl FnOnce(&mut dyn FnMut()),
) -> [usize; N] {
    multiple_scope(2 * N, |scope, requests: &mut RequestCollection<'_, [T]>| {
        let posted = receives.map(|(peer, tag, room)| {
            let receive = process(world, peer?).immediate_receive_into_with_tag(scope, room, tag);
            Some(requests.add(receive))
        });
        for (peer, tag, values) in sends {
            if let Some(peer) = peer {
                requests.add(process(world, peer).immediate_send_with_tag(scope, values, tag));
            }
        }
        let (mut results, mut done) = (Vec::with_capacity(2 * N), style == Style::Blocking);
        if done {
            requests.wait_all(&mut results);
        }
        work(&mut || done = done || (style == Style::Polled && requests.test_all(&mut results)));
        if !done {
            requests.wait_all(&mut results);
        }
        posted.map(|nth| nth.map_or(0, |nth| results[nth].1.count(T::equivalent_datatype()) as _))
    })
}

/// Lets rsmpi send a struct as its bytes, which both libraries copy fastest.
macro_rules! sent_as_bytes {
    ($type:ty) => {
        // SAFETY: the type is plain data of this size, and all ranks run one build.
        unsafe impl mpi::traits::Equivalence for $type {
            type Out = mpi::datatype::DatatypeRef<'static>;

            fn equivalent_datatype() -> Self::Out {
                use mpi::datatype::UserDatatype;
                static BYTES: std::sync::LazyLock<UserDatatype> = std::sync::LazyLock::new(|| {
                    UserDatatype::contiguous(size_of::<$type>() as i32, &u8::equivalent_datatype())
                });
                BYTES.as_ref()
            }
        }
    };
}
pub(crate) use sent_as_bytes;
