//! Recorded inputs and outputs of the reference CUDA kernel. The portable block coder reproduces its scratch layout and
//! its cleanup bytes.
#![expect(missing_docs, reason = "the fields are named after the kernel's parameters")]

use crate::data::resolve_workspace_path;
use base64::prelude::*;
use jphast::Coding;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Parses one JSON value per line of `text`.
pub fn parse_json_lines<T: DeserializeOwned>(text: &str) -> Vec<T> {
    assert!(!text.is_empty(), "the vector file is empty");
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn decode_base64(text: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(text).unwrap()
}

/// One call of the kernel's block encoder. Byte strings are in base64.
#[derive(Debug, Deserialize)]
pub struct BlockCase {
    pub name: String,
    pub width: usize,
    pub height: usize,
    pub stride: usize,
    pub bitplanes: u8,
    pub capacity: u32,
    pub passes: u8,
    samples: String,
    sample_bytes: usize,
    /// The kernel's status code: 0 for success.
    pub code: u8,
    /// The cause of a non-zero `code`.
    pub detail: u8,
    pub coded_passes: u8,
    pub zero_bitplanes: u8,
    pub cleanup_len: usize,
    pub data: String,
    pub e: Option<String>,
    pub cx: Option<String>,
    #[serde(default)]
    pub mel_len: usize,
    #[serde(default)]
    pub vlc_len: usize,
    pub depot: Option<String>,
    /// How the kernel departs from the standard in this case, if it does.
    pub defect: Option<String>,
}

impl BlockCase {
    /// Returns the input coefficients, which the file stores as little-endian signed integers.
    pub fn values(&self) -> Vec<i32> {
        let unused_bits = 32 - 8 * self.sample_bytes;
        let parse_value = |bytes: &[u8]| {
            let unsigned = bytes.iter().rfold(0, |high, &low| high << 8 | i32::from(low));
            unsigned << unused_bits >> unused_bits
        };
        decode_base64(&self.samples).chunks(self.sample_bytes).map(parse_value).collect()
    }

    /// Returns the coding that is equivalent to the kernel's parameters.
    pub fn coding(&self) -> Coding {
        let cleanup_plane = self.passes.saturating_sub(1);
        Coding { planes: self.bitplanes, cleanup_plane, passes: self.passes, causal: false }
    }
}

/// Reads the cases from the file that `JPHAST_VECTORS` names, or by default from the repository's.
pub fn load_block_cases() -> Vec<BlockCase> {
    let Some(path) = std::env::var_os("JPHAST_VECTORS") else {
        return parse_json_lines(include_str!("../vectors/codeblocks.jsonl"));
    };
    // A relative path starts at the workspace root or at the working directory.
    let text = std::fs::read_to_string(resolve_workspace_path(&path)).or_else(|_| std::fs::read_to_string(&path));
    parse_json_lines(&text.expect("JPHAST_VECTORS"))
}

/// One call of the kernel's packet writer. Byte strings are in base64.
#[derive(Debug, Deserialize)]
pub struct PacketCase {
    pub name: String,
    pub payload: String,
    /// First block, block count, first subband, subband count, offset, capacity, layer.
    pub packets: Vec<[usize; 7]>,
    /// First block, block count, columns, rows.
    pub subbands: Vec<[usize; 4]>,
    /// Offset, length, cleanup length, refinement length, passes, zero bit-planes, and the state between layers.
    pub blocks: Vec<[u32; 9]>,
    pub tag_states: Vec<[u32; 4]>,
    pub tag_nodes: Vec<[u32; 2]>,
    pub statuses: Vec<[u32; 3]>,
    pub outputs: Vec<String>,
    /// The packets that the standard requires, if they differ from `outputs`.
    pub standard: Option<Vec<String>>,
}

pub fn load_packet_cases() -> Vec<PacketCase> {
    parse_json_lines(include_str!("../vectors/packetize.jsonl"))
}

/// Returns a 64x64 block of Laplacian coefficients that fit in 12 bit-planes, with a mean magnitude of about 20.
pub fn generate_laplacian_block(seed: u64) -> Vec<i32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let generate_value = |_| {
        let magnitude = (-20.0 * (1.0 - rng.f64()).ln()).round() as i32;
        if rng.bool() { magnitude } else { -magnitude }
    };
    (0..64 * 64).map(generate_value).collect()
}
