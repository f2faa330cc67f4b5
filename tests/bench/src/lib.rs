//! Times jphast and OpenJPH under the same conditions: one thread, memory to memory, with reused encoders and decoders.
//! Input and output samples are interleaved, or planar if they are subsampled.

pub mod svg;

use jphast::{Container, Decoder, Encoder, Image, Sample, Settings};
use jphast_tests::images::{TestImage, interleave_samples, settings_with_step};
use jphast_tests::reference_codecs::CppProgram;
use std::path::Path;
use std::time::Instant;

/// The result of timing one codec. The C++ timers print it as JSON.
#[derive(Debug, Default, serde::Deserialize)]
pub struct Timings {
    /// The total size of the codestreams.
    pub bytes: usize,
    /// The duration of each encoding run, in milliseconds.
    pub encode_ms: Vec<f64>,
    /// The duration of each decoding run, in milliseconds.
    pub decode_ms: Vec<f64>,
}

/// A workload to time.
#[derive(Clone, Copy, Debug)]
pub struct Trial<'a> {
    /// Each run processes all of these frames, which must have the same format.
    pub frames: &'a [TestImage],
    /// The quantisation step, or 0 for lossless coding.
    pub step: f32,
    /// The code-block width and height.
    pub block_size: [u32; 2],
    /// The number of timed encoding runs.
    pub encode_count: u64,
    /// The number of timed decoding runs.
    pub decode_count: u64,
}

trait TimedSample: Sample + TryFrom<i32, Error: std::fmt::Debug> + PartialEq {}
impl TimedSample for u8 {}
impl TimedSample for u16 {}

impl<'a> Trial<'a> {
    /// Returns a trial with 64x64 blocks, and enough runs for about 10 million samples in each direction.
    pub fn new(frames: &'a [TestImage], step: f32) -> Self {
        let samples_per_run = (frames.len() * frames[0].samples().len()) as u64;
        let run_count = (10_000_000 / samples_per_run).clamp(2, 1000);
        Self { frames, step, block_size: [64, 64], encode_count: run_count, decode_count: run_count }
    }

    fn fits_u8(&self) -> bool {
        self.frames[0].format().components[0].depth <= 8
    }

    fn is_422(&self) -> bool {
        self.frames[0].format().components.iter().any(|component| component.subsampling == [2, 1])
    }

    fn convert_frames<T: TimedSample>(&self) -> Vec<Image<Vec<T>>> {
        let convert_frame = |frame: &TestImage| {
            let format = frame.format().clone();
            if self.is_422() {
                Image::planar(format, frame.samples().iter().map(|&sample| sample.try_into().unwrap()).collect())
            } else {
                Image::interleaved(format, interleave_samples(frame))
            }
        };
        self.frames.iter().map(|frame| convert_frame(frame).unwrap()).collect()
    }

    fn to_raw_bytes<T: TimedSample>(self) -> Vec<u8> {
        self.convert_frames::<T>().iter().flat_map(|image| bytemuck::cast_slice(image.samples())).copied().collect()
    }

    /// Times jphast on `thread_count` threads, and checks that lossless coding restores the frames.
    pub fn time_jphast(&self, thread_count: usize) -> Timings {
        if self.fits_u8() { self.time_jphast_as::<u8>(thread_count) } else { self.time_jphast_as::<u16>(thread_count) }
    }

    fn time_jphast_as<T: TimedSample>(&self, thread_count: usize) -> Timings {
        let settings =
            Settings { container: Container::Codestream, block: self.block_size, ..settings_with_step(self.step) };
        let mut encoder = Encoder::new(settings).threads(thread_count);
        let mut decoder = Decoder::new().threads(thread_count);
        let images = self.convert_frames::<T>();
        let mut files = vec![Vec::new(); self.frames.len()];
        let mut decoded = self.convert_frames::<T>();
        decoded.iter_mut().for_each(|image| image.samples_mut().fill(T::zeroed()));
        let encode_ms = time_runs(self.encode_count, &mut || {
            images.iter().zip(&mut files).for_each(|(image, file)| encoder.encode_into(image, file).unwrap())
        });
        let decode_ms = time_runs(self.decode_count, &mut || {
            files.iter().zip(&mut decoded).for_each(|(file, image)| decoder.decode_into(file, image).unwrap())
        });
        if self.step == 0.0 {
            assert!(decoded == images, "the lossless round trip changed the samples");
        }
        Timings { bytes: files.iter().map(Vec::len).sum(), encode_ms, decode_ms }
    }
}

/// Returns the minimum of `values`, or NaN if there are none.
pub fn find_min(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NAN, f64::min)
}

/// Returns the minimum milliseconds in which one thread encodes `image` with each of `settings`. The two alternate for
/// three rounds.
pub fn time_encoding(image: &TestImage, settings: [Settings; 2]) -> [f64; 2] {
    fn time_as<T: TimedSample>(trial: Trial, settings: [Settings; 2]) -> [f64; 2] {
        let image = trial.convert_frames::<T>().remove(0);
        let mut file = Vec::new();
        let mut encoders = settings.map(|settings| Encoder::new(settings).threads(1));
        let mut durations = [Vec::new(), Vec::new()];
        for _ in 0..3 {
            for (encoder, durations) in encoders.iter_mut().zip(&mut durations) {
                let mut encode = || encoder.encode_into(&image, &mut file).unwrap();
                durations.extend(time_runs(trial.encode_count.min(10), &mut encode));
            }
        }
        durations.map(find_min)
    }
    let trial = Trial::new(std::slice::from_ref(image), 0.0);
    if trial.fits_u8() { time_as::<u8>(trial, settings) } else { time_as::<u16>(trial, settings) }
}

/// Times jphast on one thread as it decodes the file at `path`, without its `reduce` highest resolutions.
pub fn time_decoding(path: &Path, reduce: u8, run_count: u64) -> Timings {
    fn time_as<T: Sample>(file: &[u8], mut decoder: Decoder, run_count: u64) -> Vec<f64> {
        let mut image = decoder.decode::<T>(file).unwrap();
        time_runs(run_count, &mut || decoder.decode_into(file, &mut image).unwrap())
    }
    let file = std::fs::read(path).unwrap();
    let depth = jphast::info(&file).unwrap().format.components[0].depth;
    let time_file = if depth <= 8 { time_as::<u8> } else { time_as::<u16> };
    let decode_ms = time_file(&file, Decoder::new().reduce(reduce).threads(1), run_count);
    Timings { bytes: file.len(), encode_ms: Vec::new(), decode_ms }
}

/// Returns the milliseconds of `run_count` runs of `work`, after one untimed warm-up run.
fn time_runs(run_count: u64, work: &mut dyn FnMut()) -> Vec<f64> {
    work();
    let time_run = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64() * 1e3
    };
    (0..run_count).map(time_run).collect()
}

/// The compiled `openjph_timer.cpp`, which times OpenJPH's library.
pub struct OpenJphTimer {
    program: CppProgram,
}

impl OpenJphTimer {
    /// Compiles the timer against the OpenJPH under `JPHAST_PEERS`.
    pub fn build() -> Self {
        Self { program: CppProgram::build("bench/cpp/openjph_timer.cpp") }
    }

    fn run_program(&self, path: &Path, arguments: &str) -> Timings {
        serde_json::from_slice(&self.program.run(path, arguments)).unwrap()
    }

    /// Times OpenJPH on `trial`.
    pub fn time_trial(&self, trial: &Trial) -> Timings {
        let Trial { step, block_size: [block_width, block_height], encode_count, decode_count, .. } = trial;
        let jphast::Format { width, height, components, .. } = trial.frames[0].format();
        let path = self.program.path("pixels");
        let pixels = if trial.fits_u8() { trial.to_raw_bytes::<u8>() } else { trial.to_raw_bytes::<u16>() };
        std::fs::write(&path, pixels).unwrap();
        let format = format!("{width} {height} {} {}", components.len(), components[0].depth);
        let is_422 = u8::from(trial.is_422());
        let arguments = format!("{format} {step} {block_width} {block_height} {is_422} {encode_count} {decode_count}");
        self.run_program(&path, &arguments)
    }

    /// Times OpenJPH as it decodes the file at `path`, without its `reduce` highest resolutions.
    pub fn time_decoding(&self, path: &Path, reduce: u8, run_count: u64) -> Timings {
        self.run_program(path, &format!("{reduce} {run_count}"))
    }
}
