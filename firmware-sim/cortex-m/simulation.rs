//! Runs the simulated board under QEMU, and measures its memory use and instruction count.
//!
//! Through semihosting, it reads the host's files `config` and `frames`, and writes `store`, `datagrams`, `reports` and
//! `usage`.

use super::counter::InstructionCounter;
use super::usage::{flash_bytes, measure_stack_peak, static_bytes};
use defmt_semihosting as _;
use jphast_firmware_sim::board::{self, FrameReport, HostIo, ResourceUsage, SimulationConfig};
use jphast_firmware_sim::firmware::{Page, StoreError};
use semihosting::fs::{File, OpenOptions};
use semihosting::io::{Read, Seek, SeekFrom, Write};

const EXIT_FIRMWARE_ERROR: i32 = 1;
/// The exit status after a panic or an error from the host's files.
const EXIT_FATAL: i32 = 2;

struct SemihostingIo {
    frames: File,
    store: File,
    store_len: u32,
    datagrams: File,
    reports: File,
    lines_per_frame: u32,
    counter: InstructionCounter,
}

#[panic_handler]
fn exit_on_panic(_: &core::panic::PanicInfo) -> ! {
    semihosting::process::exit(EXIT_FATAL)
}

/// Unlike `unwrap`, this does not link the code that formats `E`.
fn unwrap_or_exit<T, E>(result: Result<T, E>) -> T {
    result.unwrap_or_else(|_| semihosting::process::exit(EXIT_FATAL))
}

fn seek_to(file: &mut File, offset: u64) -> &mut File {
    unwrap_or_exit(file.seek(SeekFrom::Start(offset)));
    file
}

impl HostIo for SemihostingIo {
    fn read_line(&mut self, frame_index: u32, line_index: u32, line: &mut [u8]) {
        let offset = u64::from(frame_index * self.lines_per_frame + line_index) * line.len() as u64;
        unwrap_or_exit(seek_to(&mut self.frames, offset).read_exact(line));
    }

    fn read_store(&mut self, offset: u32, bytes: &mut [u8]) {
        if offset < self.store_len {
            unwrap_or_exit(seek_to(&mut self.store, offset.into()).read_exact(bytes));
        } else {
            bytes.fill(0xFF);
        }
    }

    fn write_store(&mut self, offset: u32, page: &Page) {
        unwrap_or_exit(seek_to(&mut self.store, offset.into()).write_all(page));
        self.store_len = self.store_len.max(offset + page.len() as u32);
    }

    fn send_datagram(&mut self, datagram: &[u8]) -> Result<(), StoreError> {
        unwrap_or_exit(self.datagrams.write_all(&(datagram.len() as u16).to_be_bytes()));
        self.datagrams.write_all(datagram).or(Err(StoreError::Bus))
    }

    fn report_frame(&mut self, report: FrameReport) {
        unwrap_or_exit(self.reports.write_all(bytemuck::bytes_of(&report)));
    }

    fn read_instruction_count(&mut self) -> u64 {
        self.counter.read()
    }
}

/// This is not inlined, so that its stack frame is created after the stack has been filled with the pattern.
#[inline(never)]
fn run_board(memory_pool: &mut [u8], usage: &mut ResourceUsage) {
    let mut config_bytes = [0; size_of::<SimulationConfig>()];
    unwrap_or_exit(unwrap_or_exit(File::open(c"config")).read_exact(&mut config_bytes));
    let config: SimulationConfig = unwrap_or_exit(bytemuck::checked::try_pod_read_unaligned(&config_bytes));
    let mut host = SemihostingIo {
        frames: unwrap_or_exit(File::open(c"frames")),
        store: unwrap_or_exit(OpenOptions::new().read(true).write(true).create(true).truncate(true).open(c"store")),
        store_len: 0,
        datagrams: unwrap_or_exit(File::create(c"datagrams")),
        reports: unwrap_or_exit(File::create(c"reports")),
        lines_per_frame: config.line_count(),
        counter: InstructionCounter::start(),
    };
    // The host has checked that both fit in the pool.
    let (line_buffers, remaining_pool) = memory_pool.split_at_mut(config.line_buffers_len());
    let workspace = &mut remaining_pool[..config.workspace_len()];
    match board::run::<super::Coefficient>(config, &mut host, workspace, line_buffers) {
        Ok(board_usage) => *usage = board_usage,
        Err(error) => {
            defmt::error!("{}", error);
            semihosting::process::exit(EXIT_FIRMWARE_ERROR)
        }
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut MEMORY_POOL: [u8; SimulationConfig::MEMORY_POOL_LEN] = [0; _];
    let mut usage = ResourceUsage::default();
    let stack_bytes = measure_stack_peak(|| run_board(MEMORY_POOL, &mut usage));
    usage.stack_bytes = stack_bytes;
    usage.static_bytes = static_bytes() - SimulationConfig::MEMORY_POOL_LEN as u64;
    usage.flash_bytes = flash_bytes();
    unwrap_or_exit(unwrap_or_exit(File::create(c"usage")).write_all(bytemuck::bytes_of(&usage)));
    semihosting::process::exit(0)
}
