//! The options that describe an input image beyond what its file states.

use super::values::{make_range_parser, parse_size};
use clap::{Args, ValueEnum};
use jphast::{Bayer, SampleType};

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// The bit depth of the samples, if less than the file declares; a sample out of range is rejected
    #[arg(long, value_name = "N", value_parser = make_range_parser(1, 32u8))]
    pub depth: Option<u8>,
    /// Treat the input as a Bayer image whose top left 2x2 cell is RGGB, GRBG, GBRG or BGGR
    #[arg(long, value_name = "PATTERN")]
    pub bayer: Option<Bayer>,
    /// Encode only the samples: drop the ICC profile, the tags, the georeferencing and the nodata value
    #[arg(long)]
    pub drop_metadata: bool,
    #[command(flatten)]
    pub raw: RawArgs,
}

#[derive(Args)]
pub struct RawArgs {
    /// Read the input as samples without a header, with this width and height
    #[arg(long = "raw", value_name = "WxH", value_parser = parse_size)]
    pub size: Option<[u32; 2]>,
    /// The components of a raw input; YUV is planar
    #[arg(long, requires = "size", default_value = "grey")]
    pub layout: RawLayout,
    /// The sample type of a raw input: u8, i8, u16, i16, u32, i32, f16 or f32
    #[arg(long = "sample", requires = "size", value_name = "TYPE", default_value = "u8")]
    pub sample_type: SampleType,
    /// Read the samples of a raw input as big-endian
    #[arg(long, requires = "size")]
    pub big_endian: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum RawLayout {
    Grey,
    Rgb,
    Rgba,
    RgbPlanar,
    Yuv444,
    Yuv422,
    Yuv420,
}
