//! Prints test vectors for a port of the block coder, one JSON object on each line. `docs/golden-model.md` describes
//! the fields.
//!
//! `cargo run -p jphast-core --example block_vectors [-- WIDTH PLANES CLEANUP_PLANE PASSES < samples.txt]`
//!
//! Without arguments it prints a fixed set. With them it prints the block whose samples are on standard input.

use bitvec::prelude::{BitOrder, BitSlice};
use jphast_core::block::{Block, Coding, MelStep, Portable, QuadTrace, SLOT_LEN, Shape, StreamField};
use std::error::Error;
use std::io::Write;
use std::process::ExitCode;

fn format_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn format_bits<O: BitOrder>(bits: &BitSlice<u8, O>) -> String {
    bits.iter().by_vals().map(|bit| if bit { '1' } else { '0' }).collect()
}

fn format_field(StreamField { position, len, bits }: StreamField) -> String {
    format!(r#"{{"position":{position},"len":{len},"bits":{bits}}}"#)
}

fn format_mel_step(step: Option<MelStep>) -> String {
    let Some(MelStep { symbol, state, run_len, codeword }) = step else { return "null".into() };
    let codeword = format_field(codeword);
    format!(r#"{{"symbol":{},"state":{state},"run_len":{run_len},"codeword":{codeword}}}"#, u8::from(symbol))
}

fn format_object(fields: &[(&str, String)]) -> String {
    let members: Vec<_> = fields.iter().map(|(name, value)| format!(r#""{name}":{value}"#)).collect();
    format!("{{{}}}", members.join(","))
}

fn format_quad(quad: QuadTrace) -> String {
    format_object(&[
        ("column", quad.column.to_string()),
        ("row", quad.row.to_string()),
        ("rho", quad.rho.to_string()),
        ("context", quad.context.to_string()),
        ("exponents", format!("{:?}", quad.exponents)),
        ("kappa", quad.kappa.to_string()),
        ("exponent_bound", quad.exponent_bound.to_string()),
        ("u", quad.u.to_string()),
        ("eps", quad.eps.to_string()),
        ("e_k", quad.e_k.to_string()),
        ("e_1", quad.e_1.to_string()),
        ("magsgn", format!("[{}]", quad.magsgn.map(format_field).join(","))),
        ("mel", format_mel_step(quad.mel)),
        ("codeword", format_field(quad.codeword)),
        ("pair_mel", format_mel_step(quad.pair_mel)),
        ("pair_u_code", format_field(quad.pair_u_code)),
    ])
}

/// Encodes `samples`, which are rows of `width`, and prints the vector.
fn print_vector(name: &str, samples: &[i32], width: usize, coding: Coding) -> Result<(), Box<dyn Error>> {
    if width == 0 || !samples.len().is_multiple_of(width) {
        return Err(format!("{} samples are not complete rows of width {width}", samples.len()).into());
    }
    let shape = Shape::new(width, samples.len() / width)?;
    let block = Block::new(samples, shape, width)?;
    let mut coder = Portable::new();
    let mut slots = [[0; SLOT_LEN]; 2];
    let trace = coder.trace(&block, coding, &mut slots)?;
    let quads: Vec<_> = trace.quads().map(format_quad).collect();
    let exponent_count = shape.quad_column_count() + 1;
    let vector = format_object(&[
        ("name", format!("{name:?}")),
        ("width", width.to_string()),
        ("height", shape.height().to_string()),
        ("planes", coding.planes.to_string()),
        ("cleanup_plane", coding.cleanup_plane.to_string()),
        ("passes", coding.passes.to_string()),
        ("samples", format!("{samples:?}")),
        ("cleanup", format!("{:?}", format_hex(trace.segments.cleanup))),
        ("refinement", format!("{:?}", format_hex(trace.segments.refinement[0]))),
        ("magsgn_len", trace.bytes.magsgn.len().to_string()),
        ("mel_len", trace.bytes.mel.len().to_string()),
        ("vlc_len", trace.bytes.vlc.len().to_string()),
        ("magsgn_bits", format!("{:?}", format_bits(trace.bits.magsgn))),
        ("mel_bits", format!("{:?}", format_bits(trace.bits.mel))),
        ("vlc_bits", format!("{:?}", format_bits(trace.bits.vlc))),
        ("e", format!("{:?}", &coder.e()[..exponent_count])),
        ("cx", format!("{:?}", &coder.cx()[..exponent_count])),
        ("depot", format!("{:?}", &coder.depot()[..width.div_ceil(4)])),
        ("quads", format!("[{}]", quads.join(","))),
    ]);
    Ok(writeln!(std::io::stdout(), "{vector}")?)
}

/// Computes a sample below `2^planes` in magnitude from 32 random bits.
type Distribution = fn(random: u32, planes: u8) -> i32;

/// Prints a block of each distribution for several shapes and codings.
fn print_fixed_set() -> Result<(), Box<dyn Error>> {
    fn generate_dense(random: u32, planes: u8) -> i32 {
        (random as i32 >> (32 - planes)) / (1 << (random % u32::from(planes)))
    }
    let distributions: [(&str, Distribution); 4] = [
        ("zero", |_, _| 0),
        ("dense", generate_dense),
        ("sparse", |random, planes| if random % 61 == 0 { generate_dense(random, planes) } else { 0 }),
        // All MagSgn bits of a negative power of two are 1, which causes stuffing.
        ("ones", |_, planes| -1 << (planes - 1)),
    ];
    let truncated = |passes| Coding { planes: 12, cleanup_plane: 2, passes, causal: false };
    let mut state = 1u32;
    for (width, height) in [(1, 1), (4, 2), (5, 7), (32, 32), (1024, 4)] {
        for coding in [Coding::lossless(8), Coding::lossless(31), truncated(2), truncated(3)] {
            for (distribution_name, distribution) in distributions {
                let generate_sample = |_| {
                    // Marsaglia's xorshift generator.
                    state ^= state << 13;
                    state ^= state >> 17;
                    state ^= state << 5;
                    distribution(state, coding.planes)
                };
                let samples: Vec<_> = (0..width * height).map(generate_sample).collect();
                let name = format!("{distribution_name}-{width}x{height}-{}-{}", coding.planes, coding.passes);
                print_vector(&name, &samples, width, coding)?;
            }
        }
    }
    Ok(())
}

fn parse_integer<T: std::str::FromStr>(name: &str, text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("{name} must be an integer of type {}, got {text:?}", std::any::type_name::<T>()))
}

fn print_vectors(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    match arguments {
        [] => print_fixed_set(),
        [width, planes, cleanup_plane, passes] => {
            let coding = Coding {
                planes: parse_integer("PLANES", planes)?,
                cleanup_plane: parse_integer("CLEANUP_PLANE", cleanup_plane)?,
                passes: parse_integer("PASSES", passes)?,
                causal: false,
            };
            let width = parse_integer("WIDTH", width)?;
            let text = std::io::read_to_string(std::io::stdin())?;
            let samples: Result<Vec<_>, _> =
                text.split_whitespace().map(|word| parse_integer("a sample", word)).collect();
            print_vector("stdin", &samples?, width, coding)
        }
        _ => Err(format!("expected no arguments or WIDTH PLANES CLEANUP_PLANE PASSES, got {arguments:?}").into()),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let Err(error) = print_vectors(&arguments) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
