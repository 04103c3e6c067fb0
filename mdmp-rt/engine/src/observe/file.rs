//! The trace's file, which all ranks write, and which is whole JSON after every write.
//!
//! Each write replaces the closing brackets with more events and new brackets, under a lock. A rank
//! that ends the job seals the file first, so that no process is killed in mid-write. A thread
//! writes out what has gathered, so that a rank which is killed while it waits or computes loses
//! nothing.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::clock::{Nanos, now};
use crate::failure::before_exit;
use crate::sync::lock;
use crate::system::{Hold, lock_byte};

/// The digits of the time at which the file was begun follow this.
const HEAD: &str = r#"{"displayTimeUnit":"ns","otherData":{"began":""#;
const DIGITS: usize = 20;
/// Every event is written with a comma before it, so one must come first.
const NECK: &str = r#""},"traceEvents":[
{"ph":"M","pid":0,"name":"process_sort_index","args":{"sort_index":0}}"#;
const TAIL: &str = "\n]}\n";
/// Nobody adds to a file that ends in this instead.
const SEALED_TAIL: &str = "\n]} \n";

/// Well inside the pause between a failure's report and the abort.
const WRITE_EVERY: Duration = Duration::from_millis(25);

/// They stay open, so that a process's later runs add to its first.
static FILES: Mutex<Vec<Arc<TraceFile>>> = Mutex::new(Vec::new());

/// A rank's events that have yet to be written.
pub(super) type Draft = Mutex<String>;

pub(crate) struct TraceFile {
    path: PathBuf,
    /// Time zero.
    pub(super) began: Nanos,
    /// Locked before any draft.
    state: Mutex<State>,
}

struct State {
    file: File,
    /// A thread writes them out, and ends when it finds that none is left.
    drafts: Vec<Weak<Draft>>,
    /// After an error, or once the job is ending.
    is_closed: bool,
}

impl TraceFile {
    /// Begins the file anew, unless a process that is still running has done so.
    pub(crate) fn open(path: &Path) -> Result<Arc<Self>, String> {
        let mut files = lock(&FILES);
        if let Some(file) = files.iter().find(|file| file.path == path) {
            return Ok(Arc::clone(file));
        }
        let (file, began) = begin(path).map_err(|error| {
            format!("MDMP_TRACE is {path:?}, but that file cannot be written: {error}.")
        })?;
        let file = Arc::new(Self {
            path: path.to_owned(),
            began,
            state: Mutex::new(State {
                file,
                drafts: Vec::new(),
                is_closed: false,
            }),
        });
        files.push(Arc::clone(&file));
        before_exit(seal);
        Ok(file)
    }

    /// A draft that is written out now and then, for as long as it lives.
    pub(super) fn draft(self: &Arc<Self>) -> Arc<Draft> {
        let (draft, mut state) = (Arc::default(), lock(&self.state));
        state.drafts.push(Arc::downgrade(&draft));
        if state.drafts.len() == 1 {
            let (file, thread) = (Arc::clone(self), std::thread::Builder::new());
            // Without the thread, drafts are still written when they are full or finished.
            _ = (thread.name("mdmp trace".to_owned())).spawn(move || file.keep_writing());
        }
        draft
    }

    fn keep_writing(&self) {
        loop {
            std::thread::sleep(WRITE_EVERY);
            let mut state = lock(&self.state);
            self.write_drafts(&mut state);
            if state.drafts.is_empty() {
                return;
            }
        }
    }

    pub(super) fn write(&self, draft: &Draft) {
        self.write_draft(&mut lock(&self.state), draft);
    }

    fn write_drafts(&self, state: &mut State) {
        state.drafts.retain(|draft| draft.strong_count() > 0);
        let drafts: Vec<_> = state.drafts.iter().filter_map(Weak::upgrade).collect();
        for draft in drafts {
            self.write_draft(state, &draft);
        }
    }

    fn write_draft(&self, state: &mut State, draft: &Draft) {
        let mut events = std::mem::take(&mut *lock(draft));
        if events.is_empty() || state.is_closed {
            return;
        }
        events.push_str(TAIL);
        if let Err(error) = append(&state.file, &events) {
            state.is_closed = true;
            eprintln!(
                "mdmp: the trace ends early, because {:?} cannot be written: {error}.",
                self.path
            );
        }
    }
}

/// Writes what this process has gathered, and keeps all others from writing more.
fn seal() {
    for file in lock(&FILES).iter() {
        let mut state = lock(&file.state);
        file.write_drafts(&mut state);
        state.is_closed = true;
        // The job is ending either way.
        let _ = append(&state.file, SEALED_TAIL);
    }
}

fn begin(path: &Path) -> io::Result<(File, Nanos)> {
    // Opening a pipe may block.
    if path.metadata().is_ok_and(|it| !it.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut options = File::options();
    let mut file = options.read(true).write(true).create(true).open(path)?;
    lock_byte(&file, WRITING, Hold::Alone)?;
    if lock_byte(&file, PRESENCE, Hold::AloneOrFail).is_ok() {
        file.set_len(0)?;
        file.write_all(format!("{HEAD}{:0DIGITS$}{NECK}{TAIL}", now()).as_bytes())?;
    }
    lock_byte(&file, PRESENCE, Hold::Shared)?;
    let mut digits = [0; DIGITS];
    file.seek(SeekFrom::Start(HEAD.len() as u64))?;
    file.read_exact(&mut digits)?;
    lock_byte(&file, WRITING, Hold::Not)?;
    let began = String::from_utf8_lossy(&digits).parse();
    let began = began.map_err(|_| io::Error::other("another program is using it"))?;
    Ok((file, began))
}

/// `events` ends with a tail.
fn append(mut file: &File, events: &str) -> io::Result<()> {
    lock_byte(file, WRITING, Hold::Alone)?;
    let mut replace_tail = || {
        let end = file.seek(SeekFrom::End(-(TAIL.len() as i64)))?;
        let mut tail = [0; TAIL.len()];
        file.read_exact(&mut tail)?;
        if tail != TAIL.as_bytes() {
            return Ok(());
        }
        file.seek(SeekFrom::Start(end))?;
        file.write_all(events.as_bytes()).or_else(|error| {
            // The disk may be full, but it had room for the tail before.
            file.seek(SeekFrom::Start(end))?;
            file.write_all(TAIL.as_bytes())?;
            file.set_len(end + TAIL.len() as u64).and(Err(error))
        })
    };
    replace_tail().and(lock_byte(file, WRITING, Hold::Not))
}

/// The two locks between processes, each on one byte of the file.
const WRITING: u8 = 0;
/// Shared by every process that has the file open.
const PRESENCE: u8 = 1;
