//! Memory that the ranks of a node share.
//!
//! A segment is an anonymous file, which a peer opens through `/proc`. So it needs no room in
//! `/dev/shm`, and the kernel frees it with its last mapping however the job ends. Wherever that
//! fails, on another node or another system, the caller sends messages instead.

use std::ptr::NonNull;

use crate::bytes::{Byte, Span};

/// What a peer needs to find a segment: a process, a descriptor, a length and a random name.
pub(crate) type Key = [u64; 5];

/// Names no segment.
pub(crate) const NO_KEY: Key = [0; 5];

/// A mapping, which stays valid whatever the other ranks do.
pub(crate) struct Segment {
    start: NonNull<Byte>,
    len: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Segment {}
// SAFETY: a shared segment gives out only its address.
unsafe impl Sync for Segment {}

/// Lets peers open a segment, for as long as it is kept.
pub(crate) struct Offer {
    pub(crate) key: Key,
    #[cfg_attr(not(all(target_os = "linux", not(miri))), allow(dead_code))]
    file: std::fs::File,
}

impl Segment {
    /// A new segment of `len` bytes, if the system can provide one.
    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    pub(crate) fn create(len: usize) -> Option<(Self, Offer)> {
        Self::create_sparse(len).filter(|(_, offer)| offer.reserve(0..len).is_ok())
    }

    pub(crate) fn span(&self) -> Span {
        Span {
            ptr: self.start.as_ptr(),
            len: self.len,
        }
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
mod linux {
    use std::ffi::CString;
    use std::fs::File;
    use std::hash::{BuildHasher, RandomState};
    use std::io;
    use std::ops::Range;
    use std::os::fd::{AsRawFd, FromRawFd};
    use std::ptr::{NonNull, null_mut};

    use super::{Key, Offer, Segment};

    fn name(random: [u64; 2]) -> String {
        format!("mdmp-{:016x}{:016x}", random[0], random[1])
    }

    /// Going beyond `ulimit -f` is answered with a signal.
    fn longest_file() -> u128 {
        let mut limit = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the call only writes the limit.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
        limit.rlim_cur.into()
    }

    /// Makes a system call again for as long as a signal cuts it short.
    fn uninterrupted(call: impl Fn() -> libc::c_int) -> io::Result<()> {
        while call() != 0 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(())
    }

    impl Offer {
        /// With its pages reserved now, a shortage is a refusal here and not SIGBUS later.
        pub(crate) fn reserve(&self, range: Range<usize>) -> io::Result<()> {
            let (start, len) = (range.start as libc::off_t, range.len() as libc::off_t);
            // SAFETY: the call touches no memory of this process.
            uninterrupted(|| unsafe { libc::fallocate(self.file.as_raw_fd(), 0, start, len) })
        }
    }

    impl Segment {
        /// A new segment whose pages take no memory until they are reserved or touched.
        pub(crate) fn create_sparse(len: usize) -> Option<(Self, Offer)> {
            if len as u128 > longest_file() {
                return None;
            }
            let random = [0, 1].map(|seed| RandomState::new().hash_one(seed));
            let name = CString::new(name(random)).ok()?;
            // SAFETY: the name is a C string. glibc has no function for this call before 2.27.
            let descriptor =
                unsafe { libc::syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC) }
                    as libc::c_int;
            let number = u64::try_from(descriptor).ok()?;
            // SAFETY: the descriptor is new, and nothing else owns it.
            let file = unsafe { File::from_raw_fd(descriptor) };
            file.set_len(len as u64).ok()?;
            let segment = Self::map(&file, len)?;
            let process = std::process::id().into();
            let key = [process, number, len as u64, random[0], random[1]];
            Some((segment, Offer { key, file }))
        }

        /// A peer's segment, if this process can reach it.
        pub(crate) fn open(key: Key) -> Option<Self> {
            Self::open_reserving(key, 0..0)
        }

        /// The same, and reserves a part of it, whose pages then lie near this process's core.
        pub(crate) fn open_reserving(key: Key, part: Range<usize>) -> Option<Self> {
            let [process, descriptor, len, random @ ..] = key;
            let path = format!("/proc/{process}/fd/{descriptor}");
            // On another node, or in another container, those numbers mean something else.
            let target = std::fs::read_link(&path).ok()?;
            if !target
                .to_str()?
                .starts_with(&format!("/memfd:{}", name(random)))
            {
                return None;
            }
            let file = File::options().read(true).write(true).open(path).ok()?;
            if file.metadata().ok()?.len() != len {
                return None;
            }
            let offer = Offer { key, file };
            if !part.is_empty() {
                offer.reserve(part).ok()?;
            }
            Self::map(&offer.file, len.try_into().ok()?)
        }

        /// Zeros that only this process can reach, and that count as memory only once they are touched.
        pub(crate) fn private(len: usize) -> Option<Self> {
            Self::map_with(
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
                -1,
                len,
            )
        }

        /// Like [`Offer::reserve`], with no need of the file. Linux has it from 5.14 on.
        pub(crate) fn reserve(&self, range: Range<usize>) -> io::Result<()> {
            // SAFETY: the call touches no memory.
            let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
            let start = range.start / page * page;
            let pages = self.span().part(start, range.end - start);
            // SAFETY: the pages lie in the mapping, and keep their contents.
            uninterrupted(|| unsafe {
                libc::madvise(pages.ptr.cast(), pages.len, libc::MADV_POPULATE_WRITE)
            })
        }

        fn map(file: &File, len: usize) -> Option<Self> {
            Self::map_with(libc::MAP_SHARED, file.as_raw_fd(), len)
        }

        fn map_with(flags: libc::c_int, file: libc::c_int, len: usize) -> Option<Self> {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: the system picks a free address, so no other mapping is disturbed.
            let start = unsafe { libc::mmap(null_mut(), len, access, flags, file, 0) };
            let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)?;
            Some(Self { start, len })
        }
    }

    impl Drop for Segment {
        fn drop(&mut self) {
            // SAFETY: this is the mapping that `map` made, and its spans do not outlive it.
            unsafe { libc::munmap(self.start.as_ptr().cast(), self.len) };
        }
    }

    #[cfg(test)]
    mod tests {
        use super::super::NO_KEY;
        use super::*;

        #[test]
        fn a_reader_sees_later_writes_and_outlives_the_writer() {
            let (ours, offer) = Segment::create(5000).unwrap();
            let theirs = Segment::open(offer.key).unwrap();
            // SAFETY: both bytes are inside their mappings.
            let byte = unsafe {
                ours.span().part(4999, 1).ptr.cast::<u8>().write_volatile(7);
                drop((ours, offer));
                theirs.span().part(4999, 1).ptr.cast::<u8>().read_volatile()
            };
            assert_eq!(byte, 7);
        }

        #[test]
        fn a_key_that_is_wrong_or_withdrawn_opens_nothing() {
            let (_segment, offer) = Segment::create(64).unwrap();
            let key = offer.key;
            for word in 2..key.len() {
                let mut wrong = key;
                wrong[word] += 1;
                assert!(Segment::open(wrong).is_none());
            }
            drop(offer);
            assert!(Segment::open(key).is_none() && Segment::open(NO_KEY).is_none());
            assert!(Segment::create(usize::MAX).is_none());
        }
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
impl Segment {
    pub(crate) fn create_sparse(_: usize) -> Option<(Self, Offer)> {
        None
    }

    pub(crate) fn private(_: usize) -> Option<Self> {
        None
    }

    pub(crate) fn reserve(&self, _: std::ops::Range<usize>) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn open(_: Key) -> Option<Self> {
        None
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn open_reserving(_: Key, _: std::ops::Range<usize>) -> Option<Self> {
        None
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
impl Offer {
    pub(crate) fn reserve(&self, _: std::ops::Range<usize>) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}
