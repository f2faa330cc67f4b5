//! The CUDA kernels of jphast. On the host this crate provides their parameter types and their PTX. Built for
//! `nvptx64`, by `kernels/build-ptx`, it compiles to the kernels.
//!
//! A batch is a set of work items (tiles of any images, or block lists) in one device allocation. The host
//! uploads tables of jobs into that allocation, and passes their offsets to every launch as [`BatchParams`]. Each
//! launch sees the results of the earlier ones: all except `gather` are on the batch's compute stream, and `gather`
//! runs on its copy stream, after the host has read the packet lengths and computed the offsets. [`Kernel`] gives each
//! kernel's thread mapping.
//!
//! | Encoding | Reads | Writes |
//! |---|---|---|
//! | `transform_*`, for each level | [`AnalysisJob`], samples or an LL subband | Quantised subbands, and the next LL |
//! | `code_blocks` | [`BandJob`], subbands | Unterminated bit streams in slots, [`BlockState`] |
//! | `finish_blocks` | [`BlockState`], slots | MEL, the terminated streams and their lengths |
//! | `build_tag_trees` | [`PacketJob`], [`BlockState`] | Tag-tree nodes |
//! | `code_headers` | [`PacketJob`], [`BlockState`], tag-tree nodes | [`BlockHeader`] |
//! | `join_headers` | [`PacketJob`], [`BlockHeader`] | Packet headers and packet lengths |
//! | `gather` | Packet offsets, which the host computes from those lengths | The packets in the output |
//!
//! | Decoding | Reads | Writes |
//! |---|---|---|
//! | `read_quads` | [`HtSetJob`], MEL and VLC bytes | Two bytes for each quad |
//! | `read_magsgn` | [`HtSetJob`], those bytes, MagSgn bytes | Coefficients |
//! | `refine_blocks` | [`HtSetJob`], SigProp and MagRef bytes | Refined coefficients |
//! | `synthesise_*`, for each level | [`SynthesisJob`], subbands | The next LL subband, or samples |

#![no_std]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(abi_ptx, stdarch_nvptx, asm_experimental_arch, link_llvm_intrinsics),
    expect(internal_features, reason = "LLVM treats only its intrinsics as convergent")
)]

#[cfg(target_arch = "nvptx64")]
mod device;
mod kernel;
mod params;

pub use kernel::Kernel;
pub use params::*;

/// The encoder's kernels, for compute capability 7.5 and later.
#[cfg(not(target_arch = "nvptx64"))]
pub const ENCODE_PTX: &str = include_str!("../encode.ptx");
/// The decoder's kernels. They are a separate module so that the CUDA driver compiles only the direction in use.
#[cfg(not(target_arch = "nvptx64"))]
pub const DECODE_PTX: &str = include_str!("../decode.ptx");

/// Threads in a warp.
pub const WARP_SIZE: u32 = 32;
/// Threads in each thread block. Its warps are independent: no kernel has a block-wide barrier.
pub const THREADS_PER_BLOCK: u32 = 4 * WARP_SIZE;
