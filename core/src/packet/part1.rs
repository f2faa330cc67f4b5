//! Passes the contributions of a Part 1 code-block to the block decoder (T.800 Annex D).

use super::{BlockContribution, ParsedPackets};
use crate::block::part1::{LoadedPart1Block, Part1BlockParams, Part1Contribution, Part1Decoder};
use crate::block::{self, Shape};
use crate::quantise::Orientation;
use crate::tile::Resolution;
use crate::{DecodeError, Input};

/// The coded data of a Part 1 code-block, which is fetched when it is decoded.
#[derive(Clone, Copy)]
pub(crate) struct Part1Block<'a> {
    pub packets: ParsedPackets<'a>,
    pub block_index: usize,
    pub input: Input<'a>,
}

impl Part1Block<'_> {
    fn get_last_contribution(&self) -> BlockContribution {
        self.packets.last_contributions(self.block_index).next().copied().unwrap_or_default()
    }

    /// Returns the file offset of the last contribution, for error messages.
    pub fn offset(&self) -> u64 {
        self.get_last_contribution().offset
    }

    /// Returns an error about this code-block.
    pub fn make_error(&self, cause: block::Error) -> DecodeError {
        DecodeError::Block { cause, offset: self.offset() }
    }

    /// Returns the total length of the contributions.
    pub fn compute_len(&self) -> u64 {
        self.packets.last_contributions(self.block_index).map(|contribution| u64::from(contribution.len)).sum()
    }

    /// Returns the parameters of the code-block, which has `shape` and is in the subband `band_index` of `resolution`.
    pub fn make_params(
        &self,
        resolution: &Resolution,
        band_index: usize,
        shape: Shape,
        fraction_bits: u8,
    ) -> Part1BlockParams {
        Part1BlockParams {
            shape,
            style: resolution.block_style,
            orientation: Orientation::for_resolution(resolution.index)[band_index],
            bit_planes: resolution.bands()[band_index].bit_planes as u8,
            zero_bit_planes: self.get_last_contribution().zero_bit_planes,
            fraction_bits,
        }
    }

    /// Reads the contributions into `decoder`.
    pub fn load<'d>(
        &self,
        decoder: &'d mut Part1Decoder,
        params: Part1BlockParams,
    ) -> Result<LoadedPart1Block<'d>, DecodeError> {
        // A failed read ends the iterator, and takes precedence over the decoder's result.
        let mut read_result = Ok(());
        let contributions = self.packets.last_contributions(self.block_index).map_while(|contribution| {
            let bytes = self.input.get_bytes(contribution.offset, contribution.len as usize);
            let bytes = bytes.inspect_err(|&error| read_result = Err(error)).ok()?;
            Some(Part1Contribution { bytes, cumulative_pass_count: contribution.end_pass })
        });
        let load_result = decoder.load(params, contributions);
        read_result?;
        load_result.map_err(|cause| self.make_error(cause))
    }
}
