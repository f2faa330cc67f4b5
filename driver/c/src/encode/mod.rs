//! Encoding of complete images.

mod items;

use crate::backend::parse_backend;
use crate::image::jphast_image;
use crate::jphast_status::{self, *};
use crate::last_error::{CallError, catch_errors};
use crate::pointers::{OutParameter, to_mut, to_ref};
use core::ffi::{CStr, c_char};
use items::jphast_encode_item;
use jphast::bytes::Bytes;
use jphast::{Backend, Container, Encoder, Error, GpuOptions, Quantisation, Settings};
use std::ffi::CString;

/// The encoder's settings. Start from `jphast_default_settings`, which is lossless.
/// At most one of `quality`, `step` and `bytes` may be non-zero.
#[repr(C)]
pub struct jphast_settings {
    /// Null, "camera", "dicom", "iiif" or "imf". A preset overrides `levels`, `block` and `tile`.
    pub preset: *const c_char,
    /// The visual quality, from 1 to 100.
    pub quality: u8,
    /// The quantisation step as a fraction of the sample range, such as 0.004.
    pub step: f32,
    /// The maximum size of the file.
    pub bytes: u64,
    /// The number of wavelet decomposition levels.
    pub levels: u8,
    /// The width and height of a code-block.
    pub block: [u32; 2],
    /// The width and height of a tile, or {0, 0} for a single tile.
    pub tile: [u32; 2],
    /// Whether to apply the RCT or ICT to the first three components.
    pub colour_transform: bool,
    /// Whether to write a raw codestream instead of a JPH file. The preset "dicom" always writes one.
    pub codestream: bool,
    /// The number of threads, or 0 for one per core. All encoders and decoders share one thread pool.
    pub threads: u32,
}

impl jphast_settings {
    /// # Safety
    /// `preset` must be null or a C string.
    unsafe fn to_settings(&self) -> Result<Settings, CallError> {
        let base = if self.preset.is_null() {
            let tile = (self.tile != [0, 0]).then_some(self.tile);
            Settings { levels: self.levels, block: self.block, tile, ..Settings::default() }
        } else {
            // SAFETY: the caller guarantees that `preset` is a C string.
            find_preset(&unsafe { CStr::from_ptr(self.preset) }.to_string_lossy())?
        };
        let settings = Settings {
            quantisation: self.select_quantisation()?,
            colour_transform: self.colour_transform,
            container: if self.codestream { Container::Codestream } else { base.container },
            ..base
        };
        settings.check().map_err(Error::from)?;
        Ok(settings)
    }

    fn select_quantisation(&self) -> Result<Quantisation, CallError> {
        match (self.quality, self.step, self.bytes) {
            (0, 0.0, 0) => Ok(Quantisation::Lossless),
            (quality, 0.0, 0) => Ok(Quantisation::Quality(quality)),
            (0, step, 0) => Ok(Quantisation::Step(step)),
            (0, 0.0, bytes) => Ok(Quantisation::Bytes(bytes)),
            (quality, step, bytes) => Err(CallError::new(
                JPHAST_ERROR_SETTINGS,
                format!("at most one of `quality`, `step` and `bytes` may be non-zero, got {quality}, {step}, {bytes}"),
            )),
        }
    }
}

fn find_preset(name: &str) -> Result<Settings, CallError> {
    Settings::preset(name).ok_or_else(|| {
        CallError::new(JPHAST_ERROR_SETTINGS, format!("`preset` must be one of {:?}, got {name:?}", Settings::PRESETS))
    })
}

/// Encodes any number of images, and reuses its memory.
pub struct jphast_encoder {
    encoder: Encoder,
    backend: Backend,
    /// The file of the last call with one image.
    output: Vec<u8>,
    /// The files of the last batch, for the items without an output buffer.
    batch_files: Vec<Bytes>,
    /// Holds the planes that cannot be coded in place.
    staging: Vec<u32>,
    /// The error messages of the last call's items.
    messages: Vec<CString>,
}

/// Returns the settings for lossless encoding to a JPH file, on all cores.
#[unsafe(no_mangle)]
pub extern "C" fn jphast_default_settings() -> jphast_settings {
    let defaults = Settings::default();
    jphast_settings {
        preset: core::ptr::null(),
        quality: 0,
        step: 0.0,
        bytes: 0,
        levels: defaults.levels,
        block: defaults.block,
        tile: [0, 0],
        colour_transform: defaults.colour_transform,
        codestream: false,
        threads: 0,
    }
}

/// Creates an encoder in `*encoder`, to be freed with `jphast_encoder_free`. After an error, `*encoder` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_encoder_new(
    settings: *const jphast_settings,
    encoder: *mut *mut jphast_encoder,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires each pointer to be null or valid.
        let encoder_out = unsafe { OutParameter::new(encoder, "encoder") }?;
        encoder_out.set(core::ptr::null_mut());
        // SAFETY: the API requires each pointer to be null or valid.
        let settings = unsafe { to_ref(settings, "settings") }?;
        // SAFETY: the API requires `preset` to be null or a C string.
        let encoder = Encoder::new(unsafe { settings.to_settings() }?).threads(settings.threads as usize);
        let handle = jphast_encoder {
            encoder,
            backend: Backend::Auto,
            output: Vec::new(),
            batch_files: Vec::new(),
            staging: Vec::new(),
            messages: Vec::new(),
        };
        encoder_out.set(Box::into_raw(Box::new(handle)));
        Ok(())
    })
}

/// Selects one of `JPHAST_BACKEND_AUTO` to `JPHAST_BACKEND_CUDA`, and the index of the CUDA device. Every backend gives
/// the same result. This does not start the GPU: if that is unavailable, later calls give `JPHAST_ERROR_BACKEND`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_encoder_set_backend(
    encoder: *mut jphast_encoder,
    backend: u8,
    device: u32,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires the pointer to be null or valid, and to be used by one thread at a time.
        let handle = unsafe { to_mut(encoder, "encoder") }?;
        handle.backend = parse_backend(backend)?;
        handle.encoder.set_backend(handle.backend);
        handle.encoder.set_gpu(GpuOptions { device, ..GpuOptions::default() });
        Ok(())
    })
}

/// Encodes `image`, and sets `*file` and `*size` to the result. The encoder owns those bytes, which are valid until its
/// next use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_encode(
    encoder: *mut jphast_encoder,
    image: *const jphast_image,
    file: *mut *const u8,
    size: *mut usize,
) -> jphast_status {
    catch_errors(|| {
        // SAFETY: the API requires each pointer to be null or valid, and an encoder to be used by one thread at a time.
        let encoder = unsafe { to_mut(encoder, "encoder") }?;
        // SAFETY: the pointer is null or valid. The image is copied, because `size` may point into it.
        let image = *unsafe { to_ref(image, "image") }?;
        // SAFETY: the pointer is null or valid for writes.
        let file_out = unsafe { OutParameter::new(file, "file") }?;
        // SAFETY: the pointer is null or valid for writes.
        let size_out = unsafe { OutParameter::new(size, "size") }?;
        file_out.set(core::ptr::null());
        size_out.set(0);
        let mut items = [jphast_encode_item::from_image(image)];
        // SAFETY: the API requires `image.data` to have `image.size` readable bytes.
        unsafe { encoder.encode_items(&mut items) }?;
        file_out.set(items[0].file);
        size_out.set(items[0].size);
        Ok(())
    })
}

/// Frees `encoder`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jphast_encoder_free(encoder: *mut jphast_encoder) {
    if !encoder.is_null() {
        // SAFETY: `encoder` is a box from `jphast_encoder_new`.
        drop(unsafe { Box::from_raw(encoder) });
    }
}
