//! The log on a mock flash that enforces the contract of embedded-storage's `NorFlash`, and can lose power.

use embedded_storage::nor_flash::{
    ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash, check_erase, check_read, check_write,
};
use jphast_firmware_sim::firmware::{FlashLog, LogOptions, PAGE_LEN, Page, Store, StoreError, Wrap, log};

const FLASH_LEN: usize = 10 << 10;
/// The log has 32 pages, between two regions that it must not touch.
const LOG_RANGE: std::ops::Range<usize> = 1 << 10..9 << 10;
const OTHER_DATA: u8 = 0x55;
const LINEAR: LogOptions = LogOptions { offset: LOG_RANGE.start as u32, capacity_pages: 32, wrap: None };
const WRAPPING: LogOptions = LogOptions { wrap: Some(Wrap { erase_len: 1024, erase_ahead_len: 1280 }), ..LINEAR };

/// What an interrupted operation leaves. The trait allows any contents.
#[derive(Clone, Copy, Debug)]
enum TornContents {
    Unchanged,
    HalfComplete,
    Complete,
    Noise,
}

#[derive(Clone)]
struct MockNor<const WRITE_SIZE: usize = 32, const ERASE_SIZE: usize = 512> {
    bytes: Vec<u8>,
    /// For each byte, whether a completed erase is the last operation that has reached it.
    is_writable: Vec<bool>,
    /// The operations that succeed before power fails.
    remaining_operations: usize,
    torn_contents: TornContents,
    is_powered: bool,
    /// Erasing the unit at this offset fails.
    worn_offset: Option<u32>,
    erase_count: usize,
}

impl<const WRITE_SIZE: usize, const ERASE_SIZE: usize> MockNor<WRITE_SIZE, ERASE_SIZE> {
    fn new() -> Self {
        let offsets = 0..FLASH_LEN;
        Self {
            bytes: offsets.clone().map(|offset| if LOG_RANGE.contains(&offset) { 0xFF } else { OTHER_DATA }).collect(),
            is_writable: offsets.map(|offset| LOG_RANGE.contains(&offset)).collect(),
            remaining_operations: usize::MAX,
            torn_contents: TornContents::Unchanged,
            is_powered: true,
            worn_offset: None,
            erase_count: 0,
        }
    }

    /// Replaces the bytes at `offset` with `contents`, unless power fails.
    fn change(&mut self, offset: u32, contents: &[u8], is_erase: bool) -> Result<(), NorFlashErrorKind> {
        let range = offset as usize..offset as usize + contents.len();
        assert!(LOG_RANGE.start <= range.start && range.end <= LOG_RANGE.end, "{range:?} is outside the log");
        assert!(is_erase || !self.is_writable[range.clone()].contains(&false), "{range:?} is not safely erased");
        self.is_powered = self.remaining_operations > 0;
        self.remaining_operations = self.remaining_operations.wrapping_sub(1);
        let bytes = &mut self.bytes[range.clone()];
        let half_len = bytes.len() / 2;
        match if self.is_powered { TornContents::Complete } else { self.torn_contents } {
            TornContents::Unchanged => {}
            TornContents::HalfComplete => bytes[half_len..].copy_from_slice(&contents[half_len..]),
            TornContents::Complete => bytes.copy_from_slice(contents),
            TornContents::Noise => fastrand::Rng::with_seed(offset.into()).fill(bytes),
        }
        // No log can detect a write that has left no trace, so such a page counts as erased.
        let is_writable =
            if is_erase { self.is_powered } else { !self.is_powered && bytes.iter().all(|&byte| byte == 0xFF) };
        self.is_writable[range].fill(is_writable);
        if self.is_powered { Ok(()) } else { Err(NorFlashErrorKind::Other) }
    }

    /// Returns the frame numbers in the log from the oldest, and checks each frame's contents.
    fn list_frames(&self) -> Vec<u32> {
        let mut store = self.bytes[LOG_RANGE].to_vec();
        log::rotate_to_oldest(&mut store);
        let frames = log::frames(&store).inspect(|&(number, data)| assert!(data == build_frame(number), "{number}"));
        frames.map(|(number, _)| number).collect()
    }
}

impl<const WRITE_SIZE: usize, const ERASE_SIZE: usize> ErrorType for MockNor<WRITE_SIZE, ERASE_SIZE> {
    type Error = NorFlashErrorKind;
}

impl<const WRITE_SIZE: usize, const ERASE_SIZE: usize> ReadNorFlash for MockNor<WRITE_SIZE, ERASE_SIZE> {
    const READ_SIZE: usize = WRITE_SIZE;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), NorFlashErrorKind> {
        check_read(self, offset, bytes.len()).unwrap();
        bytes.copy_from_slice(&self.bytes[offset as usize..][..bytes.len()]);
        if self.is_powered { Ok(()) } else { Err(NorFlashErrorKind::Other) }
    }

    fn capacity(&self) -> usize {
        FLASH_LEN
    }
}

impl<const WRITE_SIZE: usize, const ERASE_SIZE: usize> NorFlash for MockNor<WRITE_SIZE, ERASE_SIZE> {
    const WRITE_SIZE: usize = WRITE_SIZE;
    const ERASE_SIZE: usize = ERASE_SIZE;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), NorFlashErrorKind> {
        check_erase(self, from, to).unwrap();
        self.erase_count += 1;
        if self.worn_offset == Some(from) {
            return Err(NorFlashErrorKind::Other);
        }
        self.change(from, &vec![0xFF; (to - from) as usize], true)
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), NorFlashErrorKind> {
        check_write(self, offset, bytes.len()).unwrap();
        self.change(offset, bytes, false)
    }
}

/// Returns the data of a frame, which has 1 to 4 pages.
pub fn build_frame(frame_number: u32) -> Vec<u8> {
    vec![frame_number as u8 & 0x7F; 200 + 250 * (frame_number as usize * 3 % 4)]
}

/// Returns the pages of a frame with its commit record, as the documentation specifies them.
pub fn build_pages(frame_number: u32) -> Vec<Page> {
    let mut bytes = build_frame(frame_number);
    let fields = [frame_number, bytes.len() as u32].map(u32::to_le_bytes).concat();
    static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
    let crc = CRC.checksum(&[&bytes[..], &fields].concat());
    bytes.resize(bytes.len().next_multiple_of(PAGE_LEN), 0);
    bytes.extend([&b"\xFF\xFFjp"[..], &fields, &crc.to_le_bytes()].concat());
    bytes.resize(bytes.len().next_multiple_of(PAGE_LEN), 0);
    bytes.as_chunks().0.to_vec()
}

fn store_frame(log: &mut dyn Store, frame_number: u32) -> Result<(), StoreError> {
    while log.erase_ahead()? {}
    log.start_frame();
    build_pages(frame_number).iter().try_for_each(|page| log.append(page).and_then(|()| log.check_ready()))
}

/// Opens the log and stores up to `frame_count` frames. Returns the numbers of those before the first error.
fn store_frames(nor: &mut impl NorFlash, options: LogOptions, frame_count: u32) -> Vec<u32> {
    let (mut log, first_number) = FlashLog::open(nor, options).unwrap();
    (first_number..first_number + frame_count).take_while(|&number| store_frame(&mut log, number).is_ok()).collect()
}

/// Runs until power fails after `operation_count` operations, and checks that the newest frames have survived.
fn interrupt_and_check(nor: &mut MockNor, options: LogOptions, operation_count: usize, context: &str) {
    let mut expected = nor.list_frames();
    nor.remaining_operations = operation_count;
    expected.extend(store_frames(nor, options, 100));
    nor.is_powered = true;
    nor.remaining_operations = usize::MAX;
    let mut actual = nor.list_frames();
    assert!(actual.is_sorted_by(|older, newer| older < newer), "{context}: {actual:?}");
    // The interrupted frame is in the log if its commit record is complete.
    actual.pop_if(|newest| Some(&*newest) > expected.last());
    let min_count = if options.wrap.is_some() { expected.len().min(3) } else { expected.len() };
    let newest = &expected[expected.len() - min_count..];
    let is_subset = actual.iter().all(|number| expected.contains(number));
    assert!(actual.ends_with(newest) && is_subset, "{context}: {actual:?}, expected {expected:?}");
}

/// The first interruption is at each operation of two passes over the log. The second is during the recovery.
#[test]
fn survives_power_loss_at_each_operation() {
    use TornContents::{Complete, HalfComplete, Noise, Unchanged};
    for (options, operation_count) in [(LINEAR, 20), (WRAPPING, 84)] {
        for torn_contents in [Unchanged, HalfComplete, Complete, Noise] {
            for first_count in 0..operation_count {
                let context = format!("{:?}, {torn_contents:?} after {first_count} operations", options.wrap);
                let mut nor = MockNor { torn_contents, ..MockNor::new() };
                interrupt_and_check(&mut nor, options, first_count, &context);
                interrupt_and_check(&mut nor, options, first_count % 5, &context);
                let stored = store_frames(&mut nor, options, 1);
                assert!(stored.len() == 1 && nor.list_frames().ends_with(&stored), "{context}");
            }
        }
    }
}

#[test]
fn erases_nothing_until_asked_to_wrap() {
    fn check<const WRITE_SIZE: usize, const ERASE_SIZE: usize>() {
        let mut nor = MockNor::<WRITE_SIZE, ERASE_SIZE>::new();
        assert_eq!(store_frames(&mut nor, LINEAR, 100), Vec::from_iter(0..9));
        assert!(store_frames(&mut nor, LINEAR, 1).is_empty());
        assert_eq!((nor.list_frames(), nor.erase_count), (Vec::from_iter(0..9), 0));
        // The log has no erased page left, and ends in the incomplete frame 9.
        assert_eq!(store_frames(&mut nor, WRAPPING, 1), [10]);
        assert_eq!(nor.list_frames(), [3, 4, 5, 6, 7, 8, 10]);
    }
    check::<4, 128>();
    check::<256, 1024>();
}

#[test]
fn erases_only_between_frames_and_never_the_newest() {
    let mut nor: MockNor = MockNor::new();
    let (mut log, _) = FlashLog::open(&mut nor, WRAPPING).unwrap();
    while log.erase_ahead().unwrap() {}
    log.start_frame();
    build_pages(1).iter().for_each(|page| log.append(page).unwrap());
    assert_eq!(nor.erase_count, 2);

    let erase_all = LogOptions { wrap: Some(Wrap { erase_len: 1024, erase_ahead_len: u32::MAX }), ..LINEAR };
    for _ in 0..12 {
        let stored = store_frames(&mut nor, erase_all, 2);
        let (mut log, _) = FlashLog::open(&mut nor, erase_all).unwrap();
        while log.erase_ahead().unwrap() {}
        assert_eq!(nor.list_frames().last(), Some(&stored[1]));
    }
}

#[test]
fn skips_unit_that_cannot_be_erased() {
    let mut nor: MockNor = MockNor { worn_offset: Some(4096), ..MockNor::new() };
    let (mut log, _) = FlashLog::open(&mut nor, WRAPPING).unwrap();
    let mut store_despite_erase_error =
        |number| store_frame(&mut log, number).or_else(|_| store_frame(&mut log, number));
    let stored_count = (0..30).filter(|&number| store_despite_erase_error(number).is_ok()).count();
    assert!((22..30).contains(&stored_count), "{stored_count} frames");
    assert!(nor.list_frames().len() >= 3);
}

#[test]
fn rejects_blank_pages_that_would_hide_later_frames() {
    let mut nor: MockNor = MockNor::new();
    let (mut log, _) = FlashLog::open(&mut nor, WRAPPING).unwrap();
    let mut append_blank_page = || {
        log.start_frame();
        log.append(&[0xFF; PAGE_LEN])
    };
    (0..63).for_each(|_| append_blank_page().unwrap());
    assert_eq!(append_blank_page(), Err(StoreError::BlankPages));
}

#[test]
fn rejects_options_that_do_not_suit_flash() {
    let get_message = |options| FlashLog::open(&mut MockNor::<32, 512>::new(), options).unwrap_err().to_string();
    assert!(get_message(LogOptions { offset: 256, ..WRAPPING }).contains("multiple of 512"));
    assert!(get_message(LogOptions { offset: 1 << 20, ..LINEAR }).contains("size 10240, got 1048576"));
    for erase_len in [0, 256, 1536, 8192] {
        let options = LogOptions { wrap: Some(Wrap { erase_len, erase_ahead_len: 0 }), ..LINEAR };
        assert!(get_message(options).ends_with(&format!("got {erase_len}")));
    }
}
