//! Parses and validates the command-line arguments.

use crate::frame_source::FrameSource;
use crate::native::check_encoder_setup;
use crate::pnm::FrameFormat;
use crate::qemu::Cpu;
use crate::rtp::RtpArguments;
use anyhow::{Result, bail};
use clap::{Parser, ValueEnum, value_parser};
use jphast_core::Bayer;
use jphast_core::camera::{FrameMetadata, Packing, Pixels};
use jphast_firmware_sim::board::{Fault, SimulationConfig};
use jphast_firmware_sim::firmware::{MAX_LINE_BUFFERS, PAGE_LEN};
use std::path::{Path, PathBuf};

const PAGES_PER_KIB: u32 = 1024 / PAGE_LEN as u32;

/// The default number of line buffers. A shorter queue saves RAM, and needs a longer line period.
const LOSSLESS_LINE_BUFFERS: u32 = 12;
const SHORT_QUEUE_LINE_BUFFERS: u32 = 4;

#[derive(Clone, Copy, ValueEnum)]
enum ColourFormat {
    Rgb,
    Yuyv,
    Uyvy,
    Yuv420,
}

/// The names of [`SimulationConfig::PACKINGS`], in the same order.
#[derive(Clone, Copy, ValueEnum)]
enum PackingName {
    U8,
    Raw10,
    Raw12,
    U16,
    U16Be,
    Raw14,
    Rgb565,
    Rgb565Be,
}

/// Runs camera firmware on a simulated sensor and store, and writes the frames that it has stored
#[derive(Parser)]
#[command(
    version,
    override_usage = "jphast-firmware-sim [OPTIONS] IN.pgm... OUT.j2c\n       jphast-firmware-sim [OPTIONS] --scene WxH OUT.j2c\n       \
        jphast-firmware-sim [OPTIONS] --rtp ADDRESS {IN.pgm...|--scene WxH}"
)]
pub struct Arguments {
    /// Binary PGM or PPM files of one size and depth, and then the output. Several frames become OUT_0.j2c, OUT_1.j2c, ...
    #[arg(required_unless_present = "rtp", value_name = "FILES")]
    files: Vec<PathBuf>,
    /// Capture a synthetic moving scene instead of files
    #[arg(long, value_name = "WxH", value_parser = parse_size)]
    pub scene: Option<[u16; 2]>,
    /// The bit depth of the scene [default: 8 with --pixels, or else 12]
    #[arg(long, value_name = "N", requires = "scene", value_parser = value_parser!(u8).range(1..=16))]
    depth: Option<u8>,
    /// The seed of the scene's noise
    #[arg(long, value_name = "N", requires = "scene", default_value_t = 0)]
    pub seed: u64,
    /// Generate the scene as YUYV 4:2:2
    #[arg(long, requires = "scene", conflicts_with = "bayer")]
    yuv: bool,
    /// Send a PPM file or a colour scene in this format. Chroma is averaged [default: rgb for a PPM file]
    #[arg(long, value_name = "FORMAT", conflicts_with_all = ["bayer", "yuv"])]
    pixels: Option<ColourFormat>,
    /// How the sensor packs its samples [default: the first of u8, raw10, raw12 and u16 that holds them]
    #[arg(long)]
    packing: Option<PackingName>,
    /// Put each sample in the highest bits of its packing
    #[arg(long)]
    msb_aligned: bool,
    /// Pad each line to N bytes
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 20))]
    line_stride: Option<u32>,
    /// The Bayer pattern of the sensor's top left 2x2 cell: RGGB, GRBG, GBRG or BGGR
    #[arg(long, value_name = "PATTERN")]
    bayer: Option<Bayer>,
    /// The number of frames to capture; the files repeat as needed [default: one for each file]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    frames: Option<u32>,
    /// Limit each frame to N bytes
    #[arg(long, value_name = "N")]
    bytes: Option<u64>,
    /// Encode at a constant quality from 1 to 100
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=100))]
    quality: Option<u8>,
    /// Store the time of each frame's first line, on the virtual clock, in its metadata
    #[arg(long)]
    timestamps: bool,
    /// Use the setup that needs the least RAM, at some cost in file size
    #[arg(long)]
    low_memory: bool,
    /// Levels of wavelet decomposition [default: the setup's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..))]
    levels: Option<u8>,
    /// Rows in a stripe [default: the setup's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..))]
    stripe: Option<u8>,
    /// The number of line buffers [default: 4 with --low-memory, --bytes or --quality, or else 12]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_LINE_BUFFERS as i64))]
    queue: Option<u32>,
    /// The line period in microseconds [default: slow enough for any image]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    line_us: Option<u32>,
    /// Send pages over a link with flow control instead of writing them to flash
    #[arg(long)]
    link: bool,
    /// The flash capacity for the log. The chip's size is the next power of two; up to 16 MiB it has 3-byte addresses
    #[arg(long, value_name = "KiB", conflicts_with = "link", default_value_t = 1 << 20, value_parser = value_parser!(u32).range(..1 << 21))]
    flash: u32,
    /// Erase the oldest frames when the flash is full; they then have no file. The sensor pauses for each erase
    #[arg(long, requires = "flash")]
    wrap: bool,
    /// The fault to inject
    #[arg(long, default_value = "none")]
    fault: Fault,
    /// The zero-based index of the frame in which the fault occurs
    #[arg(long, value_name = "N", default_value_t = 0)]
    fault_frame: u32,
    /// Build the firmware with this script and run it under qemu-system-arm. firmware-sim/on-qemu passes itself
    #[arg(long, value_name = "SCRIPT")]
    pub qemu: Option<PathBuf>,
    /// The processor that firmware-sim/on-qemu emulates
    #[arg(long, requires = "qemu", default_value = "cortex-m4")]
    pub cpu: Cpu,
    /// Print the firmware's log to standard error
    #[arg(long)]
    pub log: bool,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
    /// Remove existing outputs first, so that a dropped frame has no file
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub rtp: RtpArguments,
}

impl Arguments {
    pub fn input_paths(&self) -> &[PathBuf] {
        &self.files[..self.files.len() - usize::from(self.output_path().is_some())]
    }

    /// Returns `None` with `--rtp`.
    pub fn output_path(&self) -> Option<&Path> {
        self.files.last().map(PathBuf::as_path).filter(|_| self.rtp.address.is_none())
    }

    fn uses_flash(&self) -> bool {
        !self.link && self.rtp.address.is_none()
    }

    fn frame_count(&self) -> u32 {
        self.frames.unwrap_or((self.input_paths().len() as u32).max(1))
    }

    /// Exits with a usage error if the arguments conflict in a way that clap does not check.
    pub fn exit_on_usage_error(&self) {
        let is_codestream = |path: &&Path| {
            let extension = path.extension().unwrap_or_default();
            ["j2c", "j2k", "jhc"].iter().any(|expected| extension.eq_ignore_ascii_case(expected))
        };
        let message = if self.input_paths().is_empty() == self.scene.is_none() {
            let output = self.output_path().map_or("no output with --rtp", |_| "then the output");
            format!("expected either PGM or PPM files or --scene, and {output}")
        } else if let Some(path) = self.output_path().filter(|path| !is_codestream(path)) {
            format!("the output must end in .j2c, .j2k or .jhc, got {path:?}")
        } else if !self.uses_flash() && matches!(self.fault, Fault::Full | Fault::WriteProtect | Fault::WornCells) {
            "the faults full, write-protect and worn-cells apply only to flash, not to --link or --rtp".into()
        } else if self.wrap && self.fault == Fault::Full {
            "the fault full does not apply to --wrap".into()
        } else if self.wrap && (self.flash < 8 || !self.flash.is_multiple_of(4)) {
            format!("with --wrap, --flash must be a multiple of 4 and at least 8, got {}", self.flash)
        } else if self.fault_frame >= self.frame_count() {
            format!("--fault-frame {} is past the last frame, which is {}", self.fault_frame, self.frame_count() - 1)
        } else {
            return;
        };
        clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{message}\n")).exit()
    }

    pub fn to_scene_format(&self, [width, height]: [u16; 2]) -> FrameFormat {
        let depth = self.depth.unwrap_or(if self.pixels.is_some() { 8 } else { 12 });
        FrameFormat { width, height, depth, channel_count: if self.pixels.is_some() || self.yuv { 3 } else { 1 } }
    }

    fn select_pixels(&self, format: FrameFormat) -> Result<Pixels> {
        let colour_format = self.pixels.or(self.yuv.then_some(ColourFormat::Yuyv));
        Ok(match (format.channel_count, colour_format) {
            (1, None) => self.bayer.map_or(Pixels::Grey, Pixels::Bayer),
            (1, Some(_)) => bail!("--pixels needs a PPM file, got {format}"),
            _ if self.bayer.is_some() => bail!("--bayer needs a PGM file, got {format}"),
            (_, None | Some(ColourFormat::Rgb)) => Pixels::Rgb,
            (_, Some(ColourFormat::Yuyv)) => Pixels::Yuyv,
            (_, Some(ColourFormat::Uyvy)) => Pixels::Uyvy,
            (_, Some(ColourFormat::Yuv420)) => Pixels::Yuv420,
        })
    }

    fn select_packing_index(&self, depth: u8) -> u8 {
        let holds_depth = |packing: &Packing| packing.bits() >= depth;
        let default_index = SimulationConfig::PACKINGS.iter().position(holds_depth).expect("`U16` holds every depth");
        self.packing.map_or(default_index as u8, |name| name as u8)
    }

    fn line_buffer_count(&self) -> u32 {
        match self.queue {
            Some(count) => count,
            None if self.low_memory || self.bytes.is_some() || self.quality.is_some() => SHORT_QUEUE_LINE_BUFFERS,
            None => LOSSLESS_LINE_BUFFERS,
        }
    }

    /// Returns the configuration for the frames of `source`, if the encoder accepts it.
    pub fn to_config(&self, source: &FrameSource) -> Result<SimulationConfig> {
        let pixels = self.select_pixels(source.format)?;
        let pixel_format_index = SimulationConfig::PIXEL_FORMATS.iter().position(|&format| format == pixels);
        let mut config = SimulationConfig {
            max_frame_bytes: self.bytes.unwrap_or(SimulationConfig::NO_LIMIT),
            width: source.format.width.into(),
            height: source.format.height.into(),
            pixel_format_index: pixel_format_index.expect("the sensor supports every selectable format") as u8,
            depth: source.format.depth,
            packing_index: self.select_packing_index(source.format.depth),
            is_msb_aligned: self.msb_aligned,
            line_stride: self.line_stride.unwrap_or(0),
            levels: self.levels.unwrap_or(0),
            stripe: self.stripe.unwrap_or(0),
            quality: self.quality.unwrap_or(0),
            is_low_memory: self.low_memory,
            frame_count: self.frame_count(),
            line_us: 0,
            store_page_count: self.flash * PAGES_PER_KIB,
            fault: self.fault,
            fault_frame_index: self.fault_frame,
            line_buffer_count: self.line_buffer_count(),
            uses_link: (!self.uses_flash()).into(),
            rtp: self.rtp.to_config(),
            wraps: self.wrap.into(),
            metadata_capacity: if self.timestamps { FrameMetadata::compute_capacity(0) } else { 0 },
        };
        check_encoder_setup(&config)?;
        config.line_us = self.line_us.unwrap_or_else(|| config.compute_safe_line_us());
        Ok(config)
    }
}

fn parse_size(text: &str) -> Result<[u16; 2], &'static str> {
    const MESSAGE: &str = "expected a size such as 1920x1080";
    let (width, height) = text.split_once(['x', 'X']).ok_or(MESSAGE)?;
    Ok([width.parse().or(Err(MESSAGE))?, height.parse().or(Err(MESSAGE))?])
}
