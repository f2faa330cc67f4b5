//! Files that are read through the caller's callbacks.

use crate::jphast_status;
use crate::last_error::catch_errors;
use crate::pointers::{OutParameter, PointerError, to_ref};
use core::ffi::{c_int, c_void};
use jphast::{Remote, Source};
use std::io;
use std::sync::Mutex;

/// One read of `jphast_reader.read_ranges`.
#[repr(C)]
pub struct jphast_range {
    /// The position in the file.
    pub offset: u64,
    /// Receives `size` bytes.
    pub buffer: *mut c_void,
    pub size: usize,
}

/// The callbacks that read a file. Every field from `is_remote` on may be 0.
///
/// A callback returns 0 after it has read all bytes, which are always within the file. Any other value gives
/// `JPHAST_ERROR_READ`. It may run on any thread, and must not throw, call `longjmp` or use the same source.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct jphast_reader {
    /// Copies `size` bytes from `offset` in the file to `buffer`.
    pub read:
        Option<unsafe extern "C" fn(context: *mut c_void, offset: u64, buffer: *mut c_void, size: usize) -> c_int>,
    /// The first argument of the callbacks.
    pub context: *mut c_void,
    /// The size of the file in bytes.
    pub size: u64,
    /// Whether each read is expensive, as an HTTP request is. The source then merges nearby reads, and caches 64 MiB.
    pub is_remote: bool,
    /// Whether several threads may be in the callbacks at once. Otherwise a lock serialises the calls.
    pub is_concurrent: bool,
    /// If `is_remote` is set, this replaces `read`, and receives all reads that can be planned at once, in file order.
    /// It can run them concurrently, or make one request with several ranges.
    pub read_ranges:
        Option<unsafe extern "C" fn(context: *mut c_void, ranges: *const jphast_range, count: usize) -> c_int>,
}

struct Callbacks {
    reader: jphast_reader,
    lock: Mutex<()>,
}

// SAFETY: the API allows calls from any thread, and `lock` serialises them unless the caller has allowed concurrency.
unsafe impl Sync for Callbacks {}

impl Callbacks {
    /// Calls `callback`, which reads `byte_count` bytes from `offset` on, and converts its result.
    fn invoke(&self, offset: u64, byte_count: usize, callback: impl FnOnce() -> c_int) -> io::Result<()> {
        let _guard = (!self.reader.is_concurrent).then(|| self.lock.lock());
        match callback() {
            0 => Ok(()),
            code => Err(io::Error::other(format!(
                "the read callback returned {code} for {byte_count} bytes from offset {offset}"
            ))),
        }
    }
}

impl Source for Callbacks {
    fn size(&self) -> u64 {
        self.reader.size
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let read = self.reader.read.expect("`jphast_source_new` has checked `read`");
        let len = bytes.len();
        // SAFETY: the API requires the callback to be valid for as long as the source, and to write only `len` bytes.
        self.invoke(offset, len, || unsafe { read(self.reader.context, offset, bytes.as_mut_ptr().cast(), len) })
    }

    fn read_ranges(&self, reads: &mut [(u64, &mut [u8])]) -> io::Result<()> {
        let Some(read_ranges) = self.reader.read_ranges else {
            return reads.iter_mut().try_for_each(|(offset, bytes)| self.read_at(*offset, bytes));
        };
        let ranges: Vec<_> = reads
            .iter_mut()
            .map(|(offset, bytes)| jphast_range {
                offset: *offset,
                size: bytes.len(),
                buffer: bytes.as_mut_ptr().cast(),
            })
            .collect();
        let first_offset = ranges.first().map_or(0, |range| range.offset);
        let byte_count = ranges.iter().map(|range| range.size).sum();
        // SAFETY: as in `read_at`, for each range.
        self.invoke(first_offset, byte_count, || unsafe {
            read_ranges(self.reader.context, ranges.as_ptr(), ranges.len())
        })
    }
}

/// A file that is read on demand. Several decoders may use it at once.
pub struct jphast_source {
    source: Box<dyn Source>,
}

/// Creates a source in `*source`, to be freed with `jphast_source_free`. It copies `*reader`, and reads nothing yet.
/// The file must not change while the source exists. After an error, `*source` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_source_new(
    reader: *const jphast_reader,
    source: *mut *mut jphast_source,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires each pointer to be null or valid.
        let source_out = unsafe { OutParameter::new(source, "source") }?;
        source_out.set(core::ptr::null_mut());
        // SAFETY: the pointer is null or valid.
        let reader = *unsafe { to_ref(reader, "reader") }?;
        // A `Remote` calls only `read_ranges`.
        if reader.read.is_none() && !(reader.is_remote && reader.read_ranges.is_some()) {
            return Err(PointerError { parameter: "reader->read" }.into());
        }
        let callbacks = Callbacks { reader, lock: Mutex::default() };
        let source: Box<dyn Source> =
            if reader.is_remote { Box::new(Remote::new(callbacks)) } else { Box::new(callbacks) };
        source_out.set(Box::into_raw(Box::new(jphast_source { source })));
        Ok(())
    })
}

/// Frees `source`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_source_free(source: *mut jphast_source) {
    if !source.is_null() {
        // SAFETY: `source` is a box from `jphast_source_new`.
        drop(unsafe { Box::from_raw(source) });
    }
}

/// The file of one call.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Memory(&'a [u8]),
    Callbacks(&'a jphast_source),
}

impl Input<'_> {
    fn as_source(&self) -> &dyn Source {
        match self {
            Self::Memory(bytes) => bytes,
            Self::Callbacks(handle) => &*handle.source,
        }
    }
}

impl Source for Input<'_> {
    fn size(&self) -> u64 {
        self.as_source().size()
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.as_source().read_at(offset, bytes)
    }

    fn in_memory(&self) -> Option<&[u8]> {
        self.as_source().in_memory()
    }

    fn as_remote(&self) -> Option<&Remote<dyn Source + '_>> {
        self.as_source().as_remote()
    }
}
