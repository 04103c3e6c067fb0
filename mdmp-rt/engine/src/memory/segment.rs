//! Memory that ranks can share.
//!
//! Between threads a segment is an anonymous mapping, which they find on a list. Between processes it is an
//! anonymous file, which a peer opens through `/proc`. So it needs no room in `/dev/shm`, and the kernel frees it
//! with its last mapping however the job ends. Wherever that fails, the caller sends messages instead.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use memmap2::{MmapOptions, MmapRaw};

use super::bytes::Byte;
use crate::sync::lock;

/// What a peer needs to find a segment: a process, a file descriptor, a length and a random name.
pub type SegmentKey = [u64; 5];

/// Names no segment.
pub(super) const NO_KEY: SegmentKey = [0; 5];
/// Stands for the descriptor of a segment that has no file.
const NO_FILE: u64 = u64::MAX;

/// The segments of this process that its threads may open.
static OFFERED: Mutex<BTreeMap<SegmentKey, Weak<Segment>>> = Mutex::new(BTreeMap::new());

/// Who may open a segment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Threads,
    /// The processes of the node, where the system allows.
    Processes,
}

/// A mapping that begins on a page as zeros, and stays valid whatever the other ranks do. A page takes no
/// memory until it is reserved or touched.
pub struct Segment {
    map: MmapRaw,
    key: SegmentKey,
    /// It costs a file descriptor, so it is kept no longer than it must be.
    file: Mutex<Option<File>>,
}

impl Segment {
    /// `None` if the system refuses even a private one.
    pub(crate) fn new(len: usize, scope: Scope) -> Option<Arc<Self>> {
        let [a, b] = [0, 1].map(|seed| RandomState::new().hash_one(seed));
        let mut key = [std::process::id().into(), NO_FILE, len as u64, a, b];
        let file = (scope == Scope::Processes).then(|| system::create(&mut key));
        let file = file.flatten();
        let mut options = MmapOptions::new();
        let map = match &file {
            Some(file) => options.len(len).map_raw(file).ok()?,
            None => options.len(len).no_reserve_swap().map_anon().ok()?.into(),
        };
        let file = Mutex::new(file);
        Some(Arc::new(Self { map, key, file }))
    }

    /// Lets peers open it, until it is withdrawn.
    pub(super) fn offer(self: &Arc<Self>) -> SegmentKey {
        lock(&OFFERED).insert(self.key, Arc::downgrade(self));
        self.key
    }

    pub(super) fn withdraw(&self) {
        lock(&OFFERED).remove(&self.key);
        // An older system can reserve pages only through the file.
        lock(&self.file).take_if(|_| system::reserve(&self.map, None, 0..0).is_ok());
    }

    /// A peer's segment, if this rank can reach it.
    pub(super) fn open(key: SegmentKey) -> Option<Arc<Self>> {
        if key[1] == NO_FILE {
            return lock(&OFFERED).get(&key)?.upgrade();
        }
        let file = system::open(key)?;
        let map = MmapOptions::new().map_raw(&file).ok()?;
        let file = Mutex::new(None);
        (map.len() as u64 == key[2]).then(|| Arc::new(Self { map, key, file }))
    }

    /// Its first byte.
    #[inline]
    pub fn start(&self) -> *mut Byte {
        self.map.as_mut_ptr().cast()
    }

    /// In bytes.
    #[inline]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.map.len()
    }

    /// Takes the memory for these bytes now, so that a shortage is an error here and not SIGBUS later. Their
    /// pages then lie near this rank's core.
    pub fn reserve(&self, range: Range<usize>) -> io::Result<()> {
        assert!(range.end <= self.len());
        // The system would answer this one by killing processes.
        if system::memory().is_some_and(|memory| range.len() > memory) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        if range.is_empty() || self.key[1] == NO_FILE {
            return Ok(());
        }
        match system::reserve(&self.map, lock(&self.file).as_ref(), range) {
            // An older system cannot do it for a peer's segment.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
            outcome => outcome,
        }
    }

    /// Gives back the whole pages of a range, which then read as zeros. Returns them, if there are any.
    ///
    /// # Safety
    /// No reference to these bytes exists.
    pub(super) unsafe fn discard(&self, range: Range<usize>) -> Option<Range<usize>> {
        assert!(range.end <= self.len());
        // SAFETY: the caller's promise.
        unsafe { system::discard(self, range) }
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
mod system {
    use std::ffi::CString;
    use std::os::fd::{AsRawFd, FromRawFd};
    use std::sync::LazyLock;

    use memmap2::{Advice, UncheckedAdvice};

    use super::{File, MmapRaw, NO_FILE, Range, Segment, SegmentKey, io};

    fn name([.., a, b]: SegmentKey) -> String {
        format!("mdmp-{a:016x}{b:016x}")
    }

    fn setting(name: std::ffi::c_int) -> Option<usize> {
        // SAFETY: the call touches no memory.
        unsafe { libc::sysconf(name) }.try_into().ok()
    }

    fn page() -> Option<usize> {
        setting(libc::_SC_PAGESIZE)
    }

    pub(super) fn memory() -> Option<usize> {
        static MEMORY: LazyLock<Option<usize>> =
            LazyLock::new(|| setting(libc::_SC_PHYS_PAGES)?.checked_mul(page()?));
        *MEMORY
    }

    /// Makes the key's file, and puts its descriptor into the key.
    pub(super) fn create(key: &mut SegmentKey) -> Option<File> {
        let name = CString::new(name(*key)).ok()?;
        // SAFETY: the limit is plain integers, the name is a C string, and nothing else owns the new descriptor.
        let file = unsafe {
            // Going beyond `ulimit -f` is answered with a signal.
            let mut limit = std::mem::zeroed::<libc::rlimit>();
            libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit);
            (u128::from(key[2]) <= limit.rlim_cur.into()).then_some(())?;
            // glibc has no function for this call before 2.27.
            let made = libc::syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC);
            (made >= 0).then(|| File::from_raw_fd(made as libc::c_int))?
        };
        file.set_len(key[2]).ok()?;
        key[1] = file.as_raw_fd() as u64;
        Some(file)
    }

    pub(super) fn open(key: SegmentKey) -> Option<File> {
        let path = format!("/proc/{}/fd/{}", key[0], key[1]);
        // In another container those numbers mean something else.
        let target = std::fs::read_link(&path).ok()?;
        let is_it = target
            .to_str()?
            .starts_with(&format!("/memfd:{}", name(key)));
        is_it.then(|| File::options().read(true).write(true).open(path).ok())?
    }

    /// Without the file it needs Linux 5.14.
    pub(super) fn reserve(
        map: &MmapRaw,
        file: Option<&File>,
        range: Range<usize>,
    ) -> io::Result<()> {
        let (start, len) = (range.start as libc::off_t, range.len() as libc::off_t);
        loop {
            let outcome = match file {
                // SAFETY: the call touches no memory of this process.
                Some(file) => match unsafe { libc::fallocate(file.as_raw_fd(), 0, start, len) } {
                    0 => Ok(()),
                    _ => Err(io::Error::last_os_error()),
                },
                None => map.advise_range(Advice::PopulateWrite, range.start, range.len()),
            };
            if !matches!(&outcome, Err(error) if error.kind() == io::ErrorKind::Interrupted) {
                return outcome;
            }
        }
    }

    /// # Safety
    /// As for [`Segment::discard`].
    pub(super) unsafe fn discard(segment: &Segment, range: Range<usize>) -> Option<Range<usize>> {
        let page = page()?;
        let pages = range.start.next_multiple_of(page)..range.end / page * page;
        let advice = match segment.key[1] {
            NO_FILE => UncheckedAdvice::DontNeed,
            _ => UncheckedAdvice::Remove,
        };
        // SAFETY: the caller's promise.
        let advise = || unsafe {
            segment
                .map
                .unchecked_advise_range(advice, pages.start, pages.len())
        };
        (!pages.is_empty() && advise().is_ok()).then_some(pages)
    }
}

/// Elsewhere only threads share memory, and pages are not given back.
#[cfg(not(all(target_os = "linux", not(miri))))]
mod system {
    use super::{File, MmapRaw, Range, Segment, SegmentKey, io};

    pub(super) fn memory() -> Option<usize> {
        None
    }

    pub(super) fn create(_: &mut SegmentKey) -> Option<File> {
        None
    }

    pub(super) fn open(_: SegmentKey) -> Option<File> {
        None
    }

    pub(super) fn reserve(_: &MmapRaw, _: Option<&File>, _: Range<usize>) -> io::Result<()> {
        Ok(())
    }

    pub(super) unsafe fn discard(_: &Segment, _: Range<usize>) -> Option<Range<usize>> {
        None
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_reader_sees_later_writes_and_outlives_the_writer() {
        for scope in [Scope::Threads, Scope::Processes] {
            let ours = Segment::new(5000, scope).unwrap();
            let theirs = Segment::open(ours.offer()).unwrap();
            // SAFETY: both bytes are inside their mappings.
            let byte = unsafe {
                ours.start().add(4999).cast::<u8>().write_volatile(7);
                drop(ours);
                theirs.start().add(4999).cast::<u8>().read_volatile()
            };
            assert_eq!(byte, 7);
        }
    }

    #[test]
    fn a_key_that_is_wrong_or_withdrawn_opens_nothing() {
        for scope in [Scope::Threads, Scope::Processes] {
            let segment = Segment::new(64, scope).unwrap();
            let key = segment.offer();
            for word in 2..key.len() {
                let mut wrong = key;
                wrong[word] += 1;
                assert!(Segment::open(wrong).is_none());
            }
            segment.withdraw();
            drop(segment);
            assert!(Segment::open(key).is_none() && Segment::open(NO_KEY).is_none());
            assert!(Segment::new(usize::MAX, scope).is_none());
        }
    }
}
