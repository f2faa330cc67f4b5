//! The scratch file that takes coded blocks when they exceed a memory threshold.

use std::io::{self, Read, Seek, SeekFrom, Write};

trait ScratchFile: Read + Write + Seek + Send {}

impl<File: Read + Write + Seek + Send> ScratchFile for File {}

pub(super) struct SpillFile {
    file: Box<dyn ScratchFile>,
    /// The number of bytes in use at the start of `file`.
    len: u64,
    read_buffer: Vec<u8>,
    /// The number of coded bytes that may stay in memory.
    pub threshold_bytes: u64,
}

impl SpillFile {
    pub fn new(file: impl Read + Write + Seek + Send + 'static, threshold_bytes: u64) -> Self {
        Self { file: Box::new(file), len: 0, read_buffer: Vec::new(), threshold_bytes }
    }

    /// Appends `bytes`, and returns their offset.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let offset = self.len;
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.write_all(bytes)?;
        self.len += bytes.len() as u64;
        Ok(offset)
    }

    pub fn read_at(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
        self.read_buffer.resize(self.read_buffer.len().max(len), 0);
        let bytes = &mut self.read_buffer[..len];
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.read_exact(bytes)?;
        Ok(bytes)
    }

    /// Discards the contents, so that the next row of tiles overwrites them.
    pub fn clear(&mut self) {
        self.len = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Cursor;

    #[test]
    fn appends_after_reading() {
        let mut spill = SpillFile::new(Cursor::new(Vec::new()), 0);
        assert_eq!(spill.append(b"abcd").unwrap(), 0);
        assert_eq!(spill.read_at(1, 2).unwrap(), b"bc");
        assert_eq!(spill.append(b"ef").unwrap(), 4);
        assert_eq!(spill.read_at(0, 6).unwrap(), b"abcdef");
        assert_eq!(spill.read_at(5, 1).unwrap(), b"f");
    }

    #[test]
    fn reuses_file_after_clear() {
        let mut spill = SpillFile::new(Cursor::new([0; 4]), 0);
        spill.append(b"abcd").unwrap();
        spill.clear();
        assert_eq!(spill.append(b"ef").unwrap(), 0);
        assert_eq!(spill.read_at(0, 2).unwrap(), b"ef");
    }

    #[test]
    fn reports_io_errors() {
        let mut spill = SpillFile::new(Cursor::new([0; 4]), 0);
        assert_eq!(spill.append(b"abcde").unwrap_err().kind(), io::ErrorKind::WriteZero);
        assert_eq!(spill.read_at(2, 3).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }
}
