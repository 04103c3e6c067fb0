//! Runs a pipeline's exchange, a tile at a time.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{Ordering, fence};

use super::LocalBox;
use super::flow::{Flow, Tile};
use crate::memory::{Stores, Streaming, StridedCopy, bytes_of};
use crate::p2p::{Messages, RequestId};
use crate::sync::lock;
use crate::task::{Continuation, Next, Operand, Part, Task};

/// The bytes of a message that says where a tile lies in its sender's slots: its start and its length.
const WHERE: usize = size_of::<[usize; 2]>();

pub(super) struct Runner {
    pub(super) outflow: Flow,
    /// One for all near peers, which take the same slots in turn.
    pub(super) streaming: Streaming,
    /// For each outgoing slot in use, oldest first: the receive of its answer, and its send.
    pub(super) unanswered: VecDeque<(RequestId, Option<RequestId>)>,
    pub(super) inflow: Flow,
    /// The tiles whose receives are posted, oldest first. There is at most one for each incoming slot.
    pub(super) expected: VecDeque<(RequestId, Tile)>,
    pub(super) local: Option<LocalBox>,
    pub(super) local_tiles_done: usize,
    /// The bytes of a cell, which are not 0.
    pub(super) cell: usize,
}

impl Continuation for Mutex<Runner> {
    /// Packs, unpacks and copies at most one tile each.
    fn advance(&self, p2p: &mut Messages, task: &mut Task) -> Result<Next, String> {
        let it = &mut *lock(self);
        let mut has_moved = it.send(p2p, task);
        // The peer can unpack while this rank does.
        p2p.flush();
        has_moved |= it.receive(p2p, task);
        p2p.flush();

        // The local box keeps pace with the sends, whose tiles often share its pages and lines, and
        // fills the time in which there is nothing else to do.
        let all = it.local.map_or(0, |local| local.tiling.len());
        if let Some(LocalBox { from, to, tiling }) = it.local
            && it.local_tiles_done < all
            && (!has_moved || it.outflow.is_further_than(it.local_tiles_done, all))
        {
            let (corner, extents) = tiling.tile(it.local_tiles_done);
            let copy = StridedCopy::new(extents, from.at(corner), to.at(corner));
            it.copy_out(task, task.arrays()[0], &copy);
            it.local_tiles_done += 1;
            has_moved = true;
        }

        // A tile that has not begun waits for one that is under way.
        if it.local_tiles_done < all || !it.expected.is_empty() || !it.unanswered.is_empty() {
            let poll = has_moved.then_some(Next::Poll { has_moved });
            return Ok(poll.unwrap_or(Next::AfterAny));
        }
        it.outflow.rewind();
        it.inflow.rewind();
        it.local_tiles_done = 0;
        Ok(Next::Never)
    }
}

impl Runner {
    /// Frees the slots that it can, and sends at most one tile. Says whether it did either.
    fn send(&mut self, p2p: &mut Messages, task: &mut Task) -> bool {
        let mut has_moved = false;
        while let Some(&(answer, send)) = self.unanswered.front()
            && send.is_none_or(|id| p2p.requests.is_done(id))
            && p2p.requests.is_done(answer)
        {
            send.into_iter().chain([answer]).for_each(|id| p2p.free(id));
            self.unanswered.pop_front();
            has_moved = true;
        }
        let Some(tile) = self.outflow.begin(self.unanswered.len()) else {
            return has_moved;
        };
        let (link, len) = (&self.outflow.links[tile.link], tile.len);
        let (is_shared, [tiles, answers]) = (link.shared.is_some(), link.transfers(task));
        let data = match tile.copy.as_run() {
            Some([cells, _]) if !is_shared => Operand::Input.part(cells.start * self.cell, len),
            _ => {
                // The peer's reads of the slot came before its answer.
                fence(Ordering::Acquire);
                let ends = [task.arrays()[0], self.outflow.slot(task, &tile)];
                let mut write = |stores| task.copy_cells(ends, &tile.copy, self.cell, stores);
                match is_shared {
                    true => self.streaming.write(len, write),
                    false => write(Stores::Cached),
                }
                fence(Ordering::Release);
                ends[1]
            }
        };
        let send = if is_shared {
            // The words that say where the tile is stand for as many of its bytes.
            (p2p.port).note_data(tiles.label, len.saturating_sub(WHERE), 0);
            p2p.send_copy(&tiles, bytes_of(&[tile.slot, len]), WHERE);
            None
        } else {
            task.send(p2p, &tiles, data)
        };
        let answer = task.receive(p2p, &answers, None, 0);
        self.unanswered.push_back((answer, send));
        true
    }

    /// Unpacks at most one tile, and posts the receives that it can. Says whether it did either.
    fn receive(&mut self, p2p: &mut Messages, task: &mut Task) -> bool {
        let mut has_moved = (self.expected.front()).is_some_and(|it| p2p.requests.is_done(it.0));
        if has_moved {
            let (request, tile) = self.expected.pop_front().expect("it is the front");
            self.unpack(p2p, task, request, &tile);
        }
        while let Some(tile) = self.inflow.begin(self.expected.len()) {
            let link = &self.inflow.links[tile.link];
            let place = link.shared.is_none().then(|| match tile.copy.as_run() {
                Some([_, cells]) => Operand::Output.part(cells.start * self.cell, tile.len),
                None => self.inflow.slot(task, &tile),
            });
            let ([tiles, _], len) = (link.transfers(task), place.map_or(WHERE, |it| it.len));
            let request = task.receive(p2p, &tiles, place, len);
            self.expected.push_back((request, tile));
            has_moved = true;
        }
        has_moved
    }

    fn unpack(&self, p2p: &mut Messages, task: &mut Task, request: RequestId, tile: &Tile) {
        let (link, len) = (&self.inflow.links[tile.link], tile.len);
        let [_, answers] = link.transfers(task);
        let slot = p2p.collect(request, |_, message| match &link.shared {
            Some(slots) => {
                let [start, sent] =
                    [0, 1].map(|it| usize::from_ne_bytes(message.as_chunks().0[it]));
                assert!(sent == len, "both ranks cut a box into the same tiles");
                Some(task.keep(slots).part(start, len))
            }
            // A tile with no gaps has gone straight to its place.
            None => (tile.copy.as_run().is_none()).then(|| self.inflow.slot(task, tile)),
        });
        if link.shared.is_some() {
            (p2p.port).note_data(answers.label, 0, len.saturating_sub(WHERE));
        }
        if let Some(slot) = slot {
            fence(Ordering::Acquire);
            self.copy_out(task, slot, &tile.copy);
            fence(Ordering::Release);
        }
        p2p.send_copy(&answers, &[], 0);
    }

    fn copy_out(&self, task: &mut Task, from: Part, copy: &StridedCopy) {
        let [_, to] = task.arrays();
        task.copy_cells([from, to], copy, self.cell, Stores::for_bytes(to.len));
    }
}
