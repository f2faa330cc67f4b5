//! The input and the output of a frame to decode.

use super::{Direction, WorkSize};
use crate::image::{Bytes, BytesMut, ImageViewMut, count_samples};
use crate::parse::{DecodeInput, InputParser};
use crate::{CodedBlock, Completeness};

/// The [`Direction`] of a decoder.
pub(crate) enum Decode {}

impl Direction for Decode {
    type Parameters = InputParser;
    type FrameIo<'a> = DecodeFrameIo<'a>;
    const PARSES_INPUT: bool = true;

    fn measure_frame(io: &DecodeFrameIo) -> WorkSize {
        let output = io.work.output();
        match &io.work {
            DecodeWork::Image { input, output: image } => WorkSize {
                codestream_bytes: input.source().size(),
                ..WorkSize::new(count_samples(image.format), image.layout.sample.bytes(), output)
            },
            &DecodeWork::Blocks { coefficient_len, .. } => {
                WorkSize::new((output.len() / coefficient_len) as u64, coefficient_len, output)
            }
        }
    }

    fn count_processed_samples(parser: &InputParser, io: &DecodeFrameIo, size: WorkSize) -> u64 {
        let output_sample_count = size.sample_count;
        match &io.work {
            DecodeWork::Image { input: DecodeInput::Opened(input), .. } => {
                parser.count_decoded_samples(input, output_sample_count)
            }
            _ => output_sample_count,
        }
    }
}

pub(crate) struct DecodeFrameIo<'a> {
    pub work: DecodeWork<'a>,
    /// For an image, the backend stores the completeness of the file here.
    pub completeness: &'a mut Completeness,
}

/// A file or a block list, and the memory that it is decoded to.
pub(crate) enum DecodeWork<'a> {
    Image {
        input: DecodeInput<'a>,
        output: ImageViewMut<'a>,
    },
    Blocks {
        blocks: &'a [CodedBlock<'a>],
        /// 2 for `i16`, or 4 for `i32`.
        coefficient_len: usize,
        /// One block after another, without padding.
        output: BytesMut<'a>,
    },
}

impl<'a> DecodeWork<'a> {
    pub fn reborrow(&mut self) -> DecodeWork<'_> {
        match self {
            Self::Image { input, output } => DecodeWork::Image { input: *input, output: output.reborrow() },
            Self::Blocks { blocks, coefficient_len, output } => {
                DecodeWork::Blocks { blocks, coefficient_len: *coefficient_len, output: output.reborrow() }
            }
        }
    }

    /// Returns the file if this is an image whose source is in memory, and otherwise no bytes.
    pub fn input_bytes(&self) -> &'a [u8] {
        match self {
            Self::Image { input, .. } => input.source().in_memory().unwrap_or_default(),
            Self::Blocks { .. } => &[],
        }
    }

    pub fn output(&self) -> Bytes<'_> {
        let (Self::Image { output: ImageViewMut { bytes, .. }, .. } | Self::Blocks { output: bytes, .. }) = self;
        bytes.as_bytes()
    }

    pub fn into_output(self) -> BytesMut<'a> {
        let (Self::Image { output: ImageViewMut { bytes, .. }, .. } | Self::Blocks { output: bytes, .. }) = self;
        bytes
    }
}
