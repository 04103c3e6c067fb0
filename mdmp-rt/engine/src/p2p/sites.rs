//! Lets a report quote the line that sent a message, at the cost of one word in each header.
//!
//! A *site* is a place in the program that sends. Before its first message to a peer, the sender describes it.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::envelope::{Context, Transfer};
use super::unexpected::Notice;
use crate::label::{Label, Rank};
use crate::memory::take_word;
use crate::port::{Header, LinkId, Port, Record};

/// Keeps a description well inside a frame.
const LONGEST: usize = 2048;

/// The peer, and the two words of [`name`].
type Name = (Rank, (u32, u32));

#[derive(Default)]
pub(crate) struct Sites {
    told: FxHashSet<Name>,
    heard: FxHashMap<Name, Site>,
}

pub(super) struct Site {
    scalar_size: usize,
    pub(super) scalar_name: String,
    pub(super) label: String,
}

impl Site {
    /// The number of scalars in a message of length `len`.
    pub(super) fn count(&self, len: usize) -> usize {
        len / self.scalar_size.max(1)
    }
}

/// One `send!` in generic code may send several types, so its signature is part of its name. Other signatures
/// hold numbers that never repeat, and sites are kept for ever.
#[inline(always)]
fn name(header: Header) -> (u32, u32) {
    let is_typed = Context(header.context).is_point_to_point();
    (header.site, if is_typed { header.signature } else { 0 })
}

impl Sites {
    /// The header of a send, whose site the peer knows of afterwards.
    #[inline(always)]
    pub(super) fn header(&mut self, port: &mut Port, link: LinkId, transfer: &Transfer) -> Header {
        let (Label { what, at, root, op }, envelope) = (transfer.label, transfer.envelope);
        let mut hasher = FxHasher::default();
        at.address().hash(&mut hasher);
        if !envelope.context.is_point_to_point() {
            let datatype = std::ptr::from_ref(transfer.datatype);
            (what.as_ptr(), root, op, datatype).hash(&mut hasher);
        }
        let header = Header {
            context: envelope.context.0,
            tag: envelope.tag().expect("a send has a tag"),
            signature: transfer.signature,
            site: (hasher.finish().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32,
        };
        let recent = &mut port.link(link).recent_sites[header.site as usize % 4];
        if *recent != Some(name(header)) {
            *recent = Some(name(header));
            self.describe(port, link, header, *transfer);
        }
        header
    }

    #[inline(never)]
    fn describe(&mut self, port: &mut Port, link: LinkId, header: Header, transfer: Transfer) {
        if self.told.insert((transfer.envelope.peer, name(header))) {
            let scalar: String = (transfer.datatype.name)().chars().take(256).collect();
            let mut body = (transfer.datatype.size as u64).to_ne_bytes().to_vec();
            body.extend(format!("{scalar}\n{}", transfer.label).bytes());
            body.truncate(LONGEST);
            port.push(link, Record::Site(header, &body));
        }
    }

    /// Returns `None` if the description is damaged.
    #[cold]
    pub(crate) fn learn(&mut self, source: Rank, header: Header, mut body: &[u8]) -> Option<()> {
        let scalar_size = take_word(&mut body)?.try_into().ok()?;
        let text = String::from_utf8_lossy(body);
        let (scalar_name, label) = text.split_once('\n')?;
        let site = Site {
            scalar_size,
            scalar_name: scalar_name.to_owned(),
            label: label.to_owned(),
        };
        self.heard.insert((source, name(header)), site);
        Some(())
    }

    pub(super) fn of(&self, notice: &Notice) -> Option<&Site> {
        self.heard.get(&(notice.envelope.peer, name(notice.header)))
    }
}
