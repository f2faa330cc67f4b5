//! The inputs and the baseline that all cases share.

use crate::measurement::{Comparison, PerDirection, SummaryRow};
use jphast_bench::{OpenJphTimer, Trial};
use jphast_tests::images::TestImage;

/// The quantisation steps of most cases. 0 means lossless.
pub const STEPS: [f32; 2] = [0.0, 0.004];
pub const DEFAULT_BLOCK_SIZE: [u32; 2] = [64, 64];
/// The target speed-up for any input.
pub const MIN_TARGET: PerDirection = PerDirection::new(2.0, 2.0);

pub struct NamedImage {
    pub name: String,
    pub image: TestImage,
}

pub struct Fixture {
    pub images: Vec<NamedImage>,
    pub openjph: OpenJphTimer,
}

impl Fixture {
    pub fn compare_with_openjph(&self, trial: Trial) -> Comparison {
        Comparison::measure(&|| trial.time_jphast(1), &|| self.openjph.time_trial(&trial))
    }

    /// Returns the mean speed-up over both steps and over the frames that `make_frames` derives from each image, or
    /// `None` if it returns no frames for any image.
    pub fn compare_derived_frames(
        &self,
        name: &str,
        block_size: [u32; 2],
        make_frames: &dyn Fn(&TestImage) -> Vec<TestImage>,
    ) -> Option<SummaryRow> {
        let mut speed_ups_by_step = [Vec::new(), Vec::new()];
        for frames in self.images.iter().map(|named| make_frames(&named.image)).filter(|frames| !frames.is_empty()) {
            for (step, speed_ups) in STEPS.into_iter().zip(&mut speed_ups_by_step) {
                let trial = Trial { block_size, encode_count: 2, decode_count: 2, ..Trial::new(&frames, step) };
                speed_ups.push(self.compare_with_openjph(trial).speed_up());
            }
        }
        let [lossless, lossy] = speed_ups_by_step.each_ref().map(|speed_ups| PerDirection::geometric_mean(speed_ups));
        eprintln!("{name}: lossless {lossless:.2?}, lossy {lossy:.2?}");
        let speed_ups = speed_ups_by_step.concat();
        (!speed_ups.is_empty()).then(|| SummaryRow::from_mean(name, &speed_ups, MIN_TARGET))
    }

    /// Returns the largest 8-bit RGB image, if there is any.
    pub fn find_largest_rgb_image(&self) -> Option<&TestImage> {
        let is_rgb = |image: &&TestImage| matches!(&image.format().components[..], [red, _, _] if red.depth == 8);
        self.images.iter().map(|named| &named.image).filter(is_rgb).max_by_key(|image| image.samples().len())
    }
}
