//! The timing model of the simulated board. All times are in nanoseconds.

/// The time to unpack and transform one sample. With [`CODING_NS_PER_SAMPLE`], it makes 80 cycles at 200 MHz.
pub const INPUT_NS_PER_SAMPLE: u64 = 125;
/// The time to entropy-code one sample.
pub const CODING_NS_PER_SAMPLE: u64 = 275;

/// One byte and its acknowledgement at 400 kHz.
pub const I2C_BYTE_NS: u64 = 22_500;
/// One byte at 50 MHz.
pub const SPI_BYTE_NS: u64 = 160;

/// The time for which the link's receiver is busy after each page.
pub const LINK_PAGE_NS: u64 = 100_000;
/// The typical duration of a flash page program (tPP).
pub const PAGE_PROGRAM_NS: u64 = 400_000;
/// The typical durations of erasing a 4 KiB sector (tSE) and a 64 KiB block (tBE2).
pub const SECTOR_ERASE_NS: u64 = 45_000_000;
pub const BLOCK_ERASE_NS: u64 = 150_000_000;
/// The time after power-up during which the flash ignores Write Enable (tPUW).
pub const WRITE_INHIBIT_NS: u64 = 5_000_000;
/// The longest time to store a page. It includes polling and three transfers: the erase check, the data and the
/// read-back.
pub const MAX_PAGE_WRITE_NS: u64 = PAGE_PROGRAM_NS + 165_000;
