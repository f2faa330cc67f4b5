//! Shows the encoder as an async task beside a periodic task with a deadline, on one stack and without preemption.
//! `firmware-sim/on-qemu --run cooperative` runs it, and succeeds if the deadline is met.
//!
//! The tasks need nothing from their executor. Here embassy-futures polls them in turn; in Embassy or RTIC, each would
//! be spawned, and the camera's DMA, the output and a timer would wake them.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(target_os = "none")]
mod counter;

#[cfg(target_os = "none")]
mod program {
    use super::counter::InstructionCounter;
    use core::cell::Cell;
    use defmt_semihosting as _;
    use embassy_futures::select::{Either, select};
    use embassy_futures::{block_on, yield_now};
    use jphast_core::Simd;
    use jphast_core::camera::{Encoder, Error, Packing, Pixels, Setup, Status};

    const LIMIT: u64 = 40_000;
    const SETUP: Setup = Setup::new(1920, 96, Pixels::Rgb, Packing::U8).with_limit(LIMIT);
    /// The stub sensor repeats this many lines of noise.
    const NOISE_LINE_COUNT: usize = 7;

    /// The time between runs of the periodic task, in instructions.
    const PERIOD: u64 = 200_000;
    /// The longest delay that it tolerates: one step of the encoder, and the task switches.
    const DEADLINE: u64 = 51_000;

    /// Encodes one frame, and lets other tasks run after each step.
    async fn encode_frame<'line>(
        encoder: &mut Encoder<'_, i16>,
        mut read_line: impl AsyncFnMut() -> &'line [u8],
        mut write_output: impl AsyncFnMut(&[u8]),
    ) -> Result<(), Error> {
        let mut input: &[u8] = &[];
        let mut output = [0; 256];
        loop {
            let step = encoder.encode_step(input, &mut output)?;
            input = &input[step.consumed..];
            if step.written > 0 {
                write_output(&output[..step.written]).await;
            }
            match step.status {
                Some(Status::NeedsInput) => input = read_line().await,
                Some(Status::Done { .. }) => return Ok(()),
                Some(Status::OutputFull) | None => {}
            }
            yield_now().await;
        }
    }

    /// Stands for a control loop. It records its runs, and the longest time for which it was not polled.
    async fn run_periodic_task(counter: &mut InstructionCounter, run_count: &Cell<u64>, max_delay: &Cell<u64>) {
        let mut last_poll = counter.read();
        let mut next_run = last_poll + PERIOD;
        loop {
            yield_now().await;
            let now = counter.read();
            // This bounds the task's lateness for any phase of its period.
            max_delay.set(max_delay.get().max(now - last_poll));
            last_poll = now;
            if now >= next_run {
                run_count.set(run_count.get() + 1);
                next_run += PERIOD;
            }
        }
    }

    #[cortex_m_rt::entry]
    fn main() -> ! {
        static mut WORKSPACE: [u8; SETUP.workspace_len(Simd::Scalar)] = [0; _];
        static mut NOISE: [u8; NOISE_LINE_COUNT * SETUP.line_len()] = [0; _];
        // The middle bits of a counter's cube serve as cheap noise.
        NOISE.iter_mut().zip(0u32..).for_each(|(byte, index)| *byte = (index.wrapping_pow(3) >> 13) as u8);
        let mut lines = NOISE.chunks(SETUP.line_len()).cycle();
        let mut frame_len = 0;
        let Ok(mut encoder) = Encoder::new(&SETUP, Simd::Scalar, WORKSPACE) else { panic!() };
        let read_line = async || lines.next().unwrap();
        let encoder_task = encode_frame(&mut encoder, read_line, async |bytes| frame_len += bytes.len() as u64);

        let mut counter = InstructionCounter::start();
        let run_count = Cell::new(0);
        let max_delay = Cell::new(0);
        let result = block_on(select(run_periodic_task(&mut counter, &run_count, &max_delay), encoder_task));

        let run_count = run_count.get();
        let max_delay = max_delay.get();
        semihosting::eprintln!("{frame_len} bytes; {run_count} runs, delayed by at most {max_delay} instructions");
        let is_encoded = matches!(result, Either::Second(Ok(()))) && (LIMIT / 2..=LIMIT).contains(&frame_len);
        semihosting::process::exit((!is_encoded || run_count == 0 || max_delay > DEADLINE).into())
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
