//! Opens files and reads their headers, so that the package's Python code can allocate or validate the outputs.

use crate::codec_cache::resolve_thread_count;
use crate::errors::{InvalidArgumentError, add_item_index, to_exception};
use crate::signals::SignalPoller;
use crate::source::{FileAccess, Input, SourceArgument};
use crate::view::ArrayView;
use jphast::{Conversion, Decoder, Error, Format, Region, SampleType};
use pyo3::prelude::*;
use std::num::NonZero;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Starting a thread takes about as long as reading this many headers from memory.
const MIN_FILES_PER_THREAD: usize = 32;

/// Counts a call of [`open_in_parallel`] for as long as it exists. Concurrent calls divide the threads among them.
struct ActiveCall;

static ACTIVE_CALL_COUNT: AtomicUsize = AtomicUsize::new(0);

impl ActiveCall {
    /// Also returns the number of active calls, including this one.
    fn start() -> (Self, usize) {
        (Self, ACTIVE_CALL_COUNT.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

impl Drop for ActiveCall {
    fn drop(&mut self) {
        ACTIVE_CALL_COUNT.fetch_sub(1, Ordering::Relaxed);
    }
}

/// `_types.Region`.
type RegionTuple = [u32; 4];

/// `_decoding.DecoderSettings`.
#[derive(Clone, FromPyObject)]
pub struct DecoderSettings {
    reduce: u8,
    region: Option<RegionTuple>,
    partial: bool,
    max_memory: Option<u64>,
    pub threads: Option<NonZero<usize>>,
    pub backend: String,
    #[pyo3(from_py_with = extract_conversion)]
    conversion: Conversion,
}

fn extract_conversion(name: &Bound<PyAny>) -> PyResult<Conversion> {
    match name.extract()? {
        "none" => Ok(Conversion::NONE),
        "rgb" => Ok(Conversion { lab_to_rgb: true, ..Conversion::RGB }),
        "all" => Ok(Conversion::ALL),
        other => Err(InvalidArgumentError::new_err(format!("invalid `conversion` {other:?}"))),
    }
}

impl DecoderSettings {
    fn memory_limit(&self) -> u64 {
        self.max_memory.unwrap_or(Decoder::DEFAULT_MAX_MEMORY)
    }

    pub fn region(&self) -> Option<Region> {
        self.region.map(|[x, y, width, height]| Region { x, y, width, height })
    }

    /// Applies all settings except `threads` and `backend`, which are fixed when a decoder is created.
    pub fn configure_decoder(&self, decoder: &mut Decoder) {
        decoder.set_reduce(self.reduce);
        decoder.set_region(self.region());
        decoder.set_partial(self.partial);
        decoder.set_max_memory(self.memory_limit());
        decoder.set_conversion(self.conversion);
    }
}

/// An opened file, the settings to decode it with, and the format of the result.
#[pyclass(frozen)]
pub struct DecodeRequest {
    pub input: Input,
    pub settings: DecoderSettings,
    pub format: Format,
}

#[pymethods]
impl DecodeRequest {
    #[new]
    fn new(py: Python, source: SourceArgument, settings: DecoderSettings) -> PyResult<Self> {
        // Acquiring the GIL again can take much longer than parsing headers in memory.
        let is_in_memory = matches!(source, SourceArgument::Buffer(_));
        let open = || Self::open(source, FileAccess::KeepOpen, settings, &mut Decoder::new());
        if is_in_memory { open() } else { py.detach(open) }.map_err(to_exception)
    }

    /// The name of the smallest type that holds the samples.
    #[getter]
    fn sample_type(&self) -> String {
        self.smallest_sample_type().to_string()
    }

    /// The height and the width of each component.
    #[getter]
    fn component_shapes(&self) -> Vec<(u32, u32)> {
        self.component_sizes().map(|[width, height]| (height, width)).collect()
    }

    /// The bit depth of each component.
    #[getter]
    fn depths(&self) -> Vec<u32> {
        self.format.components.iter().map(|component| component.depth.into()).collect()
    }

    /// The horizontal and vertical factor of each component.
    #[getter]
    fn subsampling(&self) -> Vec<(u8, u8)> {
        self.format.components.iter().map(|component| component.subsampling.into()).collect()
    }
}

impl DecodeRequest {
    /// Reads the headers with `decoder`, which gets the `settings`, and checks the image against `max_memory`.
    fn open(
        source: SourceArgument,
        access: FileAccess,
        settings: DecoderSettings,
        decoder: &mut Decoder,
    ) -> Result<Self, Error> {
        settings.configure_decoder(decoder);
        let input = source.open(access)?;
        let format = decoder.format(&input)?;
        let request = Self { input, settings, format };
        let image_bytes = request.count_image_bytes();
        let limit = request.settings.memory_limit();
        if image_bytes > limit {
            return Err(Error::MemoryLimit { needed: image_bytes, limit });
        }
        Ok(request)
    }

    fn smallest_sample_type(&self) -> SampleType {
        SampleType::from_components(&self.format.components)
    }

    fn component_sizes(&self) -> impl Iterator<Item = [u32; 2]> {
        self.format.components.iter().map(|&component| self.format.size_of(component))
    }

    fn count_image_bytes(&self) -> u64 {
        let areas = self.component_sizes().map(|[width, height]| u64::from(width) * u64::from(height));
        let sample_count = areas.fold(0, u64::saturating_add);
        sample_count.saturating_mul(self.smallest_sample_type().bytes() as u64)
    }

    /// Checks that the sample type of `output` can hold the samples. Floats require exactly their type.
    pub fn check_sample_type(&self, output: &ArrayView) -> PyResult<()> {
        let actual = output.sample_type;
        let expected = self.smallest_sample_type();
        if expected.component().float && actual != expected {
            return Err(InvalidArgumentError::new_err(format!(
                "`out` has samples of type {actual}, expected {expected}"
            )));
        }
        actual.check(&self.format.components).map_err(to_exception)
    }

    /// Checks that `output`, an image of a stack, has the number of components and the size of each.
    pub fn check_shape(&self, output: &ArrayView) -> PyResult<()> {
        let ArrayView { width, height, component_count, .. } = *output;
        let expected_count = self.format.components.len();
        if component_count == expected_count && self.component_sizes().all(|size| size == [width, height]) {
            return Ok(());
        }
        Err(InvalidArgumentError::new_err(format!(
            "each image of `out` is {width}x{height} with {component_count} components, \
             expected {}x{} with {expected_count}",
            self.format.width, self.format.height
        )))
    }

    /// Checks that the input does not overlap the `byte_span` bytes at the address of `output`.
    pub fn check_no_overlap(&self, output: &ArrayView, byte_span: u64) -> PyResult<()> {
        let Input::Buffer(buffer) = &self.input else { return Ok(()) };
        let input_start = buffer.as_bytes().as_ptr().addr() as u64;
        let input_end = input_start + buffer.as_bytes().len() as u64;
        let output_end = output.address + byte_span;
        if output.device.is_none() && input_start < output_end && output.address < input_end {
            return Err(InvalidArgumentError::new_err("`out` overlaps `source` in memory; decode a copy of `source`"));
        }
        Ok(())
    }
}

/// Reads the headers of `sources` in parallel. `first_index` is the index of the first source in error messages.
///
/// `regions` has the region of each source, which replaces that of `settings`.
#[pyfunction]
pub fn open_all(
    py: Python,
    sources: Vec<SourceArgument>,
    regions: Option<Vec<RegionTuple>>,
    settings: DecoderSettings,
    first_index: usize,
) -> PyResult<Vec<DecodeRequest>> {
    let results = py.detach(|| open_in_parallel(sources, regions.as_deref(), &settings))?;
    (first_index..)
        .zip(results)
        .map(|(index, result)| result.map_err(|error| add_item_index(to_exception(error), "file", index)))
        .collect()
}

/// Returns the result for each of `sources`, or the exception that a signal handler raises.
fn open_in_parallel(
    sources: Vec<SourceArgument>,
    regions: Option<&[RegionTuple]>,
    settings: &DecoderSettings,
) -> PyResult<Vec<Result<DecodeRequest, Error>>> {
    let is_full_decode = settings.reduce == 0 && settings.region.is_none() && regions.is_none();
    let access = if is_full_decode { FileAccess::BufferOrReopen } else { FileAccess::Reopen };
    let (_call, call_count) = ActiveCall::start();
    let max_thread_count = resolve_thread_count(settings.threads) / call_count;
    // Reading a file object may take a network round trip.
    let has_file_object = sources.iter().any(|source| matches!(source, SourceArgument::FileObject(_)));
    let min_files_per_thread = if has_file_object { 1 } else { MIN_FILES_PER_THREAD };
    let thread_count = max_thread_count.min(sources.len().div_ceil(min_files_per_thread));

    let mut results: Vec<_> = sources.iter().map(|_| None).collect();
    let jobs = Mutex::new(sources.into_iter().zip(&mut results).enumerate());
    let take_job = || jobs.lock().expect("no thread panics while it holds the lock").next();
    // Only the calling thread can run Python's signal handlers, so only it has a `SignalPoller`.
    let run_jobs = |mut signals: Option<SignalPoller>| {
        let mut decoder = Decoder::new();
        while let Some((index, (source, result))) = take_job() {
            let region = regions.map_or(settings.region, |regions| Some(regions[index]));
            let settings = DecoderSettings { region, ..settings.clone() };
            *result = Some(DecodeRequest::open(source, access, settings, &mut decoder));
            if let Some(Err(exception)) = signals.as_mut().map(SignalPoller::poll) {
                // Discarding the remaining jobs stops the other threads.
                while take_job().is_some() {}
                return Err(exception);
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        for _ in 1..thread_count {
            // If a thread cannot start, the others take its jobs.
            _ = std::thread::Builder::new().spawn_scoped(scope, || run_jobs(None));
        }
        run_jobs(Some(SignalPoller::new()))
    })?;
    drop(jobs);
    Ok(results.into_iter().flatten().collect())
}
