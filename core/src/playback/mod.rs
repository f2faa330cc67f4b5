//! A decoder for microcontrollers. It reads a file from flash in small pieces, and outputs one row at a time.
//!
//! ```
//! use jphast_core::camera::{Packing, Pixels, Setup};
//! use jphast_core::playback::{Decoder, Source, WorkspaceLen};
//! use jphast_core::{Bayer, DecodeError};
//!
//! const SETUP: Setup = Setup::new(1920, 1080, Pixels::Bayer(Bayer::Rggb), Packing::Raw12);
//! /// Halving the size three times gives 240x135 RGB pixels.
//! const REDUCE: u8 = 3;
//! const WORKSPACE_LEN: usize = WorkspaceLen::for_setup(&SETUP, REDUCE).max as usize;
//!
//! fn show_thumbnail(
//!     frame: &mut dyn Source,
//!     workspace: &mut [u8; WORKSPACE_LEN],
//!     mut draw_line: impl FnMut(&[u16]),
//! ) -> Result<(), DecodeError> {
//!     let mut decoder = Decoder::new(frame, REDUCE, workspace)?;
//!     let mut line = [0; 240 * 3];
//!     while decoder.rows_left() > 0 {
//!         decoder.pull_row(&mut [&mut line])?;
//!         draw_line(&line);
//!     }
//!     Ok(())
//! }
//! # let result = show_thumbnail(&mut &b"GIF89a"[..], &mut [0; WORKSPACE_LEN], |_| {});
//! # assert_eq!(result, Err(DecodeError::NotJpeg2000));
//! ```
//!
//! It schedules the same parser, block decoder and transforms as [`crate::Decoder`], and gives the same samples. It
//! needs less memory for three reasons:
//!
//! - Packet headers are parsed only a few rows ahead of the output.
//! - Code-blocks are decoded one quad row at a time, directly from the file, so neither their bytes nor all their
//!   coefficients are stored.
//! - A wavelet level stores only the state of its lifting steps: two lines for 5/3, and four for 9/7.

mod decoder;
mod header;
mod lifting;
mod node;
mod packets;
mod sizes;
mod source;
mod subbands;
mod synthesis;

pub use decoder::Decoder;
pub use header::{Info, read_info};
pub use sizes::WorkspaceLen;
pub use source::Source;

/// Compiles the example of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/playback.md")]
struct Manual;

/// The maximum number of components: those of a Bayer image.
const MAX_COMPONENTS: usize = 4;
