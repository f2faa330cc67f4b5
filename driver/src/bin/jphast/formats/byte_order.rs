//! Converting samples between native byte order and that of a file.

use anyhow::Result;
use std::io::Write;

/// Samples are swapped in a temporary buffer of this many bytes. Shorter writes cost the kernel more for each byte.
const SWAP_BUFFER_LEN: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ByteOrder {
    BigEndian,
    LittleEndian,
}

impl ByteOrder {
    const NATIVE: Self = Self::from_big_endian_flag(cfg!(target_endian = "big"));

    pub const fn from_big_endian_flag(is_big_endian: bool) -> Self {
        if is_big_endian { Self::BigEndian } else { Self::LittleEndian }
    }

    /// Converts samples of `sample_len` bytes from native order to this one, or back.
    pub fn convert_samples(self, samples: &mut [u8], sample_len: usize) {
        match sample_len {
            _ if self == Self::NATIVE => {}
            2 => {
                samples.as_chunks_mut().0.iter_mut().for_each(|bytes| *bytes = u16::from_le_bytes(*bytes).to_be_bytes())
            }
            4 => {
                samples.as_chunks_mut().0.iter_mut().for_each(|bytes| *bytes = u32::from_le_bytes(*bytes).to_be_bytes())
            }
            _ => {}
        }
    }

    /// Writes native samples of `sample_len` bytes to `output` in this order.
    pub fn write_samples(self, samples: &[u8], sample_len: usize, output: &mut dyn Write) -> Result<()> {
        if sample_len == 1 || self == Self::NATIVE {
            return Ok(output.write_all(samples)?);
        }
        let mut buffer = Vec::new();
        for chunk in samples.chunks(SWAP_BUFFER_LEN) {
            chunk.clone_into(&mut buffer);
            self.convert_samples(&mut buffer, sample_len);
            output.write_all(&buffer)?;
        }
        Ok(())
    }
}
