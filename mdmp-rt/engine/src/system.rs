//! The calls to the C library that the standard library lacks: locks on parts of files, hooks at the
//! end of the process, and questions to the loader.

use std::fs::File;
use std::io;

#[derive(Clone, Copy)]
pub(crate) enum Hold {
    Alone,
    AloneOrFail,
    Shared,
    Not,
}

/// Sets a POSIX record lock, which network file systems honour too.
#[cfg(unix)]
pub(crate) fn lock_byte(file: &File, byte: u8, hold: Hold) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    let (kind, command) = match hold {
        Hold::Alone => (libc::F_WRLCK, libc::F_SETLKW),
        Hold::AloneOrFail => (libc::F_WRLCK, libc::F_SETLK),
        Hold::Shared => (libc::F_RDLCK, libc::F_SETLKW),
        Hold::Not => (libc::F_UNLCK, libc::F_SETLK),
    };
    // SAFETY: the struct is plain integers.
    let mut range: libc::flock = unsafe { std::mem::zeroed() };
    (range.l_type, range.l_whence) = (kind as _, libc::SEEK_SET as _);
    (range.l_start, range.l_len) = (byte.into(), 1);
    // SAFETY: the descriptor is open, and the call only reads the range.
    while unsafe { libc::fcntl(file.as_raw_fd(), command, &raw const range) } != 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}

/// Elsewhere, only the ranks of one process can share a file.
#[cfg(not(unix))]
pub(crate) fn lock_byte(_: &File, _: u8, _: Hold) -> io::Result<()> {
    Ok(())
}

/// Has a panic that aborts the process call `hook` first. Only the first hook counts.
#[cfg(all(unix, not(miri)))]
pub(crate) fn on_aborting_panic(hook: fn()) {
    use std::ffi::c_int;
    use std::sync::OnceLock;

    static STATE: OnceLock<(fn(), libc::sigaction)> = OnceLock::new();
    extern "C" fn aborting(signal: c_int) {
        let state = STATE.get();
        // Then it is the panic's own abort, which has interrupted nothing.
        if let Some((hook, _)) = state.filter(|_| std::thread::panicking()) {
            hook();
        }
        // SAFETY: it puts back the action that it found, which then takes the signal.
        unsafe {
            match state {
                Some((_, earlier)) => _ = libc::sigaction(signal, earlier, std::ptr::null_mut()),
                None => _ = libc::signal(signal, libc::SIG_DFL),
            }
            libc::raise(signal);
        }
    }
    // SAFETY: zeros are an action with no flags, and the handler has the signature that goes with that.
    STATE.get_or_init(|| unsafe {
        let [mut ours, mut earlier] = std::mem::zeroed::<[libc::sigaction; 2]>();
        ours.sa_sigaction = aborting as extern "C" fn(c_int) as usize;
        libc::sigaction(libc::SIGABRT, &raw const ours, &raw mut earlier);
        (hook, earlier)
    });
}

#[cfg(not(all(unix, not(miri))))]
pub(crate) fn on_aborting_panic(_: fn()) {}

/// Has `exit` show `objects` its status. If that says so, the process ends at once with status 1. Only the first
/// hook counts.
#[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
pub(crate) fn on_exit(objects: fn(i32) -> bool) {
    use std::ffi::{c_int, c_void};
    use std::sync::OnceLock;

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    static HOOK: OnceLock<fn(i32) -> bool> = OnceLock::new();
    extern "C" fn exiting(status: c_int, _: *mut c_void) {
        if HOOK.get().is_some_and(|objects| objects(status)) {
            // Rust refuses a second `exit`.
            exit_at_once(1)
        }
    }
    if HOOK.set(objects).is_ok() {
        // SAFETY: the handler ignores its argument.
        unsafe { on_exit(exiting, std::ptr::null_mut()) };
    }
}

/// Only glibc tells a handler the status.
#[cfg(not(all(target_os = "linux", target_env = "gnu", not(miri))))]
pub(crate) fn on_exit(_: fn(i32) -> bool) {}

/// Ends the process, and runs no handler.
#[cfg(any(
    feature = "mpi",
    all(target_os = "linux", target_env = "gnu", not(miri))
))]
pub(crate) fn exit_at_once(status: i32) -> ! {
    #[cfg(unix)]
    // SAFETY: it has no precondition.
    unsafe {
        libc::_exit(status)
    }
    #[cfg(not(unix))]
    std::process::exit(status)
}

/// Writes out what C's streams hold.
#[cfg(feature = "mpi")]
pub(crate) fn flush_streams() {
    #[cfg(unix)]
    // SAFETY: a null stream means all of them.
    unsafe {
        libc::fflush(std::ptr::null_mut());
    }
}

/// The address of a function that a library may lack.
#[cfg(all(feature = "mpi", unix))]
pub(crate) fn look_up(symbol: &std::ffi::CStr) -> Option<*mut std::ffi::c_void> {
    // SAFETY: the symbol ends in a zero.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()) };
    (!address.is_null()).then_some(address)
}

#[cfg(all(feature = "mpi", not(unix)))]
pub(crate) fn look_up(_: &std::ffi::CStr) -> Option<*mut std::ffi::c_void> {
    None
}

#[cfg(all(feature = "mpi", unix))]
pub(crate) fn file_that_defines(symbol: &std::ffi::CStr) -> Option<String> {
    let address = look_up(symbol)?;
    // SAFETY: zeros are null pointers, and a name that `dladdr` gives lasts while its library is loaded.
    unsafe {
        let mut info = std::mem::zeroed::<libc::Dl_info>();
        let is_found = libc::dladdr(address, &raw mut info) != 0 && !info.dli_fname.is_null();
        is_found.then(|| {
            std::ffi::CStr::from_ptr(info.dli_fname)
                .to_string_lossy()
                .into()
        })
    }
}

#[cfg(all(feature = "mpi", not(unix)))]
pub(crate) fn file_that_defines(_: &std::ffi::CStr) -> Option<String> {
    None
}

/// How many threads of this process are in `pause`. Rust lets one thread exit, and has any other that tries call
/// that for ever.
pub(crate) fn paused_threads() -> usize {
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    let pause = format!("{} ", libc::SYS_pause);
    #[cfg(all(target_os = "linux", not(target_arch = "x86_64")))]
    let pause = format!("{} 0x0 0x0 0x0 ", libc::SYS_ppoll);
    #[cfg(not(target_os = "linux"))]
    let pause = String::new();
    let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten();
    let call = |it: std::fs::DirEntry| std::fs::read_to_string(it.path().join("syscall")).ok();
    let calls = threads.flatten().filter_map(call);
    calls.filter(|call| call.starts_with(&pause)).count()
}
