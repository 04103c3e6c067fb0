//! Chooses how to write memory that another core will read.
//!
//! If the two cores share a cache, ordinary stores are the fastest. If they do not, each store must first take its
//! line back from the reader, and going straight to memory is several times as fast. A rank cannot ask which is the
//! case, and in a virtual machine it changes, so it times its own writes.

use std::time::Instant;

use super::strided::Stores;

/// Shorter writes are not worth a look at the clock.
const SHORTEST: usize = 8 << 10;
/// A cached write is slow if it takes this many times as long as the fastest streamed one. Less would not do: the
/// reader of streamed lines has more to do, and the first cached writes after a spell find their lines in no cache.
const SLOW: f32 = 3.5;
/// So many slow writes in a row begin a spell of so many streamed ones.
const PATIENCE: u16 = 3;
const SPELL: u16 = 1024;
/// A spell that has gained nothing ends after this many.
const TRIAL: u16 = 40;

/// What a writer has learnt about one reader.
#[derive(Clone, Copy)]
pub struct Streaming {
    /// The seconds that a byte took in the fastest write of the last spell, and in the last cached write.
    streamed: f32,
    cached: f32,
    /// [`SLOW`], or less.
    slow: f32,
    slow_writes: u16,
    left_of_spell: u16,
}

impl Default for Streaming {
    fn default() -> Self {
        Self {
            // Until it has been measured.
            streamed: 1.0 / 12e9,
            cached: 0.0,
            slow: SLOW,
            slow_writes: 0,
            left_of_spell: 0,
        }
    }
}

impl Streaming {
    /// For a writer whose source is in no cache. That slows both kinds of write, and so brings them closer.
    pub(crate) fn from_memory() -> Self {
        Self {
            slow: 2.4,
            ..Self::default()
        }
    }

    /// Has `write` write `len` bytes.
    #[inline(always)]
    pub fn write(&mut self, len: usize, write: impl FnOnce(Stores)) {
        let began = (len >= SHORTEST).then(Instant::now);
        write(if began.is_some() {
            self.stores()
        } else {
            Stores::Cached
        });
        if let Some(began) = began {
            self.learn(began.elapsed().as_secs_f32() / len as f32);
        }
    }

    fn stores(&self) -> Stores {
        if self.left_of_spell > 0 {
            Stores::HandedOver
        } else {
            Stores::Cached
        }
    }

    fn learn(&mut self, pace: f32) {
        if self.left_of_spell > 0 {
            self.left_of_spell -= 1;
            self.streamed = self.streamed.min(pace);
            if self.left_of_spell == SPELL - TRIAL && self.cached <= self.slow * self.streamed {
                self.left_of_spell = 0;
            }
            return;
        }
        self.cached = pace;
        self.slow_writes = if pace > self.slow * self.streamed {
            self.slow_writes + 1
        } else {
            0
        };
        if self.slow_writes == PATIENCE {
            (self.slow_writes, self.left_of_spell, self.streamed) = (0, SPELL, f32::INFINITY);
        } else if self.streamed > Self::default().streamed {
            // A trial may have come at a bad moment, so in the end there is another.
            self.streamed *= 0.999;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1000 writes it streams, where the two ways have these speeds in GB/s.
    fn streamed(it: &mut Streaming, cached: f32, streamed: f32) -> usize {
        let write = |_: &i32| {
            let is_streamed = it.stores() == Stores::HandedOver;
            it.learn(1e-9 / if is_streamed { streamed } else { cached });
            is_streamed
        };
        (0..1000).filter(write).count()
    }

    #[test]
    fn it_follows_the_faster_way_as_that_changes() {
        let mut it = Streaming::default();
        assert_eq!(streamed(&mut it, 25.0, 12.0), 0);
        assert!(streamed(&mut it, 2.0, 22.0) > 980);
        // Streamed writes are faster here too, but by less than their reader loses.
        assert!(streamed(&mut it, 10.0, 16.0) < 100);
        assert_eq!(streamed(&mut it, 10.0, 16.0), 0);
        // On a node whose memory is busy, a trial shows that streaming is no better.
        assert!((1..=2 * usize::from(TRIAL)).contains(&streamed(&mut it, 2.0, 1.5)));
        // That is not held against it for ever.
        assert!((0..4).any(|_| streamed(&mut it, 2.0, 22.0) > 980));
    }
}
