//! Decodes files into arrays that the package's Python code has allocated or validated, without the GIL.

use crate::codec_cache::{CodecCache, resolve_thread_count, set_last_route};
use crate::errors::{add_item_index, parse_backend, to_exception};
use crate::request::DecodeRequest;
use crate::signals::SignalPoller;
use crate::view::ArrayView;
use jphast::cuda::DeviceSamplesMut;
use jphast::{Backend, Completeness, Decoder, Destination, GpuOptions, Image, with_sample_type};
use pyo3::prelude::*;

thread_local! {
    static DECODER_CACHE: CodecCache<DecoderKey, Decoder> = const { CodecCache::new() };
}

/// The settings whose change requires a new decoder.
#[derive(PartialEq)]
struct DecoderKey {
    thread_count: usize,
    backend: Backend,
    device: u32,
}

impl DecoderKey {
    fn create_decoder(&self) -> Decoder {
        let gpu_options = GpuOptions { device: self.device, ..GpuOptions::default() };
        Decoder::new().threads(self.thread_count).backend(self.backend).gpu(gpu_options)
    }
}

/// A file and its output, which is the image that starts `byte_offset` bytes after that of `view`.
struct DecodeItem<'a> {
    request: &'a DecodeRequest,
    view: &'a ArrayView,
    byte_offset: u64,
}

/// Evaluates `$body` with `$image` bound to the output of the [`DecodeItem`] `$item`.
///
/// The caller must have checked that the output overlaps no input. Nothing else may access it while `$image` exists.
macro_rules! with_output_image {
    ($item:expr, $image:ident => $body:expr) => {{
        let DecodeItem { request, view, byte_offset } = *$item;
        let format = request.format.clone();
        with_sample_type!(view.sample_type, T => if view.device.is_some() {
            // SAFETY: the array's interface reports these aligned samples, and the stream to wait for.
            let samples = unsafe {
                let samples = DeviceSamplesMut::<T>::from_raw(view.address + byte_offset, view.sample_span);
                samples.map_err(to_exception)?.on_stream(view.stream)
            };
            let $image = Image::strided(format, samples, view.planes()).map_err(to_exception)?;
            $body
        } else {
            // SAFETY: the array's interface reports these aligned samples.
            let samples = unsafe { &mut *view.host_samples::<T>().byte_add(byte_offset as usize) };
            let $image = Image::strided(format, samples, view.planes()).map_err(to_exception)?;
            $body
        })
    }};
}

impl<'a> DecodeItem<'a> {
    fn make_destination(&self) -> PyResult<Box<dyn Destination + 'a>> {
        self.request.check_sample_type(self.view)?;
        with_output_image!(self, image => Ok(Box::new(image)))
    }
}

/// Calls `decode` without the GIL, with this thread's decoder for the settings and the device of the first of `items`.
/// `decode` and this function return whether any image is partial.
fn run_decoder(
    py: Python,
    items: &[DecodeItem],
    decode: impl FnOnce(&mut Decoder) -> PyResult<bool> + Send,
) -> PyResult<bool> {
    let Some(first_item) = items.first() else { return Ok(false) };
    let settings = &first_item.request.settings;
    let key = DecoderKey {
        thread_count: resolve_thread_count(settings.threads),
        backend: parse_backend(&settings.backend)?,
        device: first_item.view.device.unwrap_or(0),
    };
    let max_sample_count = items.iter().map(|item| item.view.sample_span).fold(0, usize::max);
    let configure_and_decode = |decoder: &mut Decoder| {
        settings.configure_decoder(decoder);
        let is_partial = decode(decoder)?;
        set_last_route(decoder.route());
        Ok(is_partial)
    };
    py.detach(|| {
        DECODER_CACHE
            .with(|cache| cache.with_codec(key, max_sample_count, DecoderKey::create_decoder, configure_and_decode))
    })
}

/// Decodes one image into the writable array of `view`. Returns whether the image is partial.
#[pyfunction]
pub fn decode_into(py: Python, request: &DecodeRequest, view: ArrayView) -> PyResult<bool> {
    request.check_sample_type(&view)?;
    request.check_no_overlap(&view, view.byte_span())?;
    let item = DecodeItem { request, view: &view, byte_offset: 0 };
    run_decoder(py, std::slice::from_ref(&item), |decoder| {
        with_output_image!(&item, image => decoder.decode_into(&request.input, &mut { image }))
            .map_err(to_exception)?;
        Ok(decoder.completeness() == Completeness::Partial)
    })
}

/// Decodes each request into the new array of the corresponding view. Returns whether any image is partial.
///
/// `first_index` is the index of the first request in error messages.
#[pyfunction]
pub fn decode_list(
    py: Python,
    requests: Vec<Py<DecodeRequest>>,
    views: Vec<ArrayView>,
    first_index: usize,
) -> PyResult<bool> {
    let items: Vec<_> = std::iter::zip(&requests, &views)
        .map(|(request, view)| DecodeItem { request: request.get(), view, byte_offset: 0 })
        .collect();
    decode_batch(py, &items, first_index)
}

/// Decodes the requests into the images of a stack, starting at image `first_index`. Returns whether any is partial.
///
/// `first_image` is image 0 of the stack. The images are `image_stride` bytes apart and do not overlap.
#[pyfunction]
pub fn decode_stack(
    py: Python,
    requests: Vec<Py<DecodeRequest>>,
    first_image: ArrayView,
    image_stride: u64,
    first_index: usize,
) -> PyResult<bool> {
    let last_index = (first_index + requests.len()).saturating_sub(1);
    let stack_byte_span = last_index as u64 * image_stride + first_image.byte_span();
    let mut items = Vec::with_capacity(requests.len());
    for (index, request) in (first_index..).zip(&requests) {
        let request = request.get();
        let add_index = |exception| add_item_index(exception, "file", index);
        request.check_shape(&first_image).map_err(add_index)?;
        request.check_no_overlap(&first_image, stack_byte_span).map_err(add_index)?;
        items.push(DecodeItem { request, view: &first_image, byte_offset: index as u64 * image_stride });
    }
    decode_batch(py, &items, first_index)
}

/// Decodes `items`, which must have the same device, and the same settings apart from the region.
/// Returns whether any image is partial.
fn decode_batch(py: Python, items: &[DecodeItem], first_index: usize) -> PyResult<bool> {
    run_decoder(py, items, |decoder| {
        let mut inputs_and_outputs = Vec::with_capacity(items.len());
        for (index, item) in (first_index..).zip(items) {
            let destination = item.make_destination().map_err(|exception| add_item_index(exception, "file", index))?;
            inputs_and_outputs.push((&item.request.input, item.request.settings.region(), destination));
        }
        let mut signals = SignalPoller::new();
        let mut is_partial = false;
        for (index, result) in (first_index..).zip(decoder.decode_regions_into(inputs_and_outputs)) {
            let decoded = result.map_err(|error| add_item_index(to_exception(error), "file", index))?;
            is_partial |= decoded.completeness == Completeness::Partial;
            signals.poll()?;
        }
        Ok(is_partial)
    })
}
