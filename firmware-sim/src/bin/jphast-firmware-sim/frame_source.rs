//! The frames that the simulated sensor sends: PGM or PPM files, or a synthetic moving scene.

use crate::pnm::{self, FrameFormat};
use crate::sensor_format::{arrange_samples, pack_samples};
use anyhow::{Context, Result, ensure};
use jphast_core::camera::Setup;
use std::path::PathBuf;

enum FrameContent {
    /// The samples of each file. The files repeat if there are more frames than files.
    Files(Vec<Vec<u16>>),
    Synthetic {
        seed: u64,
    },
}

pub struct FrameSource {
    pub format: FrameFormat,
    content: FrameContent,
}

impl FrameSource {
    pub fn synthetic(format: FrameFormat, seed: u64) -> Self {
        Self { format, content: FrameContent::Synthetic { seed } }
    }

    /// Reads binary PGM or PPM files, which must all have the same format.
    pub fn read_files(paths: &[PathBuf]) -> Result<Self> {
        let mut first_format = None;
        let mut images = Vec::new();
        for path in paths {
            let (format, samples) = pnm::read_file(path).with_context(|| format!("{path:?}"))?;
            let expected = *first_format.get_or_insert(format);
            ensure!(format == expected, "{path:?} is {format}, expected {expected} like the first file");
            images.push(samples);
        }
        Ok(Self { format: first_format.context("there are no input files")?, content: FrameContent::Files(images) })
    }

    /// Fills `line` with the samples of one line, ordered and packed as `setup` specifies.
    pub fn read_line(&self, setup: &Setup, frame_index: u32, line_index: u32, line: &mut [u8]) {
        let samples = arrange_samples(setup, line_index, |row_index| self.read_row(frame_index, row_index));
        pack_samples(setup, &samples, line);
    }

    /// Returns the interleaved samples of one row of a frame.
    fn read_row(&self, frame_index: u32, row_index: u32) -> Vec<u16> {
        let sample_count = usize::from(self.format.width) * self.format.channel_count;
        match &self.content {
            FrameContent::Files(images) => {
                images[frame_index as usize % images.len()][row_index as usize * sample_count..][..sample_count].into()
            }
            FrameContent::Synthetic { seed } => generate_line(self.format, *seed, frame_index, row_index, sample_count),
        }
    }
}

/// Generates one line of a bright disc that moves over a shaded chequerboard, with shot noise. Intensities are computed
/// at 16 bits.
fn generate_line(format: FrameFormat, seed: u64, frame_index: u32, line_index: u32, sample_count: usize) -> Vec<u16> {
    const SQUARE_SIZE: i64 = 48;
    /// The gain of each sample of a 2x2 cell in eighths, which imitates a Bayer filter.
    const CELL_GAINS: [[i64; 2]; 2] = [[5, 8], [8, 4]];
    /// The gain of red, green and blue in eighths, on the two colours of the chequerboard.
    const RGB_GAINS: [[i64; 3]; 2] = [[5, 8, 4], [8, 6, 7]];
    let mut rng = fastrand::Rng::with_seed(seed ^ u64::from(frame_index) << 44 ^ u64::from(line_index) << 24);
    let width = i64::from(format.width);
    let height = i64::from(format.height);
    let y = i64::from(line_index);
    let time = i64::from(frame_index);
    let disc_x = (width / 3 + 7 * time) % width;
    let disc_y = height / 2;
    let disc_radius = 1 + height / 3;
    let generate_sample = |sample_index: usize| {
        let x = sample_index as i64 * width / sample_count as i64;
        let square_parity = ((x + 2 * time) / SQUARE_SIZE + y / SQUARE_SIZE) % 2;
        let background = 6000 + 20_000 * x / width + 9000 * square_parity;
        let squared_distance = (x - disc_x).pow(2) + (y - disc_y).pow(2);
        let disc = 60_000 - 50_000 * squared_distance / disc_radius.pow(2);
        let gain = match format.channel_count {
            1 => CELL_GAINS[line_index as usize % 2][sample_index % 2],
            _ => RGB_GAINS[square_parity as usize][sample_index % 3],
        };
        let intensity = background.max(disc) * gain / 8;
        let noise_amplitude = 2 * intensity.isqrt();
        ((intensity + rng.i64(-noise_amplitude..=noise_amplitude)) >> (16 - format.depth)) as u16
    };
    (0..sample_count).map(generate_sample).collect()
}
