//! Allocating and freeing.

use std::any::type_name;
use std::ops::Range;

use mdmp_engine::Label;
use mdmp_engine::memory::{NO_STAMP, PAGE, Stamp};
use rustc_hash::FxHashMap;

use super::arrays::{Lengths, Local, Symmetric};
use super::handle::{COLLECTIVE, Handle, TEAM, UNEVEN};
use super::space::Space;
use super::sync::Meeting;
use super::{Heap, Team};
use crate::comm::Facts;
use crate::element::Element;
use crate::error::{Result, refusal};

/// Memory for a rank's own allocations is reserved this much at a time.
const STRIDE: usize = 256 << 10;

/// An array this long gives its pages back when it is freed, even if that takes a new window of MPI's.
const WORTH_A_WINDOW: usize = 1 << 20;

/// What a rank knows about allocations: all the collective ones, and its own.
#[derive(Default)]
pub(super) struct Ledger {
    space: Space,
    /// The offset, element size and lengths of each collective array.
    arrays: FxHashMap<Stamp, (usize, usize, Lengths)>,
    /// The end and stamp of each of this rank's blocks, by offset.
    blocks: FxHashMap<usize, (usize, Stamp)>,
    /// How many there have been of each.
    arrays_made: Stamp,
    blocks_made: Stamp,
    /// The heap has its memory from here up.
    reserved: usize,
}

/// Counts an allocation. Stamps leave their two lowest bits for flags, and are never zero.
fn next_stamp(made: &mut Stamp) -> Stamp {
    *made = *made % (Stamp::MAX >> 2) + 1;
    *made << 2
}

impl Ledger {
    pub(super) fn new(size: usize) -> Self {
        Self {
            space: Space::new(size),
            reserved: size,
            ..Self::default()
        }
    }

    /// The bytes that a rank has of a collective array, unless that has been freed.
    pub(super) fn part(&self, stamp: Stamp, rank: usize) -> Option<Range<usize>> {
        let (offset, size, lengths) = self.arrays.get(&stamp)?;
        Some(*offset..offset + lengths.of(rank)? * size)
    }
}

impl Heap {
    /// Allocates an array of zeros on every rank, at the same offset, from the bottom of the heap.
    /// Collective.
    ///
    /// `len` may differ by rank. Each rank needs room only for its own part, and the bytes between
    /// that and the end of the longest part take no physical memory.
    ///
    /// # Errors
    ///
    /// On every rank, if one of them lacks the room or the memory, or if they name different types.
    /// The heap is then as it was.
    #[track_caller]
    pub fn alloc<T: Element>(&self, len: usize) -> Result<Symmetric<T>> {
        let (team, label) = self.begin("Heap::alloc");
        let (comm, rank, mut facts) = (team.comm(), team.comm().rank(), Facts::of_type::<T>());
        facts.add("heap", format_args!("#{:x}", team.id));
        let (lengths, longest) = Lengths::of_all(comm, len, label);
        let found = team.find_slot::<T>(len, longest);
        // Before the agreement, which lets the first rank out use the array.
        let mut made = team.ledger.borrow().arrays_made;
        let stamp = next_stamp(&mut made) | COLLECTIVE;
        let own = found.clone().unwrap_or_default();
        team.arena.stamp(own.clone(), stamp);
        if let Err(error) = comm.agree_on(label, &facts, found) {
            team.wipe(own);
            return Err(error);
        }

        let is_even = matches!(lengths, Lengths::Even { .. });
        let (mut ledger, size) = (team.ledger.borrow_mut(), size_of::<T>());
        ledger.space.take_slot(own.start, longest * size, own.len());
        let entry = (own.start, size, lengths.clone());
        ledger.arrays.insert(stamp, entry);
        ledger.arrays_made = made;
        let whole = Handle {
            heap: team.id,
            offset: own.start,
            len: longest,
            host: TEAM,
            stamp: if is_even { stamp } else { stamp | UNEVEN },
            ..Handle::NULL
        };
        Ok(Symmetric {
            whole,
            lengths,
            rank,
        })
    }

    /// Completes every rank's puts, and frees a collective array. Collective.
    #[track_caller]
    #[expect(clippy::needless_pass_by_value, reason = "the array is gone")]
    pub fn free<T>(&self, array: Symmetric<T>) {
        let (team, label) = (&*self.0, Label::here("Heap::free"));
        if array.whole.heap != team.id {
            team.fail(label, "is given an array of another heap.");
        }
        let stamp = array.stamp();
        team.prepare(label);
        team.meet(Meeting::Free(stamp), label);
        let mut ledger = team.ledger.borrow_mut();
        let own = ledger.part(stamp, array.rank).expect("it is freed once");
        ledger.arrays.remove(&stamp);
        ledger.space.free_slot(own.start);
        drop(ledger);
        let is_renewed =
            team.has_window.get() && array.whole.len() * size_of::<T>() >= WORTH_A_WINDOW;
        if is_renewed {
            #[cfg(feature = "mpi")]
            team.comm().engine().close_window(team.id);
            team.has_window.set(false);
        }
        team.wipe(own);
        if is_renewed {
            team.open_window(label);
        }
        if team.comm().engine().config().check {
            // So that even the quickest rank's use after the free is seen.
            team.meet(Meeting::Free(stamp), label);
        }
    }

    /// Allocates an array of zeros on this rank alone, from the top of its heap, with no
    /// communication.
    ///
    /// # Errors
    ///
    /// If the rank lacks the room or the memory. The heap is then as it was.
    #[track_caller]
    pub fn alloc_local<T: Element>(&self, len: usize) -> Result<Local<T>> {
        let (team, label) = self.begin("Heap::alloc_local");
        let block = team
            .take_block::<T>(len)
            .map_err(|problem| refusal(label, problem))?;
        let mut ledger = team.ledger.borrow_mut();
        let stamp = next_stamp(&mut ledger.blocks_made);
        ledger.blocks.insert(block.start, (block.end, stamp));
        team.arena.stamp(block.clone(), stamp);
        Ok(Local(Handle {
            heap: team.id,
            offset: block.start,
            len,
            host: team.comm().rank() as u32,
            stamp,
            ..Handle::NULL
        }))
    }

    /// Frees an array from [`alloc_local`](Self::alloc_local), given as itself or as a handle at its
    /// start. Only its own rank can, and other ranks' accesses to it must be complete.
    ///
    /// Freeing anything else, or one array twice, ends the job.
    #[track_caller]
    pub fn free_local<T>(&self, array: impl Into<Handle<T>>) {
        let (handle, (team, label)) = (array.into(), self.begin("Heap::free_local"));
        team.require_own(handle, label);
        let block = team.ledger.borrow().blocks.get(&handle.offset).copied();
        let Some((end, _)) = block.filter(|&(_, stamp)| [stamp, NO_STAMP].contains(&handle.stamp))
        else {
            let why = "has been freed already, or is not the start of an array from `alloc_local`.";
            team.refuse_because(handle, label, why);
        };
        let mut ledger = team.ledger.borrow_mut();
        ledger.blocks.remove(&handle.offset);
        ledger.space.free_block(handle.offset..end);
        team.arena.stamp(handle.offset..end, NO_STAMP);
        team.arena.clear(handle.offset..end, false);
    }
}

impl Team {
    /// This rank's part of a new slot, with its memory reserved.
    fn find_slot<T>(&self, len: usize, longest: usize) -> Result<Range<usize>, String> {
        let (space, rank) = (&self.ledger.borrow().space, self.comm().rank());
        let (align, name) = (alignment::<T>()?, type_name::<T>());
        let offset = longest
            .checked_mul(size_of::<T>())
            .and_then(|bytes| space.find_slot(bytes, align))
            .ok_or_else(|| format!("no heap has room for {longest} × {name}."))?;
        let (bytes, room) = (len * size_of::<T>(), space.room_from(offset));
        if bytes > room {
            return Err(format!(
                "the heap of rank {rank} is full: {len} × {name} take {bytes} bytes, but {room} of its {} are left between offset {offset} and the {} that `alloc_local` has taken.",
                self.arena.size(),
                space.taken_from_top(),
            ));
        }
        let own = offset..offset + bytes;
        self.reserve(own.clone()).map(|()| own)
    }

    fn take_block<T>(&self, len: usize) -> Result<Range<usize>, String> {
        let (mut ledger, align) = (self.ledger.borrow_mut(), alignment::<T>()?);
        let bytes = len.checked_mul(size_of::<T>());
        let Some(block) = bytes.and_then(|bytes| ledger.space.take_block(bytes, align)) else {
            return Err(format!(
                "the heap of rank {} is full: {len} × {} do not fit its longest free run, which is {} of its {} bytes.",
                self.comm().rank(),
                type_name::<T>(),
                ledger.space.longest_block(),
                self.arena.size(),
            ));
        };
        if block.start < ledger.reserved {
            let start = block.start / STRIDE * STRIDE;
            if let Err(problem) = self.reserve(start..ledger.reserved) {
                ledger.space.free_block(block);
                return Err(problem);
            }
            ledger.reserved = start;
        }
        Ok(block)
    }

    fn reserve(&self, range: Range<usize>) -> Result<(), String> {
        if range.is_empty() {
            return Ok(());
        }
        let (rank, bytes) = (self.comm().rank(), range.len());
        self.arena.reserve(range).map_err(|error| {
            format!("the system cannot give rank {rank} another {bytes} bytes of memory: {error}.")
        })
    }

    /// Returns this rank's part of a slot to the state of a fresh heap.
    fn wipe(&self, own: Range<usize>) {
        if !own.is_empty() {
            let mut ledger = self.ledger.borrow_mut();
            ledger.reserved = ledger.reserved.max(own.end);
            self.arena.stamp(own.clone(), NO_STAMP);
            // A network card may have pinned a window's pages, and would go on using the old ones.
            self.arena.clear(own, !self.has_window.get());
        }
    }
}

fn alignment<T>() -> Result<usize, String> {
    let (align, name) = (align_of::<T>(), type_name::<T>());
    if align > PAGE {
        return Err(format!(
            "{name} is aligned to {align} bytes, but a heap aligns to {PAGE} at most."
        ));
    }
    Ok(align)
}
