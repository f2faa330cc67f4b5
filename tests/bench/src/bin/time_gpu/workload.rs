//! Batches of RGB frames, timed on the CPU or the GPU. Every result is checked against the CPU's.

use crate::device::{BenchResult, measure_min_seconds};
use jphast::cuda::cust::memory::{DeviceBuffer, DeviceCopy, LockedBuffer};
use jphast::cuda::{DeviceSamples, DeviceSamplesMut};
use jphast::{Backend, Container, Decoder, Destination, EncodeInput, Encoder, GpuOptions, Image, Sample, Settings};
use jphast_tests::data::{data_directory, load_image};
use jphast_tests::images::{TestImage, crop_centre, draw_image, interleave_samples, make_format, settings_with_step};
use std::fmt::Debug;
use std::ops::DerefMut;

/// Where the samples are. The codestreams are on the host, and are pinned if the samples are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Device,
    Pinned,
    Pageable,
}

/// How to run a workload.
#[derive(Clone, Copy)]
pub struct Run {
    pub location: Location,
    pub backend: Backend,
    /// 0 selects all cores.
    pub thread_count: usize,
    /// [`GpuOptions::wave_bytes`].
    pub batch_bytes: u32,
    pub frame_count: usize,
    pub repeat_count: u32,
}

impl Run {
    fn gpu_options(&self) -> GpuOptions {
        GpuOptions { wave_bytes: self.batch_bytes, ..GpuOptions::default() }
    }
}

/// Copies of one frame. Each is a separate allocation, so that the batch does not fit in any cache.
pub struct Workload {
    pub name: String,
    pub frame_count: usize,
    pub is_tile: bool,
    pub codestream: Vec<u8>,
    pub settings: Settings,
    image: TestImage,
}

/// Returns the photograph, cropped to `side`.
pub fn load_photograph(side: u32) -> TestImage {
    crop_centre(&load_image(&data_directory().join("images/photo-4k-rgb8.png")), side)
}

/// Returns 4K frames of 8 and of 12 bits and tiles of 512x512, each lossless and lossy.
pub fn list_workloads(is_quick: bool) -> Vec<Workload> {
    let frame = load_photograph(if is_quick { 24 } else { u32::MAX });
    let tile = crop_centre(&frame, if is_quick { 16 } else { 512 });
    // The four low bits are noise, as in a sensor's output.
    let mut rng = fastrand::Rng::with_seed(1);
    let mut samples = frame.samples().iter();
    let format = make_format(frame.format().width, frame.format().height, 3, 12);
    let frame_12_bit =
        draw_image(format, |_, _, _| samples.next().map_or(0, |&high| i64::from(high) << 4 | rng.i64(0..16)));
    let kinds = [("4K 8-bit", frame, false), ("4K 12-bit", frame_12_bit, false), ("512x512 8-bit", tile, true)];
    let workloads = kinds.into_iter().flat_map(|(kind, image, is_tile)| {
        let frame_count = match (is_quick, is_tile) {
            (true, _) => 2,
            (false, false) => 64,
            (false, true) => 2048,
        };
        [("lossless", 0.0), ("step 0.004", 0.004)].map(|(loss, step)| Workload {
            frame_count,
            is_tile,
            ..Workload::new(format!("{kind} {loss}"), image.clone(), settings_with_step(step))
        })
    });
    workloads.collect()
}

trait TimedSample: Sample + DeviceCopy + Default + PartialEq + TryFrom<i32, Error: Debug> {}
impl TimedSample for u8 {}
impl TimedSample for u16 {}

impl Workload {
    /// Returns a workload of one frame, which encodes `image` as a raw codestream.
    pub fn new(name: String, image: TestImage, settings: Settings) -> Self {
        let settings = Settings { container: Container::Codestream, ..settings };
        let codestream = jphast::encode(&image, &settings).expect("the settings suit a photograph");
        Self { name, frame_count: 1, is_tile: false, codestream, settings, image }
    }

    pub fn depth(&self) -> u8 {
        self.image.format().components[0].depth
    }

    /// Returns the number of samples in a frame.
    pub fn sample_count(&self) -> usize {
        self.image.samples().len()
    }

    /// Returns the billions of samples a second, given the `seconds` for a frame.
    pub fn sample_rate(&self, seconds: f64) -> f64 {
        self.sample_count() as f64 / seconds / 1e9
    }

    /// Returns a frame's interleaved samples.
    pub fn pixels(&self) -> Vec<u8> {
        if self.depth() > 8 {
            bytemuck::pod_collect_to_vec(&interleave_samples::<u16>(&self.image))
        } else {
            interleave_samples(&self.image)
        }
    }

    /// Returns a run of all frames on the GPU, with default options.
    pub fn run_at(&self, location: Location, repeat_count: u32) -> Run {
        let frame_count = self.frame_count;
        Run { location, backend: Backend::Cuda, thread_count: 0, batch_bytes: 0, frame_count, repeat_count }
    }

    /// Returns the seconds for a frame, to encode and to decode.
    pub fn measure(&self, run: Run) -> BenchResult<[f64; 2]> {
        if self.depth() > 8 { self.measure_as::<u16>(run) } else { self.measure_as::<u8>(run) }
    }

    fn measure_as<T: TimedSample>(&self, run: Run) -> BenchResult<[f64; 2]> {
        let pixels = interleave_samples::<T>(&self.image);
        let expected = jphast::decode::<T>(&self.codestream)?.into_samples();
        let frames = 0..run.frame_count;
        match run.location {
            Location::Pageable => {
                let files = vec![self.codestream.clone(); run.frame_count];
                self.measure_on_host(run, vec![pixels; run.frame_count], &files, &expected)
            }
            Location::Pinned => {
                let buffers = frames.clone().map(|_| LockedBuffer::from_slice(&pixels)).collect::<Result<_, _>>()?;
                let files: Vec<_> =
                    frames.map(|_| LockedBuffer::from_slice(&self.codestream)).collect::<Result<_, _>>()?;
                self.measure_on_host(run, buffers, &files, &expected)
            }
            Location::Device => {
                let buffers = frames.map(|_| DeviceBuffer::from_slice(&pixels)).collect::<Result<_, _>>()?;
                self.measure_on_device(run, buffers, &expected)
            }
        }
    }

    fn measure_on_host<T: TimedSample>(
        &self,
        run: Run,
        buffers: Vec<impl DerefMut<Target = [T]>>,
        files: &[impl std::ops::Deref<Target = [u8]>],
        expected: &[T],
    ) -> BenchResult<[f64; 2]> {
        let images = buffers.into_iter().map(|buffer| Image::interleaved(self.image.format().clone(), buffer));
        let mut images: Vec<_> = images.collect::<Result<_, _>>()?;
        let encode_seconds = self.time_encoding(&images, run)?;
        images.iter_mut().for_each(|image| image.samples_mut().fill(T::default()));
        let decode_seconds = time_decoding(files, &mut images, run)?;
        assert!(images.iter().all(|image| image.samples() == expected), "{}: the samples differ", self.name);
        Ok([encode_seconds, decode_seconds])
    }

    fn measure_on_device<T: TimedSample>(
        &self,
        run: Run,
        mut buffers: Vec<DeviceBuffer<T>>,
        expected: &[T],
    ) -> BenchResult<[f64; 2]> {
        let format = || self.image.format().clone();
        let inputs = buffers.iter().map(|buffer| Ok(Image::interleaved(format(), DeviceSamples::new(buffer)?)?));
        let encode_seconds = self.time_encoding(&inputs.collect::<BenchResult<Vec<_>>>()?, run)?;
        // Only a sample of the frames is checked, as each check crosses the bus.
        let check_step = buffers.len().div_ceil(5);
        for buffer in buffers.iter_mut().step_by(check_step) {
            *buffer = DeviceBuffer::from_slice(&vec![T::default(); expected.len()])?;
        }
        let outputs =
            buffers.iter_mut().map(|buffer| Ok(Image::interleaved(format(), DeviceSamplesMut::new(buffer)?)?));
        let files = vec![self.codestream.clone(); run.frame_count];
        let decode_seconds = time_decoding(&files, &mut outputs.collect::<BenchResult<Vec<_>>>()?, run)?;
        for buffer in buffers.iter().step_by(check_step) {
            assert!(buffer.as_host_vec()? == expected, "{}: the samples differ", self.name);
        }
        Ok([encode_seconds, decode_seconds])
    }

    fn time_encoding(&self, frames: &[impl EncodeInput], run: Run) -> BenchResult<f64> {
        let mut encoder =
            Encoder::new(self.settings.clone()).backend(run.backend).gpu(run.gpu_options()).threads(run.thread_count);
        for encoded in encoder.encode_all(frames) {
            assert!(encoded?.file == self.codestream, "{}: the bytes differ", self.name);
        }
        let seconds = measure_min_seconds(run.repeat_count, || {
            Ok(encoder.encode_all(frames).try_for_each(|result| result.map(drop))?)
        })?;
        Ok(seconds / frames.len() as f64)
    }
}

fn time_decoding(
    files: &[impl std::ops::Deref<Target = [u8]>],
    images: &mut [impl Destination],
    run: Run,
) -> BenchResult<f64> {
    let mut decoder = Decoder::new().backend(run.backend).gpu(run.gpu_options()).threads(run.thread_count);
    // The first pass allocates.
    let seconds = measure_min_seconds(1 + run.repeat_count, || {
        let pairs = files.iter().map(|file| &file[..]).zip(images.iter_mut());
        Ok(decoder.decode_all_into(pairs).try_for_each(|result| result.map(drop))?)
    })?;
    Ok(seconds / images.len() as f64)
}
