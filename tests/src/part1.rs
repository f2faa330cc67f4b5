//! Small Part 1 (T.800) codestreams that OpenJPEG encoded from one of our synthetic images.

use crate::images::{Content, TestImage, generate_image, make_format};
use crate::reference_codecs::openjpeg_encode;
use std::path::{Path, PathBuf};

/// A codestream in `vectors/part1`, and the options that produced it.
#[derive(Clone, Copy, Debug)]
pub struct Part1Vector {
    name: &'static str,
    /// The target rate, or `None` if the codestream is lossless.
    pub bits_per_pixel: Option<f32>,
    options: &'static str,
}

/// All vectors. `-M` is the code-block style of T.800 Table A.19: bypass 1, reset 2, termination 4, vertically causal 8,
/// predictable termination 16, segmentation symbols 32.
pub const PART1_VECTORS: [Part1Vector; 8] = [
    Part1Vector { name: "plain", bits_per_pixel: None, options: "-n 2" },
    Part1Vector { name: "bypass", bits_per_pixel: None, options: "-n 1 -M 1" },
    Part1Vector { name: "all-modes", bits_per_pixel: None, options: "-n 3 -M 63 -b 8,16" },
    Part1Vector { name: "layers", bits_per_pixel: None, options: "-n 2 -M 1 -r 20,6,3,1 -p RLCP -SOP -EPH" },
    Part1Vector { name: "tiles", bits_per_pixel: None, options: "-n 2 -M 10 -t 20,20 -b 4,4 -PLT -TLM" },
    Part1Vector { name: "lossy", bits_per_pixel: Some(5.0), options: "-n 3" },
    Part1Vector { name: "lossy-causal", bits_per_pixel: Some(9.0), options: "-n 2 -M 13 -b 16,8" },
    Part1Vector { name: "lossy-roi", bits_per_pixel: Some(7.0), options: "-n 2 -ROI c=0,U=4" },
];

/// Returns the vector called `name`.
pub fn find_part1_vector(name: &str) -> Part1Vector {
    PART1_VECTORS.into_iter().find(|vector| vector.name == name).expect(name)
}

/// Returns the image that all vectors encode.
pub fn part1_source_image() -> TestImage {
    generate_image(make_format(37, 29, 3, 10), Content::Scene, 1)
}

impl Part1Vector {
    /// Returns the path of the stored codestream.
    pub fn path(&self) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("vectors/part1/{}.j2k", self.name))
    }

    /// Reads the stored codestream.
    pub fn read(&self) -> Vec<u8> {
        std::fs::read(self.path()).unwrap()
    }

    /// Encodes the codestream again with the installed OpenJPEG.
    pub fn regenerate(&self) -> Vec<u8> {
        let options: Vec<_> = self.options.split(' ').chain(["-C", "jphast"]).collect();
        openjpeg_encode(&part1_source_image(), self.bits_per_pixel, &options)
    }
}
