//! Decodes complete images with the core's playback decoder.

use crate::images::{TestImage, settings_with_step};
use crate::streaming::collect_rows;
use jphast::{Framing, Order, Settings};
use jphast_core::internal::tile::{Resolution, build_resolutions};
use jphast_core::playback::{Decoder, Source, WorkspaceLen, read_info};
use jphast_core::{Codestream, Completeness, DecodeError, Request};

/// Decodes `source` in a misaligned workspace, which has `spare_fraction` of its optional bytes.
pub fn decode_with_playback(
    source: &mut dyn Source,
    request: Request,
    spare_fraction: f64,
) -> Result<(TestImage, Completeness), DecodeError> {
    let info = read_info(source, request, &mut vec![0; 1 << 17])?;
    let WorkspaceLen { min, max } = info.workspace_len;
    let mut workspace = vec![0x5B; min as usize + ((max - min) as f64 * spare_fraction) as usize + 1];
    let mut decoder = Decoder::new(source, request, &mut workspace[1..])?;
    assert_eq!(decoder.info(), &info);
    let format = info.image.with_components(info.image.components.to_vec());
    let result = collect_rows(format, &mut |rows| decoder.pull_row(rows));
    assert_eq!(decoder.rows_left(), 0);
    Ok((result?, decoder.completeness()))
}

/// Returns settings in the style of a camera's, with one column of code-blocks of the size `block` in each precinct.
/// A precinct has `stripe_height` rows of the image, except that those of the highest resolution are one block high.
pub fn make_stripe_settings(step: f32, levels: u8, stripe_height: u32, block: [u32; 2]) -> Settings {
    let select_size = |resolution: u8| {
        let height = if resolution == levels { stripe_height.min(2 * block[1]) } else { stripe_height };
        [block[0] << resolution.min(1), (height >> (levels - resolution)).max(1 << resolution.min(1))]
    };
    Settings {
        levels,
        block,
        precincts: (0..=levels).map(select_size).collect(),
        order: Order::Pcrl,
        framing: Framing { open_ended: true, ..Framing::default() },
        ..settings_with_step(step)
    }
}

/// Returns whether the integers of both decoders have enough bits for any coefficients that `data` can declare.
pub fn has_wide_coefficients(data: &[u8]) -> bool {
    let has_spare_bits = |resolution: Resolution| {
        let max_bit_planes = match (resolution.has_i16_coefficients(), resolution.is_reversible()) {
            (true, true) => 0,
            (true, false) => 13,
            (false, _) => 20,
        };
        resolution.bands().iter().all(|band| band.bit_planes <= max_bit_planes)
    };
    Codestream::open(data).is_ok_and(|codestream| build_resolutions(codestream.defaults(), 0).all(has_spare_bits))
}
