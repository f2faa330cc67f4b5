//! The options that select an encoder's settings.

use super::values::{make_range_parser, parse_bit_rate, parse_precincts, parse_size};
use crate::errors::{UsageError, describe_with_options};
use crate::frame_rate::FrameRate;
use anyhow::{Context, Result};
use clap::Args;
use clap::builder::PossibleValuesParser;
use jphast::{Container, Framing, Order, Precincts, Quantisation, Settings};

#[derive(Args)]
#[command(next_help_heading = "Coding")]
pub struct CodingArgs {
    /// Lossy, visually weighted: 1 to 100, like JPEG quality, relative to the bit depth that the samples use
    #[arg(long, group = "loss", value_parser = make_range_parser(1, 100u8))]
    quality: Option<u8>,
    /// Lossy, optimised for PSNR: the quantisation step as a fraction of the sample range, such as 0.004
    #[arg(long, value_name = "Q", group = "loss")]
    step: Option<f32>,
    /// Target size: the best quality in at most N bytes; lossless if that fits
    #[arg(long, value_name = "N", group = "loss")]
    bytes: Option<u64>,
    /// Target size in bits per pixel; lossless if that fits
    #[arg(long, value_name = "BITS", group = "loss")]
    bpp: Option<f32>,
    /// Target size of each frame, as bits per second at the frame rate, such as 250M; lossless if that fits
    #[arg(long, alias = "bitrate", value_name = "RATE", group = "loss", value_parser = parse_bit_rate)]
    bit_rate: Option<u64>,
    /// Frames per second, such as 24, 29.97 or 24000/1001 [default: that of a Y4M or DPX input]
    #[arg(long, alias = "fps", value_name = "FPS")]
    pub frame_rate: Option<FrameRate>,
    /// Set the levels, code-blocks, tiles, precincts, progression order and markers for an application
    #[arg(long, value_parser = PossibleValuesParser::new(Settings::PRESETS))]
    #[arg(conflicts_with_all = ["levels", "block", "tile", "precincts", "order", "tlm", "plt", "tile_parts"])]
    preset: Option<String>,
    /// The number of wavelet decomposition levels
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = make_range_parser(0, 32u8))]
    levels: u8,
    /// The code-block size
    #[arg(long, value_name = "WxH", default_value = "64x64", value_parser = parse_size)]
    block: [u32; 2],
    /// The tile size [default: the image size]
    #[arg(long, value_name = "WxH", value_parser = parse_size)]
    tile: Option<[u32; 2]>,
    /// Precinct sizes, from the lowest resolution; the last size also applies to all higher resolutions
    #[arg(long, value_name = "WxH[,WxH...]", value_parser = parse_precincts)]
    precincts: Option<Box<Precincts>>,
    /// The progression order: LRCP, RLCP, RPCL, PCRL or CPRL
    #[arg(long, default_value = "RPCL")]
    order: Order,
    /// Write TLM markers (tile-part lengths), so that a decoder can seek to a tile
    #[arg(long)]
    tlm: bool,
    /// Write PLT markers (packet lengths), so that a decoder can seek to a precinct
    #[arg(long)]
    plt: bool,
    /// Write one tile-part for each resolution
    #[arg(long)]
    tile_parts: bool,
    /// Code red, green and blue directly, without the transform to luma and chroma
    #[arg(long)]
    pub no_colour_transform: bool,
}

impl CodingArgs {
    pub fn is_lossy(&self) -> bool {
        self.quantisation() != Quantisation::Lossless
    }

    pub fn has_preset(&self, name: &str) -> bool {
        self.preset.as_deref() == Some(name)
    }

    pub fn has_target_size(&self) -> bool {
        self.bytes.is_some() || self.bpp.is_some() || self.bit_rate.is_some()
    }

    /// Whether the target size depends on the frame rate of each input.
    pub fn needs_input_frame_rate(&self) -> bool {
        self.bit_rate.is_some() && self.frame_rate.is_none()
    }

    /// Returns `settings` for an input that has `frame_rate`.
    pub fn apply_frame_rate(&self, mut settings: Settings, frame_rate: Option<FrameRate>) -> Result<Settings> {
        if let Some(bit_rate) = self.bit_rate {
            let frame_rate = self.frame_rate.or(frame_rate);
            let frame_rate = frame_rate.context("it has no frame rate, so --bit-rate requires --frame-rate")?;
            settings.quantisation = Quantisation::Bytes(frame_rate.compute_frame_bytes(bit_rate));
        }
        Ok(settings)
    }

    /// Returns an error for settings that are invalid for every image.
    pub fn make_settings(&self, container: Container) -> Result<Settings, UsageError> {
        let mut settings = self.make_structure_settings();
        settings.quantisation = self.quantisation();
        settings.colour_transform = !self.no_colour_transform;
        settings.container = container;
        if self.has_preset("camera") {
            settings.check_camera().map_err(|error| UsageError(describe_with_options(error)))?;
        }
        settings.check().map_err(|error| UsageError(describe_with_options(error)))?;
        Ok(settings)
    }

    /// clap allows at most one of the options of the group `loss`. Without `--frame-rate`, the target size for
    /// `--bit-rate` is provisional: see [`Self::apply_frame_rate`].
    fn quantisation(&self) -> Quantisation {
        let frame_rate = self.frame_rate.unwrap_or(FrameRate::DEFAULT);
        (self.quality.map(Quantisation::Quality))
            .or(self.step.map(Quantisation::Step))
            .or(self.bytes.map(Quantisation::Bytes))
            .or(self.bit_rate.map(|bit_rate| Quantisation::Bytes(frame_rate.compute_frame_bytes(bit_rate))))
            .or(self.bpp.map(Quantisation::BitsPerPixel))
            .unwrap_or_default()
    }

    /// Returns the settings of `--preset`, or else of the options that conflict with it.
    fn make_structure_settings(&self) -> Settings {
        self.preset.as_deref().and_then(Settings::preset).unwrap_or_else(|| Settings {
            levels: self.levels,
            block: self.block,
            tile: self.tile,
            precincts: self.precincts.as_deref().cloned().unwrap_or_default(),
            order: self.order,
            framing: Framing { tlm: self.tlm, plt: self.plt, tile_parts: self.tile_parts, ..Framing::default() },
            ..Settings::default()
        })
    }
}
