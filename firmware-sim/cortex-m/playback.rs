//! Decodes a frame from flash on a Cortex-M, and measures the cost. `firmware-sim/play-on-qemu` runs it.
//!
//! Through semihosting, the host's file `frame` is the flash, and `request` has `reduce` and the RAM for the workspace
//! as decimal numbers. The program writes each output row to `samples`, and its measurements to `report`.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(target_os = "none")]
mod counter;
#[cfg(target_os = "none")]
mod usage;

#[cfg(target_os = "none")]
mod program {
    use super::counter::InstructionCounter;
    use super::usage::{flash_bytes, measure_stack_peak, static_bytes};
    use defmt_semihosting as _;
    use embedded_storage::nor_flash::{ErrorType, NorFlashErrorKind, ReadNorFlash};
    use jphast_core::playback::{Decoder, read_info};
    use jphast_core::{DecodeError, Sample};
    use jphast_firmware_sim::firmware::FlashFrame;
    use semihosting::fs::File;
    use semihosting::io::{Read, Seek, SeekFrom, Write};

    const EXIT_DECODE_ERROR: i32 = 1;
    /// The exit status after a panic or an error from the host's files.
    const EXIT_FATAL: i32 = 2;
    /// The workspace and the output row take their measured lengths from this pool.
    const POOL_LEN: usize = 2 << 20;

    /// `play-on-qemu` names the fields in this order.
    #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Report {
        workspace_bytes: u64,
        row_bytes: u64,
        static_bytes: u64,
        stack_bytes: u64,
        flash_bytes: u64,
        sample_count: u64,
        instruction_count: u64,
        bytes_read: u64,
        read_count: u64,
    }

    /// A flash that counts its reads.
    struct HostFlash {
        file: File,
        len: usize,
        bytes_read: u64,
        read_count: u64,
    }

    impl ErrorType for HostFlash {
        type Error = NorFlashErrorKind;
    }

    impl ReadNorFlash for HostFlash {
        const READ_SIZE: usize = 1;

        fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
            self.bytes_read += bytes.len() as u64;
            self.read_count += 1;
            let result = self.file.seek(SeekFrom::Start(offset.into())).and_then(|_| self.file.read_exact(bytes));
            result.map_err(|_| NorFlashErrorKind::Other)
        }

        fn capacity(&self) -> usize {
            self.len
        }
    }

    /// Unlike `unwrap`, this does not link the code that formats `E`.
    fn unwrap_or_exit<T, E>(result: Result<T, E>) -> T {
        result.unwrap_or_else(|_| semihosting::process::exit(EXIT_FATAL))
    }

    fn read_request() -> (u8, u64) {
        let mut bytes = [0; 32];
        let len = unwrap_or_exit(unwrap_or_exit(File::open(c"request")).read(&mut bytes));
        let mut numbers = bytes[..len]
            .split(u8::is_ascii_whitespace)
            .map(|digits| digits.iter().fold(0, |number, digit| 10 * number + u64::from(digit - b'0')));
        (numbers.next().unwrap_or(0) as u8, numbers.next().unwrap_or(0))
    }

    /// Writes the rows as the decoder returns them: two lines of a Bayer image, one line of interleaved pixels, or the
    /// line of each subsampled component that has one.
    fn play_rows<T: Sample>(
        decoder: &mut Decoder,
        memory: &mut [T],
        counter: &mut InstructionCounter,
        report: &mut Report,
    ) -> Result<(), DecodeError> {
        let image = &decoder.info().image;
        let width = image.width as usize;
        // For each plane, its number of samples and its vertical subsampling.
        let shapes: heapless::Vec<(usize, u32), 4> = match image.colour.bayer_pattern() {
            Some(_) => [(width, 1); 2].into_iter().collect(),
            None if image.components.iter().all(|component| component.subsampling == [1, 1]) => {
                [(width * image.components.len(), 1)].into_iter().collect()
            }
            None => (image.components.iter())
                .map(|&component| (image.size_of(component)[0] as usize, component.subsampling[1].into()))
                .collect(),
        };
        let mut unused = memory;
        let mut planes: heapless::Vec<&mut [T], 4> =
            shapes.iter().map(|&(len, _)| unwrap_or_exit(unused.split_off_mut(..len).ok_or(()))).collect();
        report.row_bytes = planes.iter().map(|plane| size_of_val(*plane) as u64).sum();
        let mut output = unwrap_or_exit(File::create(c"samples"));
        for y in 0..decoder.rows_left() {
            let start = counter.read();
            decoder.pull_row(&mut planes)?;
            report.instruction_count += counter.read() - start;
            for (plane, _) in planes.iter().zip(&shapes).filter(|(_, (_, subsampling))| y % subsampling == 0) {
                unwrap_or_exit(output.write_all(bytemuck::cast_slice(plane)));
                report.sample_count += plane.len() as u64;
            }
        }
        Ok(())
    }

    /// This is not inlined, so that its stack frame is created after the stack has been filled with the pattern.
    #[inline(never)]
    fn play_frame(pool: &mut [u32], report: &mut Report) -> Result<(), DecodeError> {
        let (reduce, available_len) = read_request();
        let file = unwrap_or_exit(File::open(c"frame"));
        let len = unwrap_or_exit(file.metadata()).len();
        let mut flash = HostFlash { file, len: len as usize, bytes_read: 0, read_count: 0 };
        let (workspace, row) = pool.split_at_mut(pool.len() * 7 / 8);
        let workspace: &mut [u8] = bytemuck::cast_slice_mut(workspace);
        let info = read_info(&mut FlashFrame::new(&mut flash, 0, len as u32), reduce, workspace)?;
        report.workspace_bytes = info.workspace_len.max.min(available_len).min(workspace.len() as u64);
        // A firmware that knows its setup does not call `read_info`.
        flash.bytes_read = 0;
        flash.read_count = 0;

        let mut counter = InstructionCounter::start();
        let mut frame = FlashFrame::new(&mut flash, 0, len as u32);
        let decoder = &mut Decoder::new(&mut frame, reduce, &mut workspace[..report.workspace_bytes as usize])?;
        report.instruction_count = counter.read();
        match info.image.components.iter().all(|component| component.depth <= 8) {
            true => play_rows::<u8>(decoder, bytemuck::cast_slice_mut(row), &mut counter, report)?,
            false => play_rows::<u16>(decoder, bytemuck::cast_slice_mut(row), &mut counter, report)?,
        }
        report.bytes_read = flash.bytes_read;
        report.read_count = flash.read_count;
        Ok(())
    }

    #[cortex_m_rt::entry]
    fn main() -> ! {
        static mut POOL: [u32; POOL_LEN / size_of::<u32>()] = [0; _];
        let mut report = Report::default();
        let mut result = Ok(());
        let stack_bytes = measure_stack_peak(|| result = play_frame(POOL, &mut report));
        if result.is_err() {
            semihosting::process::exit(EXIT_DECODE_ERROR)
        }
        report.stack_bytes = stack_bytes;
        report.static_bytes = static_bytes() - POOL_LEN as u64;
        report.flash_bytes = flash_bytes();
        unwrap_or_exit(unwrap_or_exit(File::create(c"report")).write_all(bytemuck::bytes_of(&report)));
        semihosting::process::exit(0)
    }

    #[panic_handler]
    fn exit_on_panic(_: &core::panic::PanicInfo) -> ! {
        semihosting::process::exit(EXIT_FATAL)
    }
}

#[cfg(not(target_os = "none"))]
fn main() {
    panic!("this program is for a Cortex-M");
}
