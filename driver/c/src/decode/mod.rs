//! Decoding and transcoding.

mod items;

use crate::backend::parse_backend;
use crate::image::jphast_image;
use crate::jphast_status;
use crate::last_error::{CallError, catch_errors};
use crate::pointers::{OutParameter, to_mut, to_raw_slice, to_ref};
use crate::source::Input;
use items::jphast_decode_item;
use jphast::{Backend, Completeness, Decoder, Error, GpuOptions, Metadata, Region};
use std::ffi::CString;

/// A file, and the options to decode it with. Every field from `reduce` on may be 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct jphast_request {
    /// The contents of a JPEG 2000 file.
    pub file: *const u8,
    /// The size of `file` in bytes.
    pub size: usize,
    /// The number of resolution levels to discard. Each halves the width and the height.
    pub reduce: u8,
    /// X, Y, width and height of the area to decode, in the reduced image. All zeros select the complete image.
    pub region: [u32; 4],
    /// Whether to decode the available data of a truncated file. See `jphast_decoder_is_partial`.
    pub partial: bool,
    /// The maximum bytes for the image, or for any one kind of working memory. The default is 4 GiB.
    pub max_memory: u64,
}

impl jphast_request {
    fn memory_limit(&self) -> u64 {
        if self.max_memory == 0 { Decoder::DEFAULT_MAX_MEMORY } else { self.max_memory }
    }

    fn configure_decoder(&self, decoder: &mut Decoder) {
        let [x, y, width, height] = self.region;
        let region = (self.region != [0; 4]).then_some(Region { x, y, width, height });
        decoder.set_reduce(self.reduce);
        decoder.set_region(region);
        decoder.set_partial(self.partial);
        decoder.set_max_memory(self.memory_limit());
    }

    fn has_same_options(&self, other: &Self) -> bool {
        let get_options = |request: &Self| (request.reduce, request.region, request.partial, request.max_memory);
        get_options(self) == get_options(other)
    }

    /// Returns the smallest image that holds the result for `input`.
    fn describe_image(&self, input: Input) -> Result<jphast_image, CallError> {
        let mut decoder = Decoder::new();
        self.configure_decoder(&mut decoder);
        let image = jphast_image::from_format(&decoder.format(input)?)?;
        let limit = self.memory_limit();
        if image.size as u64 > limit {
            return Err(Error::MemoryLimit { needed: image.size as u64, limit }.into());
        }
        Ok(image)
    }

    /// # Safety
    /// `file` must be null, or have `size` readable bytes during `'a`.
    unsafe fn input<'a>(&self) -> Result<&'a [u8], CallError> {
        // SAFETY: the caller guarantees that `file` has `size` bytes.
        Ok(unsafe { &*to_raw_slice(self.file.cast(), self.size, "request->file")? })
    }
}

/// Decodes any number of files, and reuses its memory.
pub struct jphast_decoder {
    decoder: Decoder,
    /// The result of the last `jphast_transcode`.
    transcoded: Vec<u8>,
    backend: Backend,
    /// The result of the last `jphast_read_metadata`.
    metadata: Metadata,
    /// Holds the planes that cannot be coded in place.
    staging: Vec<u32>,
    /// The error messages of the last call's items.
    messages: Vec<CString>,
}

/// Creates a decoder, to be freed with `jphast_decoder_free`. `threads` is as in `jphast_settings`.
#[unsafe(no_mangle)]
pub extern "C" fn jphast_decoder_new(threads: u32) -> *mut jphast_decoder {
    let decoder = Decoder::new().threads(threads as usize);
    let handle = jphast_decoder {
        decoder,
        transcoded: Vec::new(),
        backend: Backend::Auto,
        metadata: Metadata::default(),
        staging: Vec::new(),
        messages: Vec::new(),
    };
    Box::into_raw(Box::new(handle))
}

/// Selects one of `JPHAST_BACKEND_AUTO` to `JPHAST_BACKEND_CUDA`, and the index of the CUDA device. Every backend gives
/// the same result. This does not start the GPU: if that is unavailable, later calls give `JPHAST_ERROR_BACKEND`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_decoder_set_backend(
    decoder: *mut jphast_decoder,
    backend: u8,
    device: u32,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires the pointer to be null or valid, and to be used by one thread at a time.
        let handle = unsafe { to_mut(decoder, "decoder") }?;
        handle.backend = parse_backend(backend)?;
        handle.decoder.set_backend(handle.backend);
        handle.decoder.set_gpu(GpuOptions { device, ..GpuOptions::default() });
        Ok(())
    })
}

/// Reads the headers, and sets `*image` to the smallest image that holds the result of `request`. Before
/// `jphast_decode`, point `image->data` to a buffer of `image->size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_describe(request: *const jphast_request, image: *mut jphast_image) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires each pointer to be null or valid.
        let request = unsafe { to_ref(request, "request") }?;
        // SAFETY: the pointer is null or valid for writes.
        let image_out = unsafe { OutParameter::new(image, "image") }?;
        // SAFETY: the API requires `request.file` to have `request.size` bytes.
        let input = unsafe { request.input() }?;
        image_out.set(request.describe_image(Input::Memory(input))?);
        Ok(())
    })
}

/// Decodes into `image`, which must have the width, height, components and subsampling that `jphast_describe` reports.
/// It may have a wider sample type, a stride or a planar layout. Its depth and colour are not used.
/// Its `data` must not overlap the file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_decode(
    decoder: *mut jphast_decoder,
    request: *const jphast_request,
    image: *const jphast_image,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires each pointer to be null or valid, and a decoder to be used by one thread at a time.
        let decoder = unsafe { to_mut(decoder, "decoder") }?;
        // SAFETY: the pointer is null or valid.
        let request = unsafe { to_ref(request, "request") }?;
        // SAFETY: the pointer is null or valid.
        let image = unsafe { to_ref(image, "image") }?;
        // SAFETY: the API requires `request.file` and `image.data` to have their sizes.
        unsafe { decoder.decode_items(&mut [jphast_decode_item::new(*request, *image)]) }
    })
}

/// Converts JPEG 2000 Part 1 to HTJ2K that decodes to the same samples, and sets `*file` and `*size` to the result.
/// The decoder owns those bytes, which are valid until its next use. `reduce` and `region` of `request` are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_transcode(
    decoder: *mut jphast_decoder,
    request: *const jphast_request,
    file: *mut *const u8,
    size: *mut usize,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires each pointer to be null or valid, and a decoder to be used by one thread at a time.
        let jphast_decoder { decoder, transcoded, .. } = unsafe { to_mut(decoder, "decoder") }?;
        // SAFETY: the pointer is null or valid. The request is copied, because `file` and `size` may point into it.
        let request = jphast_request { reduce: 0, region: [0; 4], ..*unsafe { to_ref(request, "request") }? };
        // SAFETY: the pointer is null or valid for writes.
        let file_out = unsafe { OutParameter::new(file, "file") }?;
        // SAFETY: the pointer is null or valid for writes.
        let size_out = unsafe { OutParameter::new(size, "size") }?;
        // SAFETY: the API requires `request.file` to have `request.size` bytes.
        let input = unsafe { request.input() }?;

        request.configure_decoder(decoder);
        // Reports invalid headers and exceeded limits as `jphast_decode` does.
        decoder.format(Input::Memory(input))?;
        *transcoded = decoder.transcode(input, None)?;
        file_out.set(transcoded.as_ptr());
        size_out.set(transcoded.len());
        Ok(())
    })
}

/// Returns whether the last decoded image is incomplete because its file is truncated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_decoder_is_partial(decoder: *const jphast_decoder) -> bool {
    // SAFETY: the API requires the pointer to be null or valid.
    let handle = unsafe { decoder.as_ref() };
    handle.is_some_and(|handle| handle.decoder.completeness() == Completeness::Partial)
}

/// Frees `decoder`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_decoder_free(decoder: *mut jphast_decoder) {
    if !decoder.is_null() {
        // SAFETY: `decoder` is a box from `jphast_decoder_new`.
        drop(unsafe { Box::from_raw(decoder) });
    }
}
