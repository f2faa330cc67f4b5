//! Detecting missing data in progressive JPEG, which the decoder accepts.

use super::segments::{EOI, PROGRESSIVE_SOF, RST0, SOS, Segment};
use anyhow::{Result, ensure};

/// Entropy-coded data in which each bit is 1. No Huffman code consists only of those (T.81 annex C).
const ONE_BITS: &[u8] = [[0xFF, 0x00]; 16].as_flattened();

/// Rejects a progressive image that lacks scans, which the decoder would accept (T.81 B.2.3 and G.1.1.1).
pub fn check_progression(segments: &[Segment]) -> Result<()> {
    let frame_header = segments.iter().find(|segment| segment.marker == PROGRESSIVE_SOF);
    let Some(&component_count) = frame_header.and_then(|segment| segment.data.get(5)) else { return Ok(()) };
    let mut complete_count = 0;
    for segment in segments.iter().filter(|segment| segment.marker == SOS) {
        // A scan whose point transform is 0 completes its coefficients.
        if let &[scan_component_count, .., first, last, approximation] = segment.data
            && approximation & 0x0F == 0
        {
            complete_count += usize::from(scan_component_count) * (first..=last).len();
        }
    }
    let expected_count = 64 * usize::from(component_count);
    ensure!(
        complete_count >= expected_count,
        "it is truncated: its scans complete {complete_count} of {expected_count} coefficients"
    );
    Ok(())
}

/// Returns `file`, which ends in EOI, with 1-bits and a further restart interval after each scan. The decoder skips them
/// after a complete scan. Otherwise it reads them instead of zeros, and so fails or returns other samples.
pub fn extend_scans(file: &[u8], segments: &[Segment]) -> Vec<u8> {
    let eoi = [0xFF, EOI];
    let end_offsets = segments.iter().skip(1).map(|segment| segment.offset).chain([file.len() - eoi.len()]);
    let mut extended = Vec::new();
    let mut copied_len = 0;
    for (_, end_offset) in segments.iter().zip(end_offsets).filter(|(segment, _)| segment.marker == SOS) {
        extended.extend([&file[copied_len..end_offset], ONE_BITS, &[0xFF, RST0], ONE_BITS].concat());
        copied_len = end_offset;
    }
    extended.extend(&file[copied_len..]);
    extended
}
