//! Opening an input file or standard input as a seekable stream.

use anyhow::Result;
use jphast::{FileSource, Source};
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;

pub trait Stream: BufRead + Seek + Send {}
impl<T: BufRead + Seek + Send> Stream for T {}

/// A JPEG 2000 file or codestream.
pub enum CompressedInput {
    /// The decoder reads only the byte ranges that it needs.
    File(FileSource),
    InMemory(Vec<u8>),
}

impl Source for &CompressedInput {
    fn size(&self) -> u64 {
        self.as_source().size()
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.as_source().read_at(offset, bytes)
    }

    fn in_memory(&self) -> Option<&[u8]> {
        self.as_source().in_memory()
    }
}

impl CompressedInput {
    fn as_source(&self) -> &dyn Source {
        match self {
            Self::File(file) => file,
            Self::InMemory(bytes) => bytes,
        }
    }
}

enum SeekableInput {
    RegularFile(File),
    /// A pipe cannot seek, so all of it is read into memory.
    PipeContents(Vec<u8>),
}

/// Whether `path` is `-`, which stands for standard input or standard output.
pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// Returns the file system metadata of `path`, or for `-` of the file that standard input is redirected from.
pub fn read_file_metadata(path: &Path) -> io::Result<Metadata> {
    if is_standard_stream(path) { same_file::Handle::stdin()?.as_file().metadata() } else { path.metadata() }
}

fn open_seekable(path: &Path) -> io::Result<SeekableInput> {
    let mut bytes = Vec::new();
    if is_standard_stream(path) {
        io::stdin().read_to_end(&mut bytes)?;
    } else {
        let mut file = File::open(path)?;
        if file.metadata()?.is_file() {
            return Ok(SeekableInput::RegularFile(file));
        }
        file.read_to_end(&mut bytes)?;
    }
    Ok(SeekableInput::PipeContents(bytes))
}

pub fn open_stream(path: &Path) -> Result<Box<dyn Stream>> {
    Ok(match open_seekable(path)? {
        SeekableInput::RegularFile(file) => Box::new(BufReader::new(file)),
        SeekableInput::PipeContents(bytes) => Box::new(Cursor::new(bytes)),
    })
}

pub fn open_compressed(path: &Path) -> Result<CompressedInput> {
    Ok(match open_seekable(path)? {
        SeekableInput::RegularFile(file) => CompressedInput::File(FileSource::new(file)?),
        SeekableInput::PipeContents(bytes) => CompressedInput::InMemory(bytes),
    })
}

/// Reads `stream` to its end.
pub fn read_remaining(stream: &mut dyn Stream) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads `len` bytes, or fewer if `stream` ends before that.
pub fn read_up_to(stream: &mut dyn BufRead, len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(len).read_to_end(&mut bytes)?;
    Ok(bytes)
}
