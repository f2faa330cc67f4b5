//! A program with only the encoder, to measure its flash size. `black_box` hides the setup from the optimiser, so the
//! program includes the code for every packing, every pixel format and the byte limit.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(target_os = "none")]
mod program {
    use core::hint::black_box;
    use jphast_core::camera::{Encoder, Error, Packing, Pixels, Setup};
    use jphast_core::{Bayer, Simd};

    const SETUP: Setup = Setup::new(1920, 1080, Pixels::Bayer(Bayer::Rggb), Packing::Raw12);

    fn run_encoder(workspace: &mut [u8]) -> Result<(), Error> {
        let mut encoder = Encoder::<i16>::new(black_box(&SETUP), Simd::Scalar, workspace)?;
        black_box(encoder.encode(black_box(&[]), black_box(&mut []))?);
        encoder.restart();
        black_box(encoder);
        Ok(())
    }

    #[cortex_m_rt::entry]
    fn main() -> ! {
        static mut WORKSPACE: [u8; SETUP.workspace_len(Simd::Scalar)] = [0; _];
        semihosting::process::exit(run_encoder(WORKSPACE).is_err().into())
    }

    #[panic_handler]
    fn exit_on_panic(_: &core::panic::PanicInfo) -> ! {
        semihosting::process::exit(2)
    }
}

#[cfg(not(target_os = "none"))]
fn main() {
    panic!("this program is for a Cortex-M");
}
