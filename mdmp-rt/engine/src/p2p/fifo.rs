//! A queue whose push inlines. `VecDeque`'s does not, which cost a small receive a tenth of its time.

pub(super) struct Fifo<T> {
    items: Vec<T>,
    /// How many have left.
    gone: usize,
}

impl<T: Copy> Fifo<T> {
    pub(super) fn new() -> Self {
        Self {
            items: Vec::new(),
            gone: 0,
        }
    }

    #[inline(always)]
    pub(super) fn push_back(&mut self, item: T) {
        if self.items.len() == self.items.capacity() {
            self.make_room();
        }
        self.items.push(item);
    }

    #[cold]
    fn make_room(&mut self) {
        self.items.drain(..std::mem::take(&mut self.gone));
        // At least as many pushes as were just moved come before the next move.
        self.items.reserve(self.items.len() + 1);
    }

    #[inline(always)]
    pub(super) fn pop_front_if(&mut self, is_wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        let item = *self.items.get(self.gone).filter(|it| is_wanted(it))?;
        self.gone += 1;
        if self.gone == self.items.len() {
            self.items.clear();
            self.gone = 0;
        }
        Some(item)
    }
}

impl<T> std::ops::Deref for Fifo<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.items[self.gone..]
    }
}
