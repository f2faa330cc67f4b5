//! Adapts the `source` argument, a buffer, a path or a file object, to the library's [`Source`].

use crate::buffer::ContiguousBuffer;
use crate::file_object::FileObjectSource;
use jphast::{FileSource, Remote, Source};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// The maximum size of a file that [`FileAccess::BufferOrReopen`] reads into memory.
const MAX_BUFFERED_BYTES: u64 = 4 << 20;

/// A `_types.Source` that has not been opened.
pub enum SourceArgument {
    Buffer(ContiguousBuffer),
    Path(PathBuf),
    FileObject(Py<FileObjectSource>),
}

impl FromPyObject<'_, '_> for SourceArgument {
    type Error = PyErr;

    fn extract(source: Borrowed<PyAny>) -> PyResult<Self> {
        if let Ok(file) = source.cast::<FileObjectSource>() {
            return Ok(Self::FileObject(file.to_owned().unbind()));
        }
        // `os.fspath` accepts `bytes` as a path, but here they are the contents of a file.
        if !source.is_instance_of::<PyBytes>()
            && let Ok(path) = source.extract()
        {
            return Ok(Self::Path(path));
        }
        source.extract().map(Self::Buffer)
    }
}

impl SourceArgument {
    pub fn open(self, access: FileAccess) -> io::Result<Input> {
        match self {
            Self::Buffer(buffer) => Ok(Input::Buffer(buffer)),
            Self::FileObject(file) => Ok(Input::FileObject(file)),
            Self::Path(path) => {
                open_path(&path, access).map_err(|error| io::Error::new(error.kind(), format!("{path:?}: {error}")))
            }
        }
    }
}

/// How a path is read. A batch keeps no file open, because it may have more files than a process may open.
#[derive(Clone, Copy)]
pub enum FileAccess {
    /// Through one descriptor that stays open.
    KeepOpen,
    /// Through a new descriptor for each read.
    Reopen,
    /// Into memory if the file has at most [`MAX_BUFFERED_BYTES`], otherwise as [`Self::Reopen`].
    BufferOrReopen,
}

/// An opened [`SourceArgument`].
pub enum Input {
    /// The caller's buffer.
    Buffer(ContiguousBuffer),
    FileContents(Vec<u8>),
    FileObject(Py<FileObjectSource>),
    OpenFile(FileSource),
    /// A file that is opened for each read.
    ClosedFile {
        path: PathBuf,
        size: u64,
    },
}

fn open_file(path: &Path) -> io::Result<FileSource> {
    FileSource::new(File::open(path)?)
}

fn open_path(path: &Path, access: FileAccess) -> io::Result<Input> {
    let file = open_file(path)?;
    let size = file.size();
    Ok(match access {
        FileAccess::KeepOpen => Input::OpenFile(file),
        FileAccess::BufferOrReopen if size <= MAX_BUFFERED_BYTES => {
            let mut contents = vec![0; size as usize];
            file.read_at(0, &mut contents)?;
            Input::FileContents(contents)
        }
        FileAccess::BufferOrReopen | FileAccess::Reopen => Input::ClosedFile { path: path.into(), size },
    })
}

impl Source for &Input {
    fn size(&self) -> u64 {
        match self {
            Input::Buffer(buffer) => buffer.as_bytes().size(),
            Input::FileContents(contents) => contents.as_slice().size(),
            Input::FileObject(file) => file.get().0.size(),
            Input::OpenFile(file) => file.size(),
            Input::ClosedFile { size, .. } => *size,
        }
    }

    fn read_at(&self, offset: u64, output: &mut [u8]) -> io::Result<()> {
        match self {
            Input::Buffer(buffer) => buffer.as_bytes().read_at(offset, output),
            Input::FileContents(contents) => contents.as_slice().read_at(offset, output),
            Input::FileObject(file) => file.get().0.read_at(offset, output),
            Input::OpenFile(file) => file.read_at(offset, output),
            Input::ClosedFile { path, .. } => open_file(path)?.read_at(offset, output),
        }
    }

    fn in_memory(&self) -> Option<&[u8]> {
        match self {
            Input::Buffer(buffer) => Some(buffer.as_bytes()),
            Input::FileContents(contents) => Some(contents),
            Input::FileObject(_) | Input::OpenFile(_) | Input::ClosedFile { .. } => None,
        }
    }

    fn as_remote(&self) -> Option<&Remote<dyn Source + '_>> {
        if let Input::FileObject(file) = self { Some(&file.get().0) } else { None }
    }
}
