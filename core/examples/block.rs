//! Uses the block coder alone: encodes one code-block of a subband losslessly, and then truncated to fewer bit-planes.
//!
//! `cargo run -p jphast-core --example block`

use jphast_core::block::{Block, Coding, Error, Portable, SLOT_LEN, Shape};

fn main() -> Result<(), Error> {
    // A subband of 48x16, in which the 32x16 block starts at column 8. No magnitude reaches 2^7.
    let subband: [i32; 48 * 16] = core::array::from_fn(|i| (i * i / 5 % 201) as i32 - 100);
    let shape = Shape::new(32, 16)?;
    let block = Block::new(&subband[8..], shape, 48)?;

    // This is all the memory that the coder uses.
    let mut coder = Portable::new();
    let mut slot = [0; SLOT_LEN];
    let truncated = |passes| Coding { planes: 7, cleanup_plane: 3, passes, causal: false };
    for coding in [Coding::lossless(7), truncated(3), truncated(2), truncated(1)] {
        let segments = coder.encode(&block, coding, &mut slot)?;
        let mut decoded = [0i32; 32 * 16];
        coder.decode(segments, coding, &mut Block::new(&mut decoded[..], shape, 32)?)?;

        let original = block.rows().flatten();
        let error: i32 = original.zip(decoded).map(|(original, decoded)| (decoded - original).pow(2)).sum();
        let lcup = segments.cleanup.len();
        let lref = segments.refinement_len();
        println!(
            "plane {}, passes {}: {lcup} + {lref} bytes, squared error {error}",
            coding.cleanup_plane, coding.passes
        );
    }
    Ok(())
}
