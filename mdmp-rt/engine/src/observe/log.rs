//! A line on standard error for each event.

use super::{Event, Message, Nanos};
use crate::label::Rank;

pub(super) fn note(rank: Rank, size: Rank, elapsed: Nanos, event: Event<'_>) {
    let describe = |message: Message, verb, side| {
        let (label, peer, bytes) = (message.label, message.peer, message.bytes);
        let tag = message.tag.map(|tag| format!(" (tag {tag})"));
        let tag = tag.unwrap_or_default();
        format!("{label} {verb} {bytes} B {side} rank {peer}{tag}")
    };
    let what = match event {
        Event::Started(_, label) => format!("{label} starts"),
        Event::Finished(_, label) => format!("{label} is complete"),
        Event::Sent(message, _) => describe(message, "sends", "to"),
        Event::Matched(message) => describe(message, "receives", "from"),
        Event::Moved(label, [sent, received]) => {
            format!("{label} moves {sent} B out and {received} B in")
        }
        Event::Blocked(label) => format!("{label} blocks"),
        Event::Called(_)
        | Event::Overlapped(..)
        | Event::Resumed
        | Event::Left
        | Event::Returned
        | Event::Failed(_) => return,
    };
    let seconds = elapsed as f64 * 1e-9;
    let line = format!("mdmp: rank {rank} of {size}, {seconds:.6} s: {what}\n");
    // One write, so that the lines of several processes do not interleave.
    eprint!("{line}");
}
