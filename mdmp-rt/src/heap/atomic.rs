//! Atomic operations, signals, and waiting for a word to change.

use mdmp_engine::Label;
use mdmp_engine::memory::{Arena, AtomicOp, Runs, Update};

use super::locate::Spot;
use super::{Handle, Heap, Strided, Team};
use crate::buffer::{Buffer, MadeOf};
use crate::element::Element;

/// An integer that a heap can update atomically: one of 32 or 64 bits. Only mdmp implements it.
#[diagnostic::on_unimplemented(
    message = "this operation of a heap's takes no `{Self}`",
    note = "it takes `u32`, `i32`, `u64`, `i64`, `usize` and `isize`"
)]
pub trait Word: Atomic + Ord {}

/// What a heap can load, store, swap and add to atomically: a [`Word`], `f32` or `f64`. Only mdmp implements it.
#[diagnostic::on_unimplemented(
    message = "a heap has no atomic operations on `{Self}`",
    note = "it has them on `u32`, `i32`, `u64`, `i64`, `usize`, `isize`, `f32` and `f64`"
)]
#[expect(private_bounds, reason = "it seals the trait")]
pub trait Atomic: Element + Bits {}

trait Bits {
    const ADD: AtomicOp = AtomicOp::Add;
    fn to_bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

macro_rules! words {
    ($($word:ty),*) => {$(
        impl Word for $word {}
        impl Atomic for $word {}

        impl Bits for $word {
            #[inline]
            fn to_bits(self) -> u64 {
                self as u64
            }

            #[inline]
            fn from_bits(bits: u64) -> Self {
                bits as Self
            }
        }
    )*};
}
words!(u32, i32, u64, i64, usize, isize);

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Atomic for $float {}

        impl Bits for $float {
            const ADD: AtomicOp = AtomicOp::AddFloat;

            #[inline]
            fn to_bits(self) -> u64 {
                <$float>::to_bits(self).into()
            }

            #[inline]
            fn from_bits(bits: u64) -> Self {
                <$float>::from_bits(bits as _)
            }
        }
    )*};
}
floats!(f32, f64);

/// What [`Heap::put_signal`] does to its flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal<W> {
    /// Stores this value.
    Set(W),
    /// Adds this value, wrapping around.
    Add(W),
}

/// What [`Heap::wait_until`] waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Until<W> {
    /// The word holds this value.
    Equal(W),
    /// It holds any other value.
    NotEqual(W),
    /// It holds this value or a greater one.
    AtLeast(W),
    /// It holds this value or a smaller one.
    AtMost(W),
}

impl<W: Word> Until<W> {
    #[inline]
    fn admits(self, value: W) -> bool {
        match self {
            Self::Equal(wanted) => value == wanted,
            Self::NotEqual(unwanted) => value != unwanted,
            Self::AtLeast(least) => value >= least,
            Self::AtMost(most) => value <= most,
        }
    }
}

macro_rules! fetches {
    ($($(#[$doc:meta])* $name:ident($bound:ident): $action:expr;)*) => {$(
        $(#[$doc])*
        #[inline]
        #[track_caller]
        pub fn $name<W: $bound>(&self, word: Handle<W>, value: W) -> W {
            let what = concat!("Heap::", stringify!($name));
            self.0.update(word, Update::new($action, value.to_bits()), what)
        }
    )*};
}

/// Each atomic operation takes the handle of one word, and is complete when it returns.
impl Heap {
    /// Reads a word. A loop may spin on this: it keeps the rank's transfers moving.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn load<W: Atomic>(&self, word: Handle<W>) -> W {
        let update = Update::new(AtomicOp::Load, 0);
        self.0.update(word, update, "Heap::load")
    }

    /// Writes a word.
    #[inline]
    #[track_caller]
    pub fn store<W: Atomic>(&self, word: Handle<W>, value: W) {
        let update = Update::new(AtomicOp::Swap, value.to_bits());
        self.0.update(word, update, "Heap::store");
    }

    /// Writes `new` if the word holds the bits of `current`.
    ///
    /// # Errors
    ///
    /// If it held something else. Either way, the result is what it held.
    #[inline]
    #[track_caller]
    pub fn compare_exchange<W: Atomic>(&self, word: Handle<W>, current: W, new: W) -> Result<W, W> {
        let update = Update {
            expected: current.to_bits(),
            ..Update::new(AtomicOp::CompareAndSwap, new.to_bits())
        };
        let old = self.0.update(word, update, "Heap::compare_exchange");
        if old.to_bits() == current.to_bits() {
            Ok(old)
        } else {
            Err(old)
        }
    }

    fetches! {
        /// Writes a word, and returns what it held.
        swap(Atomic): AtomicOp::Swap;
        /// Adds to a word, and returns what it held. An integer wraps around.
        fetch_add(Atomic): W::ADD;
        /// Clears the bits of a word that `value` lacks, and returns what it held.
        fetch_and(Word): AtomicOp::And;
        /// Sets the bits of a word that `value` has, and returns what it held.
        fetch_or(Word): AtomicOp::Or;
        /// Flips the bits of a word that `value` has, and returns what it held.
        fetch_xor(Word): AtomicOp::Xor;
    }

    /// Puts `values`, and then updates a flag on the same rank. Whoever sees the flag change sees
    /// the values too.
    ///
    /// Like `put!`, it returns once `values` is free again, which may be before either has arrived.
    ///
    /// ```
    /// use mdmp::heap::{Heap, Signal, Until};
    ///
    /// mdmp::run_threads(2, |comm| {
    ///     let heap = Heap::new(comm, 4096).unwrap();
    ///     let (inbox, flag) = (heap.alloc::<u64>(2).unwrap(), heap.alloc::<u32>(1).unwrap());
    ///     if comm.rank() == 0 {
    ///         heap.put_signal(&[7, 8], inbox.on(1), flag.on(1), Signal::Set(1));
    ///     } else {
    ///         heap.wait_until(flag.own(), Until::Equal(1));
    ///         assert_eq!(heap.load(inbox.own().at(1)), 8);
    ///     }
    /// });
    /// ```
    #[inline]
    #[track_caller]
    pub fn put_signal<T: Element, W: Word, M, B>(
        &self,
        values: &B,
        to: impl Into<Strided<T>>,
        flag: Handle<W>,
        signal: Signal<W>,
    ) where
        B: Buffer<M, Elem: MadeOf<T>> + ?Sized,
    {
        let (to, (team, label)) = (to.into(), self.begin("Heap::put_signal"));
        let update = match signal {
            Signal::Set(value) => Update::new(AtomicOp::Swap, value.to_bits()),
            Signal::Add(value) => Update::new(AtomicOp::Add, value.to_bits()),
        };
        let spot = team.locate_word(flag, label);
        let values = values.input();
        let far = team.aim(to, values.items(), label);
        if to.whole.rank() != flag.rank() {
            let what = format_args!(
                "is given {:?} and {flag:?},\n      but the flag must be on the same rank as the data.",
                to.whole
            );
            team.fail(label, what);
        }
        match spot {
            Spot::Near(arena, word) => drop(arena.update(word.offset, word.width, update)),
            Spot::Far(word) => match far {
                Some(to) => team.put_far(to, values, Some((word, update))),
                None => team.comm().engine().batch().signal(word, update),
            },
            Spot::Nowhere => unreachable!("a word has bytes"),
        }
    }

    /// Blocks until a word of this rank's own memory meets the condition, and returns its value.
    ///
    /// Unlike a loop around [`load`](Self::load), this reports a deadlock if no rank is left to
    /// change the word, and obeys `MDMP_TIMEOUT`.
    #[track_caller]
    pub fn wait_until<W: Word>(&self, word: Handle<W>, until: Until<W>) -> W {
        let (team, label) = self.begin("Heap::wait_until");
        team.require_own(word, label);
        team.locate_word(word, label);
        team.watch(word, until, label).1
    }

    /// The same for any of a handle's words. Returns the index and the value of the first that meets the condition.
    #[track_caller]
    pub fn wait_until_any<W: Word>(&self, words: Handle<W>, until: Until<W>) -> (usize, W) {
        let (team, label) = self.begin("Heap::wait_until_any");
        team.require_own(words, label);
        team.watch(words, until, label)
    }
}

impl Team {
    /// The words are this rank's own.
    #[track_caller]
    fn watch<W: Word>(&self, words: Handle<W>, until: Until<W>, label: Label) -> (usize, W) {
        let Spot::Near(arena, run) = self.locate(words.into(), label) else {
            self.fail(label, "is given no words, and would wait for ever.");
        };
        let (width, load, mut found) = (size_of::<W>(), Update::new(AtomicOp::Load, 0), None);
        let read = |nth| W::from_bits(arena.update(run.offset + nth * width, width, load));
        self.comm().engine().watch(label, || {
            let mut values = (0..words.len()).map(read).enumerate();
            found = values.find(|it| until.admits(it.1));
            found.is_some()
        });
        found.expect("the wait has ended")
    }

    #[inline(always)]
    #[track_caller]
    fn update<W: Atomic>(&self, word: Handle<W>, update: Update, what: &'static str) -> W {
        W::from_bits(match self.shortcut(word.into(), 1) {
            Some((arena, word)) => self.update_near(arena, word, update),
            None => self.update_in_full(word, update, Label::here(what)),
        })
    }

    #[inline(always)]
    fn update_near(&self, arena: &Arena, word: Runs, update: Update) -> u64 {
        let old = arena.update(word.offset, word.width, update);
        self.pace(old ^ (word.offset as u64).rotate_left(32));
        old
    }

    #[inline(never)]
    fn update_in_full<W: Atomic>(&self, word: Handle<W>, update: Update, label: Label) -> u64 {
        self.prepare(label);
        match self.locate_word(word, label) {
            Spot::Near(arena, word) => self.update_near(arena, word, update),
            Spot::Far(target) => self.comm().engine().fetch_and_op(target, update),
            Spot::Nowhere => unreachable!("a word has bytes"),
        }
    }

    fn locate_word<W: Atomic>(&self, word: Handle<W>, label: Label) -> Spot<'_> {
        let spot = self.locate(word.into(), label);
        if word.len() != 1 {
            let why = "but it works on one element. Pick one with `.at(index)`.";
            self.fail(label, format_args!("is given {word:?},\n      {why}"));
        }
        spot
    }
}
