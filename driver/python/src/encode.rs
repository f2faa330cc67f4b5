//! Encodes arrays that the package's Python code has validated, without the GIL.

use crate::codec_cache::{CodecCache, resolve_thread_count, set_last_route};
use crate::encode_options::EncodeOptions;
use crate::errors::{add_item_index, to_exception, to_jphast_exception};
use crate::signals::SignalPoller;
use crate::view::ArrayView;
use jphast::cuda::DeviceSamples;
use jphast::{Backend, EncodeInput, Encoder, Format, GpuOptions, Image, Metadata, Settings, with_sample_type};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

thread_local! {
    static ENCODER_CACHE: CodecCache<EncoderKey, CachedEncoder> = const { CodecCache::new() };
}

/// The settings whose change requires a new encoder.
#[derive(PartialEq)]
struct EncoderKey {
    settings: Settings,
    thread_count: usize,
    backend: Backend,
    device: u32,
}

impl EncoderKey {
    fn create_encoder(&self) -> CachedEncoder {
        let gpu_options = GpuOptions { device: self.device, ..GpuOptions::default() };
        let encoder = Encoder::new(self.settings.clone()).threads(self.thread_count).backend(self.backend);
        CachedEncoder { encoder: encoder.gpu(gpu_options), output: Vec::new() }
    }
}

struct CachedEncoder {
    encoder: Encoder,
    /// The reused output buffer for single images.
    output: Vec<u8>,
}

/// Encodes the image of `view`.
#[pyfunction]
pub fn encode(py: Python, view: ArrayView, options: &Bound<PyDict>) -> PyResult<Py<PyBytes>> {
    run_encoder(py, &[view], options, |CachedEncoder { encoder, output }, images| {
        encoder.encode_into(&images[0], output).map_err(to_exception)?;
        Ok(copy_to_bytes(output))
    })
}

/// Encodes the images of `views` in parallel. `first_index` is the index of the first image in error messages.
#[pyfunction]
pub fn encode_batch(
    py: Python,
    views: Vec<ArrayView>,
    options: &Bound<PyDict>,
    first_index: usize,
) -> PyResult<Vec<Py<PyBytes>>> {
    run_encoder(py, &views, options, |CachedEncoder { encoder, .. }, images| {
        let mut signals = SignalPoller::new();
        let mut files = Vec::with_capacity(images.len());
        for (index, result) in (first_index..).zip(encoder.encode_all(images)) {
            let encoded = result.map_err(|error| add_item_index(to_jphast_exception(&error), "image", index))?;
            files.push(copy_to_bytes(&encoded.file));
            signals.poll()?;
        }
        Ok(files)
    })
}

/// Calls `encode` without the GIL, with this thread's encoder for `options` and with the images of `views`.
fn run_encoder<R: Send>(
    py: Python,
    views: &[ArrayView],
    options: &Bound<PyDict>,
    encode: impl FnOnce(&mut CachedEncoder, &[Box<dyn EncodeInput>]) -> PyResult<R> + Send,
) -> PyResult<R> {
    let options = EncodeOptions::from_dict(options)?;
    let key = EncoderKey {
        settings: options.build_settings()?,
        thread_count: resolve_thread_count(options.threads),
        backend: options.select_backend()?,
        device: views.iter().find_map(|view| view.device).unwrap_or(0),
    };
    let max_sample_count = views.iter().map(|view| view.sample_span).fold(0, usize::max);
    py.detach(|| {
        let metadata = options.build_metadata(key.settings.container)?;
        let mut images = Vec::with_capacity(views.len());
        for view in views {
            let format = options.build_format(view)?;
            // SAFETY: the Python caller keeps the arrays alive during this call, and `images` is dropped within it.
            images.push(unsafe { wrap_view(view, format, metadata.clone()) }?);
        }
        let encode_images = |cached: &mut CachedEncoder| {
            let encoded = encode(cached, &images)?;
            set_last_route(cached.encoder.route());
            Ok(encoded)
        };
        ENCODER_CACHE.with(|cache| cache.with_codec(key, max_sample_count, EncoderKey::create_encoder, encode_images))
    })
}

/// Returns an image that refers to the samples of `view`.
///
/// # Safety
/// The array of `view` must outlive the result.
unsafe fn wrap_view(view: &ArrayView, format: Format, metadata: Metadata) -> PyResult<Box<dyn EncodeInput>> {
    with_sample_type!(view.sample_type, T => if view.device.is_some() {
        // SAFETY: the array's interface reports these aligned samples, and the stream that writes them.
        let samples = unsafe {
            DeviceSamples::<T>::from_raw(view.address, view.sample_span).map_err(to_exception)?.on_stream(view.stream)
        };
        Ok(Box::new(Image::strided(format, samples, view.planes()).map_err(to_exception)?.with_metadata(metadata)))
    } else {
        // SAFETY: the array's interface reports these aligned samples.
        let samples = unsafe { &*view.host_samples::<T>() };
        Ok(Box::new(Image::strided(format, samples, view.planes()).map_err(to_exception)?.with_metadata(metadata)))
    })
}

/// Acquires the GIL to copy `encoded` to a `bytes` object.
fn copy_to_bytes(encoded: &[u8]) -> Py<PyBytes> {
    Python::attach(|py| PyBytes::new(py, encoded).unbind())
}
