//! The GPU decoder produces the same samples and errors as the CPU decoder.

mod blocks;
mod driver;
mod images;

use jphast::{Backend, Decoder, GpuOptions};

fn make_decoder(backend: Backend) -> Decoder {
    Decoder::new().backend(backend)
}

/// Returns options that always select the GPU, with about one small tile per batch.
fn always_gpu_options() -> GpuOptions {
    crate::device::make_always_gpu_options(1500)
}
