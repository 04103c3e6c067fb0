//! One rank's handle on a shared file, and how a new file takes the place of an old one.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use mdmp_rt::Result;
use mdmp_rt::extend::{Channel, Facts};

/// Between machines it goes through MPI-IO, which knows what a cluster's file system needs.
pub(super) struct Handle {
    #[cfg(feature = "mpi")]
    mpi: Option<mdmp_rt::extend::MpiFile>,
    file: File,
    /// How an error begins.
    blame: String,
}

fn blame(channel: &Channel, verb: &str, path: &Path) -> String {
    format!("rank {} cannot {verb} {path:?}", channel.comm().rank())
}

impl Handle {
    /// Errors name the file as `shown`.
    fn open(
        channel: &Channel,
        (path, shown): (&Path, &Path),
        is_written: bool,
    ) -> Result<Self, String> {
        let blame = blame(channel, if is_written { "write" } else { "read" }, shown);
        let open = || {
            // Opening a pipe would wait for its other end.
            if !fs::metadata(path)?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            let file = File::options()
                .read(!is_written)
                .write(is_written)
                .open(path)?;
            Ok(Self {
                #[cfg(feature = "mpi")]
                mpi: (channel.comm().as_mpi().is_some() && channel.has_far_peers())
                    .then(|| mdmp_rt::extend::MpiFile::open(&name_for_mpi(path, &file), is_written))
                    .transpose()?,
                file,
                blame: blame.clone(),
            })
        };
        open().map_err(|error| format!("{blame}: {error}."))
    }

    /// The empty file that the first rank has just made. An NFS client may still take its name for the file that had
    /// it last, which is now the checkpoint. It forgets that once it sees that the folder has changed.
    fn open_new(channel: &Channel, paths: (&Path, &Path)) -> Result<Self, String> {
        drop(fs::read_dir(folder_of(paths.0)));
        let handle = Self::open(channel, paths, true)?;
        match handle.len()? {
            0 => Ok(handle),
            _ => Err(handle.problem(
                "it sees another temporary file than the new one, so the file system is stale",
            )),
        }
    }

    pub(super) fn for_reading(channel: &Channel, path: &Path) -> Result<Self, String> {
        Self::open(channel, (path, path), false)
    }

    /// The whole text of an error.
    pub(super) fn problem(&self, cause: impl std::fmt::Display) -> String {
        format!("{}: {cause}.", self.blame)
    }

    pub(super) fn len(&self) -> Result<u64, String> {
        Ok(self
            .file
            .metadata()
            .map_err(|error| self.problem(error))?
            .len())
    }

    pub(super) fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), String> {
        #[cfg(feature = "mpi")]
        if let Some(file) = &self.mpi {
            return file
                .read_at(offset, bytes)
                .map_err(|error| self.problem(error));
        }
        let read = self
            .file
            .seek(SeekFrom::Start(offset))
            .and_then(|_| self.file.read_exact(bytes));
        read.map_err(|error| self.problem(error))
    }

    pub(super) fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<(), String> {
        #[cfg(feature = "mpi")]
        if let Some(file) = &self.mpi {
            return file
                .write_at(offset, bytes)
                .map_err(|error| self.problem(error));
        }
        let written = self
            .file
            .seek(SeekFrom::Start(offset))
            .and_then(|_| self.file.write_all(bytes));
        written.map_err(|error| self.problem(error))
    }

    /// A network's file system may report a full disk no sooner than this.
    fn sync(self) -> Result<(), String> {
        #[cfg(feature = "mpi")]
        if let Some(file) = &self.mpi {
            return file.sync().map_err(|error| self.problem(error));
        }
        self.file.sync_data().map_err(|error| self.problem(error))
    }
}

/// MPI-IO takes what comes before a colon for the name of a file system.
#[cfg(feature = "mpi")]
fn name_for_mpi(
    path: &Path,
    #[cfg_attr(not(unix), expect(unused_variables))] file: &File,
) -> PathBuf {
    #[cfg(unix)]
    if path.as_os_str().as_encoded_bytes().contains(&b':') {
        return format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into();
    }
    path.to_owned()
}

/// Has `write` fill a new file, and then puts that in the place of `path`. It first agrees on `facts` and `checked`.
/// Collective.
pub(super) fn replace<C>(
    (channel, mut facts): (&Channel, Facts),
    path: &Path,
    checked: Result<C, String>,
    write: impl FnOnce(C, &mut Handle) -> Result<()>,
) -> Result<()> {
    facts.add("path", path);
    let checked = channel.agree(&facts, checked)?;
    // Through a link, it is the file behind it that is replaced.
    let beside = |link: PathBuf| path.parent().unwrap_or(path).join(link);
    let target = fs::canonicalize(path)
        .or_else(|_| fs::read_link(path).map(beside))
        .unwrap_or_else(|_| path.to_owned());
    let (partial, is_first) = (partial_name(&target), channel.comm().rank() == 0);
    let on_first_rank = |step: &dyn Fn() -> io::Result<()>| {
        let done = if is_first { step() } else { Ok(()) };
        channel
            .agree_on(done.map_err(|error| format!("{}: {error}.", blame(channel, "write", path))))
    };
    on_first_rank(&|| create(&partial, &target))?;
    let fill = || {
        let mut handle = channel.agree_on(Handle::open_new(channel, (&partial, path)))?;
        write(checked, &mut handle)?;
        channel.agree_on(handle.sync())?;
        on_first_rank(&|| {
            if let Ok(old) = fs::metadata(&target) {
                fs::set_permissions(&partial, old.permissions())?;
            }
            fs::rename(&partial, &target)?;
            // So that the new name outlasts a power cut. Not every system can do this to a folder.
            drop(File::open(folder_of(&target)).and_then(|it| it.sync_all()));
            Ok(())
        })
    };
    fill().inspect_err(|_| {
        // The first error is the one to report.
        let _ = on_first_rank(&|| fs::remove_file(&partial));
    })
}

fn folder_of(file: &Path) -> &Path {
    file.parent()
        .filter(|it| *it != Path::new(""))
        .unwrap_or(Path::new("."))
}

/// It is always the same, so that killed jobs leave no more than one behind.
fn partial_name(target: &Path) -> PathBuf {
    let mut name = target.as_os_str().to_owned();
    name.push(".partial");
    name.into()
}

fn create(partial: &Path, target: &Path) -> io::Result<()> {
    if target.file_name().is_none() || fs::metadata(target).is_ok_and(|it| !it.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    // If one is there and stays, the next call says so.
    let _ = fs::remove_file(partial);
    File::create_new(partial).map(drop)
}
