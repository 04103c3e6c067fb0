//! The sending half of a pipeline.

use std::sync::atomic::{Ordering, fence};

use super::flow::Tile;
use super::{Run, Runner, WHERE};
use crate::memory::{Stores, StridedCopy, bytes_of};
use crate::p2p::{Landing, Length, Messages};

impl Runner {
    /// Frees the slots that it can, and sends at most one tile. Says whether it did either.
    pub(super) fn send(&mut self, p2p: &mut Messages, job: &Run) -> bool {
        let mut has_moved = false;
        while let Some(&(answer, send)) = self.unanswered.front()
            && send.is_none_or(|id| p2p.requests.is_done(id))
            && p2p.requests.is_done(answer)
        {
            send.into_iter().chain([answer]).for_each(|id| p2p.free(id));
            self.unanswered.pop_front();
            has_moved = true;
        }
        if let Some(tile) = self.outflow.begin(self.unanswered.len()) {
            self.send_tile(p2p, job, &tile);
            has_moved = true;
        }
        has_moved
    }

    fn send_tile(&mut self, p2p: &mut Messages, job: &Run, tile: &Tile) {
        let link = &self.outflow.links[tile.link];
        let copy = StridedCopy::new(tile.extents, tile.in_array, tile.in_slot);
        let (is_shared, len) = (link.shared.is_some(), copy.cells() * job.cell);
        let data = match copy.as_run() {
            Some([cells, _]) if !is_shared => job.source.part(cells.start * job.cell, len),
            _ => {
                // The peer's reads of the slot came before its answer.
                fence(Ordering::Acquire);
                let slot = self.outflow.slot(tile.slot, len);
                let write = |stores| slot.copy_cells(job.source, &copy, job.cell, stores);
                if is_shared {
                    self.streaming.write(len, write);
                } else {
                    write(Stores::Cached);
                }
                fence(Ordering::Release);
                slot.as_send()
            }
        };
        let send = if is_shared {
            // The words that say where the tile is stand for as many of its bytes.
            p2p.port.note_data(job.label, len.saturating_sub(WHERE), 0);
            p2p.send_copy(&job.sign(&link.tiles), bytes_of(&[tile.slot, len]), WHERE);
            None
        } else {
            p2p.send(&job.sign(&link.tiles), data, len, job.listener)
        };
        let nothing = Landing::Buffer(Length::Exactly(0));
        let answer = p2p.receive(&job.sign(&link.answers), nothing, job.listener);
        self.unanswered.push_back((answer, send));
    }
}
