//! The command line. The doc comments of fields and variants are the text of `--help`.

mod coding;
mod execution;
mod input;
mod receive;
mod values;

pub use coding::CodingArgs;
pub use execution::{ExecutionArgs, LimitArgs, ThreadBudget};
pub use input::{InputArgs, RawArgs, RawLayout};
pub use receive::{Fill, ReceiveArgs};

use crate::frame_rate::FrameRate;
use crate::terminal::escape_unprintable;
use clap::{Args, Parser};
use jphast::{Decoder, Region};
use std::path::PathBuf;
use values::make_range_parser;

const ENCODE_EXAMPLES: &str = "\
Output extensions: jph for a JPH file; j2c, j2k or jhc for a bare codestream, which has no metadata.

Examples:
  jphast encode photo.png photo.jph                     lossless
  jphast encode photo.png small.jph --quality 85
  jphast encode scan.tif scan.jph --bytes 500000        best quality within a target size
  jphast encode scans archive/ --verify --skip-existing
  jphast encode pages.tif pages/                        one output for each page
  jphast encode clip.y4m frames/ --bit-rate 250M
  jphast encode frame.yuv frame.j2c --raw 1920x1080 --layout yuv422 --sample u16 --depth 10
  cat photo.ppm | jphast encode - - >photo.jph";

const DECODE_EXAMPLES: &str = "\
Output extensions: png, tif, tiff, jpg, jpeg, pgm, ppm, pnm, pam, pfm, pgx, raw, yuv or y4m.

Examples:
  jphast decode photo.jph photo.png
  jphast decode slide.jph region.tif --reduce 2 --region 1000,2000,512x512
  jphast decode scan.jph thumbnail.jpg --reduce 3
  jphast decode archive scans/ --extension tif
  jphast decode frames clip.y4m
  jphast decode photo.jph - >photo.ppm";

const TRANSCODE_EXAMPLES: &str = "\
Output extensions: jph for a JPH file; j2c, j2k or jhc for a bare codestream, which has no metadata.
Quality layers are merged into one, and most files grow by 5 to 15%.

Examples:
  jphast transcode scan.jp2 scan.jph
  jphast transcode archive new/ --verify --skip-existing";

const COMPLETIONS_EXAMPLE: &str = "Example:
  jphast completions bash >~/.local/share/bash-completion/completions/jphast";

const EXAMPLES: &str = "Examples:
  jphast encode photo.png photo.jph
  jphast decode photo.jph decoded.png
  jphast info photo.jph
  jphast help encode";

/// A fast HTJ2K (JPEG 2000 Part 15) codec
#[derive(Parser)]
#[command(name = "jphast", version, after_help = EXAMPLES, defer = true)]
pub enum Command {
    /// Encode PNG, TIFF, JPEG, DPX, Y4M, PNM, PFM, PGX or raw images, losslessly by default
    #[command(after_help = ENCODE_EXAMPLES)]
    Encode(EncodeArgs),
    /// Decode JPEG 2000 files or codestreams to png, tif, jpg, pgm, ppm, pnm, pam, pfm, pgx, raw, yuv or y4m
    #[command(after_help = DECODE_EXAMPLES)]
    Decode(DecodeArgs),
    /// Transcode JPEG 2000 Part 1 to HTJ2K without changing any decoded sample
    #[command(after_help = TRANSCODE_EXAMPLES)]
    Transcode(TranscodeArgs),
    /// Print the format and coding parameters of files or codestreams
    Info(InfoArgs),
    /// Time encoding and decoding of an image, memory to memory
    Bench(BenchArgs),
    /// Receive RTP video (RFC 9828), and store each frame as a codestream
    #[command(after_help = receive::EXAMPLES)]
    Receive(ReceiveArgs),
    /// Print a shell completion script
    #[command(after_help = COMPLETIONS_EXAMPLE)]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// Parses the process's arguments, or prints the usage error and exits.
    pub fn parse_or_exit() -> Self {
        Self::try_parse().unwrap_or_else(|error| {
            // clap quotes arguments verbatim, so the message comes from parsing the escaped arguments.
            let escaped = std::env::args_os().map(|argument| escape_unprintable(&argument.to_string_lossy()));
            Self::try_parse_from(escaped).err().unwrap_or(error).exit()
        })
    }
}

#[derive(Args)]
pub struct FileArgs {
    /// Files, directories to search recursively, or - for standard input
    #[arg(required = true)]
    pub inputs: Vec<PathBuf>,
    /// A file, whose extension selects its format; a directory, which is created if its name ends in /; or - for
    /// standard output
    pub output: PathBuf,
    /// The format of the files in the output directory, or of standard output
    #[arg(long, value_name = "EXT")]
    pub extension: Option<String>,
    /// Replace an existing output
    #[arg(long)]
    pub force: bool,
    /// Resume a run: skip an input whose output is complete, and replace an output that is truncated
    #[arg(long, conflicts_with = "force")]
    pub skip_existing: bool,
}

#[derive(Args)]
pub struct EncodeArgs {
    #[command(flatten)]
    pub files: FileArgs,
    /// Sync each output to disk, read it back and compare it with its input before giving it its final name
    #[arg(long)]
    pub verify: bool,
    /// Report which backend encoded each file, and why
    #[arg(long)]
    pub verbose: bool,
    #[command(flatten)]
    pub execution: ExecutionArgs,
    #[command(flatten)]
    pub coding: CodingArgs,
    #[command(flatten)]
    pub input_options: InputArgs,
}

#[derive(Args)]
pub struct DecodeArgs {
    #[command(flatten)]
    pub files: FileArgs,
    /// Discard N resolution levels; each halves the width and the height
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = make_range_parser(0, u8::MAX))]
    pub reduce: u8,
    /// Decode only this region, in pixels of the reduced image
    #[arg(long, value_name = "X,Y,WxH", value_parser = values::parse_region)]
    pub region: Option<Region>,
    /// Decode the data that a truncated file contains
    #[arg(long)]
    pub partial: bool,
    /// The quality of a JPEG output: 1 to 100 [default: 90]
    #[arg(long, value_parser = make_range_parser(1, 100u8))]
    pub quality: Option<u8>,
    /// The frames per second of a Y4M output [default: that of the input, or else 25]
    #[arg(long, alias = "fps", value_name = "FPS")]
    pub frame_rate: Option<FrameRate>,
    /// Report which backend decoded each file, and why
    #[arg(long)]
    pub verbose: bool,
    #[command(flatten)]
    pub limits: LimitArgs,
    #[command(flatten)]
    pub execution: ExecutionArgs,
}

impl DecodeArgs {
    pub fn create_decoder(&self) -> Decoder {
        let decoder = self.execution.configure_decoder(self.limits.create_decoder());
        decoder.reduce(self.reduce).region(self.region).partial(self.partial)
    }
}

#[derive(Args)]
#[command(mut_arg("backend", |option| option.hide(true)), mut_arg("device", |option| option.hide(true)))]
pub struct TranscodeArgs {
    #[command(flatten)]
    pub files: FileArgs,
    /// Sync each output to disk, read it back and compare it with its input before giving it its final name
    #[arg(long)]
    pub verify: bool,
    /// Allow a bare codestream to drop the resolution, EXIF, XMP and XML of its input
    #[arg(long)]
    pub drop_metadata: bool,
    #[command(flatten)]
    pub limits: LimitArgs,
    #[command(flatten)]
    pub execution: ExecutionArgs,
}

#[derive(Args)]
pub struct InfoArgs {
    /// Files or codestreams, or - for standard input
    #[arg(required = true)]
    pub inputs: Vec<PathBuf>,
    /// Print JSON, as one line for each file
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct BenchArgs {
    /// An image in any format that encode accepts
    pub image: PathBuf,
    /// Report the fastest of N runs
    #[arg(long, value_name = "N", default_value = "10", value_parser = make_range_parser(1, u32::MAX))]
    pub repeat: u32,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub execution: ExecutionArgs,
    #[command(flatten)]
    pub coding: CodingArgs,
    #[command(flatten)]
    pub input_options: InputArgs,
}
