//! The flash driver on the simulated chip, and logs that earlier releases wrote.

use embedded_hal::spi::{self, Operation, SpiDevice};
use embedded_storage::nor_flash::{NorFlash, NorFlashErrorKind, ReadNorFlash};
use jphast_firmware_sim::board::{self, Fault, FrameReport, HostIo, NorChip, RtpConfig, SimulationConfig};
use jphast_firmware_sim::firmware::{Flash, FrameStatus, PAGE_LEN, Page, Store, StoreError, W25q, log, nor};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::convert::Infallible;

const ERASED_PAGE: Page = [0xFF; PAGE_LEN];
const GREY_FORMAT_INDEX: u8 = 4;

/// Frames 0, 2 and 3 of [`CONFIG`], as the firmware of commit 106ea75 stored them. Power failed during frame 1.
const RELEASED_LOG: &[u8] = include_bytes!("../released/106ea75.flash");

const CONFIG: SimulationConfig = SimulationConfig {
    max_frame_bytes: SimulationConfig::NO_LIMIT,
    width: 32,
    height: 64,
    pixel_format_index: GREY_FORMAT_INDEX,
    packing_index: 0,
    depth: 8,
    is_msb_aligned: false,
    line_stride: 0,
    quality: 0,
    is_low_memory: false,
    levels: 2,
    stripe: 8,
    frame_count: 2,
    line_us: 1000,
    store_page_count: 256,
    fault: Fault::None,
    fault_frame_index: 0,
    line_buffer_count: 12,
    uses_link: 0,
    rtp: RtpConfig::OFF,
    wraps: 0,
    metadata_capacity: 0,
};

fn generate_sample(frame: u32, x: u32, y: u32) -> u8 {
    (x * x + 7 * y * x + 31 * frame) as u8
}

/// The memory array of a chip, and the frames of a run. It fails the test if a page is programmed twice.
#[derive(Default)]
struct ChipMemory {
    pages: BTreeMap<u32, Page>,
    reports: Vec<FrameReport>,
}

impl ChipMemory {
    fn with_pages_at(first_index: u32, bytes: &[u8]) -> Self {
        Self { pages: (first_index..).zip(bytes.as_chunks().0.iter().copied()).collect(), reports: Vec::new() }
    }

    fn run_board(&mut self, config: SimulationConfig) {
        let mut workspace = vec![0; config.workspace_len()];
        let mut line_buffers = vec![0; config.line_buffers_len()];
        board::run::<i16>(config, self, &mut workspace, &mut line_buffers).unwrap();
    }

    fn dump(&self) -> Vec<u8> {
        let page_count = self.pages.last_key_value().map_or(0, |(index, _)| index + 1);
        (0..page_count).flat_map(|index| *self.pages.get(&index).unwrap_or(&ERASED_PAGE)).collect()
    }

    /// Returns the numbers of the frames that the firmware reported as lossless.
    fn stored_frame_numbers(&self) -> Vec<u32> {
        let stored = self.reports.iter().filter(|report| report.status == FrameStatus::Lossless);
        stored.map(|report| report.frame_number).collect()
    }

    fn logged_frame_numbers(&self) -> Vec<u32> {
        log::frames(&self.dump()).map(|(frame_number, _)| frame_number).collect()
    }
}

impl HostIo for ChipMemory {
    fn read_line(&mut self, frame: u32, y: u32, line: &mut [u8]) {
        (0..).zip(line).for_each(|(x, sample)| *sample = generate_sample(frame, x, y));
    }

    fn read_store(&mut self, offset: u32, bytes: &mut [u8]) {
        let page = self.pages.get(&(offset / PAGE_LEN as u32)).unwrap_or(&ERASED_PAGE);
        bytes.copy_from_slice(&page[offset as usize % PAGE_LEN..][..bytes.len()]);
    }

    fn write_store(&mut self, offset: u32, page: &Page) {
        let index = offset / PAGE_LEN as u32;
        if *page == ERASED_PAGE {
            self.pages.remove(&index);
        } else {
            assert_eq!(self.pages.insert(index, *page), None, "programmed again at {offset}");
        }
    }

    fn report_frame(&mut self, report: FrameReport) {
        self.reports.push(report);
    }
}

/// An SPI bus with a chip, on which each transaction takes 20 µs.
struct ChipBus<'fault> {
    chip: NorChip,
    memory: ChipMemory,
    now_ns: u64,
    fault: &'fault Cell<Fault>,
}

impl<'fault> ChipBus<'fault> {
    fn new(size_log2: u32, memory: ChipMemory, fault: &'fault Cell<Fault>) -> Self {
        Self { chip: NorChip::new(size_log2, 0), memory, now_ns: 0, fault }
    }

    fn query<const LEN: usize>(&mut self, command: &[u8]) -> [u8; LEN] {
        let mut response = [0; LEN];
        self.transaction(&mut [Operation::Write(command), Operation::Read(&mut response)]).unwrap();
        response
    }
}

impl spi::ErrorType for ChipBus<'_> {
    type Error = Infallible;
}

impl SpiDevice for ChipBus<'_> {
    fn transaction(&mut self, operations: &mut [Operation<u8>]) -> Result<(), Infallible> {
        self.now_ns += 20_000;
        self.chip.run_transaction(operations, self.now_ns, self.fault.get(), &mut self.memory);
        Ok(())
    }
}

fn store_page(flash: &mut impl Store, page: &Page) -> Result<(), StoreError> {
    flash.append(page)?;
    std::iter::repeat_with(|| flash.check_ready()).take(1000).find(|result| *result != Err(StoreError::Busy)).unwrap()
}

#[test]
fn simulated_chip_ignores_same_commands_as_real_chip() {
    let fault = Cell::new(Fault::None);
    let mut bus = ChipBus::new(24, ChipMemory::default(), &fault);
    let program = [nor::PROGRAM_3_BYTE, 0, 0, 0xFF, 1, 2];
    let try_program = |bus: &mut ChipBus, command: &[u8]| {
        bus.write(&[nor::WRITE_ENABLE]).unwrap();
        bus.write(command).unwrap();
        !bus.memory.pages.is_empty()
    };
    assert!(!try_program(&mut bus, &program), "just after power-up");
    bus.now_ns = 10_000_000;
    bus.write(&program).unwrap();
    assert!(bus.memory.pages.is_empty(), "without the write-enable latch");
    assert!(!try_program(&mut bus, &[nor::PROGRAM_4_BYTE, 0, 0, 0, 0, 1]), "with a 4-byte address");
    fault.set(Fault::WriteProtect);
    assert!(!try_program(&mut bus, &program), "while protected");
    fault.set(Fault::None);
    assert!(try_program(&mut bus, &program));

    let read = [nor::READ_3_BYTE, 0, 0, 0];
    assert_eq!(bus.query(&[nor::READ_STATUS]), [nor::BUSY | nor::WEL]);
    assert_eq!(bus.query(&[nor::READ_JEDEC_ID]), [0xFF; 3]);
    assert_eq!(bus.query(&read), ERASED_PAGE);
    bus.now_ns += 1_000_000;
    assert_eq!(bus.query(&[nor::READ_STATUS]), [0]);
    assert_eq!(bus.query(&[nor::READ_JEDEC_ID]), [0xEF, 0x40, 0x18]);
    let page: Page = bus.query(&read);
    assert_eq!([page[255], page[0], page[1]], [1, 2, 0xFF]);
}

#[test]
fn mount_waits_for_page_program_in_progress() {
    let fault = Cell::new(Fault::None);
    let mut bus = ChipBus::new(20, ChipMemory::with_pages_at(0, RELEASED_LOG), &fault);
    let used_pages = Flash::mount(&mut bus, 4096).unwrap().0.used_pages;
    let [_, a2, a1, a0] = (used_pages * PAGE_LEN as u32).to_be_bytes();
    bus.write(&[nor::WRITE_ENABLE]).unwrap();
    bus.write(&[nor::PROGRAM_3_BYTE, a2, a1, a0, 1]).unwrap();
    let (flash, next_frame_number) = Flash::mount(&mut bus, 4096).unwrap();
    assert_eq!(flash.used_pages, used_pages + 1);
    assert_eq!(next_frame_number, 5);

    fault.set(Fault::Stall);
    assert_eq!(Flash::mount(&mut bus, 4096).err(), Some(StoreError::Busy));
}

#[test]
fn mount_rejects_a_bus_without_a_chip() {
    struct FloatingBus {
        level: u8,
    }

    impl spi::ErrorType for FloatingBus {
        type Error = Infallible;
    }

    impl SpiDevice for FloatingBus {
        fn transaction(&mut self, operations: &mut [Operation<u8>]) -> Result<(), Infallible> {
            if let Some(Operation::Read(bytes)) = operations.last_mut() {
                bytes.fill(self.level);
            }
            Ok(())
        }
    }

    for level in [0x00, 0xFF] {
        assert_eq!(Flash::mount(FloatingBus { level }, 4096).err(), Some(StoreError::UnknownChip([level; 3])));
    }
}

#[test]
fn uses_last_page_of_each_chip_size_without_wrapping() {
    let fault = Cell::new(Fault::None);
    for size_log2 in [16, 24, 25, 26, 28] {
        let page_count = 1 << (size_log2 - 8);
        let mut bus = ChipBus::new(size_log2, ChipMemory::default(), &fault);
        let (mut flash, _) = Flash::mount(&mut bus, u32::MAX).unwrap();
        flash.used_pages = page_count - 1;
        assert_eq!(store_page(&mut flash, &[1; PAGE_LEN]), Ok(()));
        assert_eq!(store_page(&mut flash, &[2; PAGE_LEN]), Err(StoreError::Full));
        assert_eq!(bus.memory.pages, [(page_count - 1, [1; PAGE_LEN])].into());
    }
}

#[test]
fn reports_failed_page_and_leaves_no_gap() {
    let fault = Cell::new(Fault::None);
    let mut bus = ChipBus::new(16, ChipMemory::default(), &fault);
    let (mut flash, _) = Flash::mount(&mut bus, 256).unwrap();
    for (injected, expected) in [
        (Fault::WriteProtect, Err(StoreError::WriteProtected)),
        (Fault::WornCells, Err(StoreError::Corrupted)),
        (Fault::None, Ok(())),
    ] {
        fault.set(injected);
        assert_eq!(store_page(&mut flash, &[2; PAGE_LEN]), expected);
    }
    assert_eq!(bus.memory.pages, [(0, [3; PAGE_LEN]), (1, [2; PAGE_LEN])].into());
}

#[test]
fn driver_writes_across_pages_and_erases_exact_range() {
    let fault = Cell::new(Fault::None);
    // The chips have 3-byte and 4-byte addresses. The range has a sector, a block and another sector.
    for (size_log2, base) in [(20, 0), (25, 1 << 24)] {
        let memory = ChipMemory::with_pages_at(base / 256, &[1; 3 << 16]);
        let mut bus = ChipBus::new(size_log2, memory, &fault);
        let mut chip = W25q::new(&mut bus).unwrap();
        chip.erase(base + 0xF000, base + 0x2_1000).unwrap();
        chip.write(base + 0xF0FF, &[2, 3]).unwrap();
        let mut bytes = [0; 2];
        chip.read(base + 0xF100, &mut bytes).unwrap();
        assert_eq!(bytes, [3, 0xFF]);

        assert_eq!(chip.erase(base + 1, base + 4096), Err(StoreError::Flash(NorFlashErrorKind::NotAligned)));
        assert_eq!(chip.write((1 << size_log2) - 1, &[0; 2]), Err(StoreError::Flash(NorFlashErrorKind::OutOfBounds)));
        for (injected, expected) in
            [(Fault::WriteProtect, StoreError::WriteProtected), (Fault::Stall, StoreError::Busy)]
        {
            fault.set(injected);
            assert_eq!(chip.erase(base, base + 4096), Err(expected));
            assert_eq!(chip.write(base + 0x1_0000, &[0]), Err(expected));
        }
        assert_eq!(chip.read(base, &mut bytes), Err(StoreError::Busy));
        fault.set(Fault::None);
        let expected_indices = (0..0xF2).chain(0x210..0x300).map(|index| base / 256 + index);
        assert!(bus.memory.pages.keys().copied().eq(expected_indices));
        assert!(bus.now_ns < 300_000_000, "the block was erased as sectors");
    }
}

#[test]
fn continues_released_log_with_wrapping() {
    let mut memory = ChipMemory::with_pages_at(0, RELEASED_LOG);
    let config = SimulationConfig { wraps: 1, store_page_count: 128, ..CONFIG };
    memory.run_board(config);
    assert_eq!(memory.logged_frame_numbers(), [0, 2, 3, 4, 5]);

    memory.run_board(SimulationConfig { frame_count: 20, ..config });
    assert_eq!(memory.stored_frame_numbers(), Vec::from_iter(4..26));
    let mut store = memory.dump();
    store.resize(128 * PAGE_LEN, 0xFF);
    log::rotate_to_oldest(&mut store);
    let frame_numbers: Vec<_> = log::frames(&store).map(|(frame_number, _)| frame_number).collect();
    assert!(frame_numbers.len() >= 8, "{frame_numbers:?}");
    assert_eq!(frame_numbers, Vec::from_iter(26 - frame_numbers.len() as u32..26));
}

#[test]
fn reads_and_extends_released_log() {
    let mut memory = ChipMemory::with_pages_at(0, RELEASED_LOG);
    memory.run_board(CONFIG);
    assert_eq!(memory.stored_frame_numbers(), [4, 5]);
    assert_eq!(memory.logged_frame_numbers(), [0, 2, 3, 4, 5]);
    for (frame, codestream) in log::frames(&memory.dump()) {
        let expected = (0..CONFIG.width * CONFIG.height)
            .map(|index| generate_sample(frame % 4, index % CONFIG.width, index / CONFIG.width));
        assert!(jphast::decode::<u8>(codestream).unwrap().samples().iter().copied().eq(expected), "frame {frame}");
    }
}

/// A log starts late if its chip ignored the first pages. [`ChipMemory`] checks that no page is programmed over.
#[test]
fn preserves_frames_after_gap() {
    let mut dropped_count = 0;
    for gap_len in [1, 10, 63, 64, 100, 130] {
        let mut memory = ChipMemory::with_pages_at(gap_len, RELEASED_LOG);
        memory.run_board(SimulationConfig { frame_count: 20, store_page_count: 1024, ..CONFIG });
        let mut expected = memory.stored_frame_numbers();
        expected.extend([0, 2, 3]);
        let mut actual = memory.logged_frame_numbers();
        expected.sort();
        actual.sort();
        assert_eq!(actual, expected, "a gap of {gap_len} pages");
        // `mount` does not see past a gap of 64 pages, so the frame that runs into the old data is dropped.
        let dropped_in_run = 20 - memory.stored_frame_numbers().len();
        assert!(dropped_in_run <= usize::from(gap_len >= 64), "a gap of {gap_len} pages: {actual:?}");
        dropped_count += dropped_in_run;
    }
    assert!(dropped_count > 0, "no run has reached the frames behind its gap");
}
