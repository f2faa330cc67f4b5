//! Writing binary PGM, PPM and PAM.

use super::{TUPLE_TYPES, extract_comments, find_max_value};
use crate::formats::byte_order::ByteOrder;
use crate::formats::packing::{load_sample, store_sample};
use crate::formats::source_record::{PNM_COMMENTS, SourceRecord};
use crate::formats::writer::{ImageWriter, OutputImage};
use anyhow::Result;
use std::io::Write;

pub struct PnmWriter {
    /// If false, the number of components selects PGM or PPM.
    pub is_pam: bool,
}

impl ImageWriter for PnmWriter {
    fn write(&self, image: &mut OutputImage, _file_index: usize, output: &mut dyn Write) -> Result<()> {
        let [width, height] = image.size();
        let depth = image.format.components[0].depth;
        let channel_count = image.format.components.len();
        let record = SourceRecord::from_metadata(image.metadata);
        let recorded_max_value = find_max_value(image.metadata, depth);
        let max_value = recorded_max_value.unwrap_or(u16::MAX >> (16 - depth));

        let signature = match channel_count {
            _ if self.is_pam => "P7",
            1 => "P5",
            _ => "P6",
        };
        writeln!(output, "{signature}")?;
        output.write_all(&extract_comments(record.get(PNM_COMMENTS).unwrap_or_default()))?;
        if self.is_pam {
            writeln!(output, "WIDTH {width}\nHEIGHT {height}\nDEPTH {channel_count}\nMAXVAL {max_value}")?;
            writeln!(output, "TUPLTYPE {}\nENDHDR", TUPLE_TYPES[channel_count - 1])?;
        } else {
            writeln!(output, "{width} {height}\n{max_value}")?;
        }

        let sample_len = depth.div_ceil(8).into();
        image.pixels.read_strips(&mut |samples| {
            let clamped = recorded_max_value.map(|max_value| clamp_samples(samples, sample_len, max_value));
            ByteOrder::BigEndian.write_samples(clamped.as_deref().unwrap_or(samples), sample_len, output)
        })
    }
}

/// Lossy coding and reduction can exceed `max_value`, up to the maximum of the bit depth.
fn clamp_samples(samples: &[u8], sample_len: usize, max_value: u16) -> Vec<u8> {
    let mut clamped = samples.to_vec();
    for sample in clamped.chunks_mut(sample_len) {
        store_sample(load_sample(sample).min(max_value.into()), sample);
    }
    clamped
}
