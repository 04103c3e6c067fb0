//! Owners for a driver's handles, over which the rest of the crate is safe code.
//!
//! Each type keeps its handle alive, or has the program's promise to. A [`Span`] lies inside its memory, and
//! [`Stream::admit`] checks that it is of the stream's context. Those are the driver's terms.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use mdmp_engine::lock;
use mdmp_engine::memory::{Byte, Segment};

use crate::driver::{self, Api, Argument, Driver, End, Handle, Identity, IpcHandle, Outcome};
use crate::table::{FIELDS, WORDS};

/// Those in use, so that streams and threads share a context's kernel and buffers.
static CONTEXTS: Mutex<Vec<Weak<Context>>> = Mutex::new(Vec::new());

struct Context {
    driver: Arc<dyn Driver>,
    /// For copies from the device and to it, which run beside the program's kernels.
    copiers: [RawStream; 2],
    /// CUDA forbids freeing what another process may still have mapped. So later plans use these again, and only
    /// the end of the context frees them.
    exported: Mutex<Vec<(Span, IpcHandle)>>,
    imported: Mutex<BTreeMap<IpcHandle, Span>>,
}

struct RawStream {
    driver: Arc<dyn Driver>,
    handle: Handle,
    is_own: bool,
}

struct Memory {
    driver: Arc<dyn Driver>,
    handle: Handle,
    len: usize,
    release: Mutex<Release>,
}

enum Release {
    Free,
    Close,
    Never,
}

/// Bytes on a device.
#[derive(Clone)]
pub struct Span {
    memory: Arc<Memory>,
    start: usize,
    len: usize,
}

/// A stream of a context. Work on it runs in order.
#[derive(Clone)]
pub struct Stream {
    raw: Arc<RawStream>,
    context: Arc<Context>,
    /// What keeps the program's stream alive, if anything does.
    _keeper: Option<Arc<dyn Any + Send + Sync>>,
}

/// Bytes on a device, with the stream on which they are used.
#[derive(Clone)]
pub struct Array {
    /// Where they are.
    pub span: Span,
    /// What orders their uses.
    pub stream: Stream,
}

pub(crate) struct Event {
    driver: Arc<dyn Driver>,
    handle: Handle,
    has_happened: AtomicBool,
}

/// Host memory that the device copies to and from. It is mdmp's own, and so outlasts the context.
pub(crate) struct Staging {
    pub(crate) segment: Arc<Segment>,
    stream: Stream,
    is_pinned: bool,
}

/// The other side of a copy from or to a message.
#[derive(Clone)]
pub(crate) enum Slots {
    Host(Arc<Staging>),
    /// It may be another device's.
    Device(Span),
}

impl RawStream {
    fn new(driver: &Arc<dyn Driver>) -> Outcome<Self> {
        Ok(Self {
            handle: driver.new_stream()?,
            driver: Arc::clone(driver),
            is_own: true,
        })
    }

    fn record(&self) -> Outcome<Event> {
        // SAFETY: see the module.
        let handle = unsafe { self.driver.record(self.handle) }?;
        Ok(Event {
            driver: Arc::clone(&self.driver),
            handle,
            has_happened: false.into(),
        })
    }

    /// Copies, and waits for the stream.
    ///
    /// # Safety
    /// The driver's terms.
    unsafe fn copy_now(&self, to: End, from: End, bytes: usize) -> Outcome {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise, and the wait.
        unsafe { self.driver.copy(self.handle, to, from, bytes) }?;
        self.record()?.wait()
    }
}

impl Drop for RawStream {
    fn drop(&mut self) {
        if self.is_own {
            // SAFETY: see the module.
            unsafe { self.driver.drop_stream(self.handle) };
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: see the module.
        unsafe {
            match *lock(&self.release) {
                Release::Free => self.driver.free(self.handle),
                Release::Close => self.driver.close(self.handle),
                Release::Never => {}
            }
        }
    }
}

impl Event {
    pub(crate) fn has_happened(&self) -> Outcome<bool> {
        // SAFETY: see the module.
        let has_happened = self.has_happened.load(Ordering::Acquire)
            || unsafe { self.driver.has_happened(self.handle) }?;
        self.has_happened.store(has_happened, Ordering::Release);
        Ok(has_happened)
    }

    pub(crate) fn wait(&self) -> Outcome {
        // SAFETY: see the module.
        unsafe { self.driver.wait(self.handle) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: see the module.
        unsafe { self.driver.drop_event(self.handle) };
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let Context {
            driver, copiers, ..
        } = &*self.stream.context;
        if driver.is_alive() {
            // A job that fails may leave a copy under way.
            copiers
                .iter()
                .for_each(|it| drop(it.record().and_then(|event| event.wait())));
        }
        if self.is_pinned {
            // SAFETY: it was pinned, and no copy uses it.
            unsafe { driver.unpin(self.segment.start().cast()) };
        }
    }
}

impl Span {
    /// In bytes.
    #[must_use]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Some of its bytes. Panics unless it has them.
    #[must_use]
    pub fn part(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self {
            memory: Arc::clone(&self.memory),
            start: self.start + range.start,
            len: range.len(),
        }
    }

    /// Its address. OpenCL has none, so there it is the whole buffer.
    #[must_use]
    pub fn address(&self) -> usize {
        self.memory.handle + if self.has_address() { self.start } else { 0 }
    }

    fn has_address(&self) -> bool {
        self.memory.driver.identity().api != Api::OpenCl
    }

    /// A number that any word which suits it must divide.
    pub(crate) fn alignment(&self) -> usize {
        self.start
            | if self.has_address() {
                self.memory.handle
            } else {
                0
            }
    }

    /// Whether no other span has its memory.
    pub(crate) fn is_unique(&self) -> bool {
        Arc::strong_count(&self.memory) == 1
    }

    fn end(&self) -> End {
        End::Device(self.memory.handle, self.start)
    }
}

impl Stream {
    /// The program's own. For CUDA and HIP, no context is the current one.
    ///
    /// # Safety
    /// The handles are live whenever the result, or anything made from it, is used. Dropping is no use.
    pub unsafe fn adopt(
        api: Api,
        context: Option<usize>,
        handle: usize,
        keeper: Option<Arc<dyn Any + Send + Sync>>,
    ) -> Outcome<Self> {
        // SAFETY: the caller's promise.
        let context = unsafe { Self::context_of(driver::identify(api, context, handle)?) }?;
        let raw = RawStream {
            driver: Arc::clone(&context.driver),
            handle,
            is_own: false,
        };
        Ok(Self {
            raw: Arc::new(raw),
            context,
            _keeper: keeper,
        })
    }

    /// A new one on the nth of the node's devices, counting round and round.
    pub fn on_device(api: Api, nth: usize) -> Outcome<Self> {
        // SAFETY: such a context is never released.
        let context = unsafe { Self::context_of(driver::choose(api, nth)?) }?;
        context.driver.make_current();
        Ok(Self {
            raw: Arc::new(RawStream::new(&context.driver)?),
            context,
            _keeper: None,
        })
    }

    /// # Safety
    /// It is live.
    unsafe fn context_of(identity: Identity) -> Outcome<Arc<Context>> {
        let mut all = lock(&CONTEXTS);
        all.retain(|it| it.strong_count() > 0);
        let is_it = |it: &Arc<Context>| it.driver.identity() == identity && it.driver.is_alive();
        if let Some(known) = all.iter().filter_map(Weak::upgrade).find(is_it) {
            return Ok(known);
        }
        // SAFETY: the caller's promise.
        let driver = unsafe { driver::open(identity) }?;
        let copiers = [RawStream::new(&driver)?, RawStream::new(&driver)?];
        let context = Arc::new(Context {
            driver,
            copiers,
            exported: Mutex::default(),
            imported: Mutex::default(),
        });
        all.push(Arc::downgrade(&context));
        Ok(context)
    }

    fn driver(&self) -> &dyn Driver {
        &*self.context.driver
    }

    /// Its interface.
    #[must_use]
    pub fn api(&self) -> Api {
        self.driver().identity().api
    }

    /// The model of its device.
    #[must_use]
    pub fn device_name(&self) -> &str {
        self.driver().name()
    }

    /// The driver's names for its context, and for itself.
    #[must_use]
    pub fn handles(&self) -> [usize; 2] {
        [self.driver().identity().context, self.raw.handle]
    }

    /// Whether the two have one context.
    #[must_use]
    pub fn is_beside(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.context, &other.context)
    }

    /// Whether they are the same stream.
    #[must_use]
    pub fn is(&self, other: &Self) -> bool {
        self.is_beside(other) && self.raw.handle == other.raw.handle
    }

    /// Fails if the program has destroyed the context.
    pub fn check(&self) -> Outcome {
        self.driver().is_alive().then_some(()).ok_or_else(|| {
            "the device's context has been destroyed, or a kernel has faulted.".into()
        })
    }

    /// Leaves its context current on this thread.
    pub fn make_current(&self) {
        self.driver().make_current();
    }

    fn admit(&self, span: &Span) -> Outcome {
        let is_ours = Arc::ptr_eq(&span.memory.driver, &self.context.driver);
        is_ours
            .then_some(())
            .ok_or_else(|| "the memory is on another device, or in another context.".into())
    }

    fn span(&self, handle: Handle, len: usize, release: Release) -> Span {
        let memory = Memory {
            driver: Arc::clone(&self.context.driver),
            handle,
            len,
            release: release.into(),
        };
        Span {
            memory: Arc::new(memory),
            start: 0,
            len,
        }
    }

    /// Memory with unspecified contents.
    pub fn allocate(&self, bytes: usize) -> Outcome<Span> {
        self.check()?;
        Ok(match bytes {
            0 => self.span(0, 0, Release::Never),
            _ => self.span(self.driver().allocate(bytes)?, bytes, Release::Free),
        })
    }

    /// The same with zeros.
    pub fn zeros(&self, bytes: usize) -> Outcome<Span> {
        let span = self.allocate(bytes)?;
        if bytes > 0 {
            // SAFETY: see the module.
            unsafe {
                self.driver()
                    .zero(self.raw.handle, span.memory.handle, bytes)
            }?;
        }
        Ok(span)
    }

    /// Whether an address is in the memory of some device.
    #[must_use]
    pub fn is_on_a_device(&self, address: usize) -> bool {
        self.driver().is_on_a_device(address)
    }

    /// The program's own memory, once the driver has confirmed it.
    ///
    /// # Safety
    /// It stays allocated until the work that uses it has run. For OpenCL, the handle is null or some object's.
    pub unsafe fn borrow(&self, handle: usize, bytes: usize) -> Outcome<Span> {
        self.check()?;
        if bytes > 0 {
            // SAFETY: the caller's promise.
            unsafe { self.driver().admit(handle, bytes) }?;
        }
        Ok(self.span(handle, bytes, Release::Never))
    }

    pub(crate) fn record(&self) -> Outcome<Event> {
        self.raw.record()
    }

    /// Waits for all that it has been given, and keeps this rank's transfers moving meanwhile.
    pub fn synchronize(&self) -> Outcome {
        self.check()?;
        let event = self.record()?;
        while mdmp_engine::in_flight() && !event.has_happened()? {
            mdmp_engine::progress();
            std::thread::yield_now();
        }
        event.wait()
    }

    /// Whether this thread has a current context of CUDA's.
    #[must_use]
    pub fn has_cuda_context() -> bool {
        // SAFETY: there are no handles.
        unsafe { driver::identify(Api::Cuda, None, 0) }.is_ok()
    }

    /// Waits for the stream, and fetches the bytes.
    pub fn read(&self, span: &Span) -> Outcome<Vec<u8>> {
        self.check().and(self.admit(span))?;
        let mut bytes = vec![0; span.len];
        // SAFETY: see the module.
        unsafe {
            self.raw
                .copy_now(End::Host(bytes.as_mut_ptr()), span.end(), span.len)
        }?;
        Ok(bytes)
    }

    /// Waits for the stream, and stores as many bytes.
    pub fn write(&self, span: &Span, bytes: &[Byte]) -> Outcome {
        self.write_on(&self.raw, span, bytes)
    }

    /// The same for new memory, without waiting for the program's work.
    pub(crate) fn initialise(&self, span: &Span, bytes: &[Byte]) -> Outcome {
        self.write_on(&self.context.copiers[1], span, bytes)
    }

    fn write_on(&self, stream: &RawStream, span: &Span, bytes: &[Byte]) -> Outcome {
        assert_eq!(span.len, bytes.len());
        self.check().and(self.admit(span))?;
        // SAFETY: see the module. The host's side is only read.
        unsafe {
            stream.copy_now(
                span.end(),
                End::Host(bytes.as_ptr().cast_mut().cast()),
                span.len,
            )
        }
    }

    /// Adds a copy between two spans of one length.
    pub fn copy(&self, to: &Span, from: &Span) -> Outcome {
        assert_eq!(to.len, from.len);
        self.check().and(self.admit(to)).and(self.admit(from))?;
        if to.len == 0 {
            return Ok(());
        }
        // SAFETY: see the module.
        unsafe {
            self.driver()
                .copy(self.raw.handle, to.end(), from.end(), to.len)
        }
    }

    /// Adds launches of the kernel, for a table of this many blocks in words of this size.
    ///
    /// What the table reaches must lie inside the fields and the message. A mistake there could harm only device
    /// memory, to which no reference exists.
    pub(crate) fn launch(
        &self,
        (table, blocks, word): (&Span, u64, usize),
        packs: bool,
        fields: &[Span],
        message: &Span,
    ) -> Outcome {
        /// HIP counts a launch's threads in 32 bits.
        const MOST_BLOCKS: u64 = 1 << 23;
        fields
            .iter()
            .chain([table, message])
            .try_for_each(|it| self.admit(it))?;
        let nth = WORDS
            .iter()
            .position(|&it| it == word)
            .expect("it is a word");
        let array = |span: &Span| {
            [
                Argument::Memory(span.memory.handle),
                Argument::Number((span.start / word) as u64),
            ]
        };
        for (first_field, some) in (0..).step_by(FIELDS).zip(fields.chunks(FIELDS)) {
            for first_block in (0..blocks).step_by(MOST_BLOCKS as usize) {
                let mut arguments = vec![Argument::Memory(table.memory.handle)];
                arguments.extend(
                    [first_block, first_field, fields.len() as u64, packs.into()]
                        .map(Argument::Number),
                );
                arguments.extend(
                    [message]
                        .into_iter()
                        .chain(some.iter().cycle().take(FIELDS))
                        .flat_map(array),
                );
                let grid = [(blocks - first_block).min(MOST_BLOCKS) as usize, some.len()];
                // SAFETY: see the module. These are the kernel's arguments.
                unsafe { self.driver().launch(self.raw.handle, nth, grid, &arguments) }?;
            }
        }
        Ok(())
    }

    /// Pins a segment if `pins`, and if the driver can. Copies work without, but block.
    pub(crate) fn staging(&self, segment: Arc<Segment>, pins: bool) -> Slots {
        // SAFETY: the result keeps the segment until it has unpinned it.
        let is_pinned = pins && unsafe { self.driver().pin(segment.start().cast(), segment.len()) };
        Slots::Host(Arc::new(Staging {
            segment,
            stream: self.clone(),
            is_pinned,
        }))
    }

    /// Starts a copy of a piece of a message into the slots from `at` on, or back. It waits for no other stream.
    pub(crate) fn copy_aside(
        &self,
        piece: &Span,
        is_leaving: bool,
        slots: &Slots,
        at: usize,
    ) -> Outcome<Event> {
        self.admit(piece)?;
        let slot = match slots {
            Slots::Device(span) => span.part(at..at + piece.len).end(),
            Slots::Host(staging) => {
                assert!(at + piece.len <= staging.segment.len());
                End::Host(staging.segment.start().wrapping_add(at).cast())
            }
        };
        let (to, from) = if is_leaving {
            (slot, piece.end())
        } else {
            (piece.end(), slot)
        };
        let stream = &self.context.copiers[usize::from(!is_leaving)];
        // SAFETY: see the module. A segment is reached only through raw pointers, and its drop waits for this stream.
        // Slots of another context have passed `reach`.
        unsafe { self.driver().copy(stream.handle, to, from, piece.len) }?;
        stream.record()
    }

    /// Prepares to copy from that memory of this process's. Says whether it can.
    pub(crate) fn reach(&self, span: &Span) -> bool {
        let (theirs, is_ours) = (span.memory.driver.identity(), self.admit(span).is_ok());
        let is_peer = !is_ours && span.has_address() && theirs.api == self.api();
        if is_peer {
            self.driver().enable_peer(theirs);
        }
        is_ours || is_peer
    }

    /// Memory that other processes can map, and their name for it.
    pub(crate) fn exportable(&self, bytes: usize) -> Option<(Span, IpcHandle)> {
        // Less would share its block with other allocations.
        let bytes = bytes.next_power_of_two().max(2 << 20);
        let mut exported = lock(&self.context.exported);
        if let Some(idle) = exported
            .iter()
            .find(|it| it.0.is_unique() && it.0.memory.len == bytes)
        {
            return Some(idle.clone());
        }
        let span = self.allocate(bytes).ok()?;
        // SAFETY: see the module.
        let handle = unsafe { self.driver().export(span.memory.handle) }?;
        *lock(&span.memory.release) = Release::Never;
        if exported.is_empty() {
            // The list must last as long as the memory.
            std::mem::forget(Arc::clone(&self.context));
        }
        exported.push((span, handle));
        exported.last().cloned()
    }

    /// The memory that another process has exported, with its length.
    pub(crate) fn import(&self, handle: IpcHandle, len: usize) -> Option<Span> {
        let mut imported = lock(&self.context.imported);
        if let Some(known) = imported.get(&handle) {
            return Some(known.clone());
        }
        let span = self.span(self.driver().import(handle)?, len, Release::Close);
        Some(imported.entry(handle).or_insert(span).clone())
    }
}
