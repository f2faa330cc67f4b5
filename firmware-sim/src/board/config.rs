//! The configuration of a simulation. It is plain data, so that it can be passed to an emulated board in a file.

use super::network::RtpConfig;
use super::timing::{BLOCK_ERASE_NS, CODING_NS_PER_SAMPLE, INPUT_NS_PER_SAMPLE, MAX_PAGE_WRITE_NS, SECTOR_ERASE_NS};
use crate::firmware::{LogOptions, MAX_LINE_BUFFERS, PAGE_LEN, Timeouts, Wrap, compute_line_buffer_len, nor};
use bytemuck::{CheckedBitPattern, NoUninit};
use jphast_core::camera::{Packing, Pixels, Setup};
use jphast_core::{Bayer, Simd};

/// The smallest simulated flash chip has 64 KiB.
const MIN_CHIP_SIZE_LOG2: u32 = 16;

/// A fault to inject halfway through a frame. Except for `DeadSensor`, it ends before the next frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[cfg_attr(not(target_os = "none"), derive(clap::ValueEnum))]
#[repr(u32)]
pub enum Fault {
    /// No fault.
    None,
    /// The sensor stops sending lines, and does not acknowledge the next two I2C transfers.
    #[cfg_attr(not(target_os = "none"), value(name = "silent-sensor"))]
    SensorTimeout,
    /// The sensor never acknowledges an I2C transfer.
    DeadSensor,
    /// The pixel port loses the end of a line.
    Overrun,
    /// The store stays busy.
    Stall,
    /// The flash has no free page.
    Full,
    /// Power fails during a page write, and is then restored.
    PowerLoss,
    /// The processor resets while the flash is programming a page.
    Reset,
    /// The flash's block protection is enabled, so it ignores page programs.
    WriteProtect,
    /// The flash fails to clear some bits.
    WornCells,
}

/// The parameters of a simulation. The field types leave no padding.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct SimulationConfig {
    /// The byte limit of each frame, or [`Self::NO_LIMIT`].
    pub max_frame_bytes: u64,
    /// The pixels in a line.
    pub width: u32,
    /// The lines in a frame.
    pub height: u32,
    /// An index into [`Self::PIXEL_FORMATS`].
    pub pixel_format_index: u8,
    /// An index into [`Self::PACKINGS`].
    pub packing_index: u8,
    /// The bits in a sample.
    pub depth: u8,
    /// Whether a sample is in the highest bits of its packing.
    pub is_msb_aligned: bool,
    /// The number of wavelet decomposition levels, or 0 for the setup's default.
    pub levels: u8,
    /// The rows in a stripe, or 0 for the setup's default.
    pub stripe: u8,
    /// The constant quality, or 0 for none.
    pub quality: u8,
    /// Whether [`Setup::with_low_memory`] applies.
    pub is_low_memory: bool,
    /// The bytes in a line with its padding, or 0 for no padding.
    pub line_stride: u32,
    /// The number of frames to capture.
    pub frame_count: u32,
    /// The line period in microseconds.
    pub line_us: u32,
    /// The number of flash pages that the log may use.
    pub store_page_count: u32,
    /// The fault to inject.
    pub fault: Fault,
    /// The zero-based index of the frame in which `fault` occurs.
    pub fault_frame_index: u32,
    /// The number of line buffers.
    pub line_buffer_count: u32,
    /// 1 to send the pages over a link, or 0 to write them to flash.
    pub uses_link: u32,
    /// 1 to erase the oldest frames when the flash is full, or 0 to keep them.
    pub wraps: u32,
    /// The bytes that each frame's metadata may take, or 0 for frames without metadata.
    pub metadata_capacity: u32,
    /// The RTP stream. It requires `uses_link`, so that no flash is mounted.
    pub rtp: RtpConfig,
}

impl SimulationConfig {
    /// The value of `max_frame_bytes` for lossless encoding.
    pub const NO_LIMIT: u64 = u64::MAX;

    /// The pixel formats that the sensor supports.
    pub const PIXEL_FORMATS: [Pixels; 9] = [
        Pixels::Bayer(Bayer::ALL[0]),
        Pixels::Bayer(Bayer::ALL[1]),
        Pixels::Bayer(Bayer::ALL[2]),
        Pixels::Bayer(Bayer::ALL[3]),
        Pixels::Grey,
        Pixels::Yuyv,
        Pixels::Uyvy,
        Pixels::Yuv420,
        Pixels::Rgb,
    ];

    /// The packings that the sensor supports.
    pub const PACKINGS: [Packing; 8] = [
        Packing::U8,
        Packing::Raw10,
        Packing::Raw12,
        Packing::U16,
        Packing::U16BigEndian,
        Packing::Raw14,
        Packing::Rgb565,
        Packing::Rgb565BigEndian,
    ];

    /// The size of the emulated board's memory pool for the workspace and the line buffers. A product would size these
    /// for its one setup. The pool fits Bayer frames up to 8192 pixels wide, and each run gets only the bytes it needs.
    pub const MEMORY_POOL_LEN: usize = {
        let widest = Setup::new(8192, 2, Pixels::Bayer(Bayer::Rggb), Packing::U16);
        widest.workspace_len(Simd::Scalar) + MAX_LINE_BUFFERS * widest.line_len()
    };

    /// Returns the encoder's setup.
    pub fn to_setup(&self) -> Setup {
        let pixels = Self::PIXEL_FORMATS[usize::from(self.pixel_format_index)];
        let mut setup = Setup {
            depth: self.depth,
            is_msb_aligned: self.is_msb_aligned,
            line_stride: self.line_stride,
            metadata_capacity: self.metadata_capacity,
            ..Setup::new(self.width, self.height, pixels, Self::PACKINGS[usize::from(self.packing_index)])
        };
        if self.max_frame_bytes != Self::NO_LIMIT {
            setup = setup.with_limit(self.max_frame_bytes);
        }
        if self.quality != 0 {
            setup = setup.with_quality(self.quality);
        }
        if self.is_low_memory {
            setup = setup.with_low_memory();
        }
        let override_default = |value, default| if value == 0 { default } else { value };
        let levels = override_default(self.levels, setup.levels);
        Setup { levels, stripe: override_default(self.stripe, setup.stripe), ..setup }
    }

    /// Returns the number of lines that the sensor sends for a frame.
    pub fn line_count(&self) -> u32 {
        self.to_setup().line_count()
    }

    /// Returns the size in bytes of the encoder's workspace, and of the buffer for a datagram.
    pub fn workspace_len(&self) -> usize {
        self.to_setup().workspace_len(Simd::Scalar) + self.rtp.datagram_len as usize
    }

    /// Returns the total size of the line buffers in bytes.
    pub fn line_buffers_len(&self) -> usize {
        self.line_buffer_count as usize * self.line_buffer_len()
    }

    /// Returns the number of bytes that the sensor sends for a line.
    pub fn line_buffer_len(&self) -> usize {
        compute_line_buffer_len(&self.to_setup())
    }

    /// Returns the number of samples in a frame.
    pub fn samples_per_frame(&self) -> u64 {
        u64::from(self.line_count()) * u64::from(self.width) * self.to_setup().pixels.samples_per_pixel() as u64
    }

    /// Returns the base-2 logarithm of the size in bytes of the smallest chip that has `store_page_count` pages.
    pub(super) fn chip_size_log2(&self) -> u32 {
        (self.store_page_count.next_power_of_two().ilog2() + PAGE_LEN.ilog2()).max(MIN_CHIP_SIZE_LOG2)
    }

    /// Returns the options of the log in flash. If it wraps, it erases blocks if it has at least 16, or else sectors.
    pub(super) fn to_log_options(self) -> LogOptions {
        let log_len = self.store_page_count.saturating_mul(PAGE_LEN as u32);
        let has_blocks = log_len >= 16 * nor::BLOCK_LEN && log_len.is_multiple_of(nor::BLOCK_LEN);
        let wrap = Wrap {
            erase_len: if has_blocks { nor::BLOCK_LEN } else { nor::SECTOR_LEN },
            erase_ahead_len: (self.to_setup().max_output_len() + 2 * PAGE_LEN as u64).min(log_len.into()) as u32,
        };
        LogOptions { offset: 0, capacity_pages: self.store_page_count, wrap: (self.wraps != 0).then_some(wrap) }
    }

    /// Returns the vertical blanking time in line periods. It lets the firmware store a frame's last two stripes, and
    /// erase the space for the next frame.
    pub(super) fn blanking_lines(&self) -> u32 {
        let erase_ns = self.to_log_options().wrap.map_or(0, |Wrap { erase_len, erase_ahead_len }| {
            let unit_ns = if erase_len == nor::BLOCK_LEN { BLOCK_ERASE_NS } else { SECTOR_ERASE_NS };
            u64::from(erase_ahead_len / erase_len + 2) * unit_ns
        });
        let erase_lines = (erase_ns / 1000).div_ceil(self.line_us.max(1).into()).min(1 << 30) as u32;
        2 * self.line_buffer_count.max(self.to_setup().stripe_lines()) + erase_lines
    }

    /// Returns timeouts that expire only if a fault is injected.
    pub(super) fn compute_timeouts(&self) -> Timeouts {
        Timeouts {
            line_us: self.line_us.saturating_mul(self.blanking_lines() + 4),
            page_write_us: self.line_us.saturating_mul(8).max(2000),
        }
    }

    /// Returns a line period at which the queue does not overflow, even while a stripe of the maximum size is encoded
    /// and stored.
    pub fn compute_safe_line_us(&self) -> u32 {
        let setup = self.to_setup();
        let stripe_lines = setup.stripe_lines();
        let max_stripe_bytes = Setup { height: stripe_lines, limit: None, ..setup }.max_output_len();
        // The margin covers partial pages and a commit record.
        let max_page_count = max_stripe_bytes / PAGE_LEN as u64 + 3;
        let sample_count = u64::from(stripe_lines) * self.samples_per_frame() / u64::from(self.height.max(1));
        let stripe_ns =
            sample_count * (INPUT_NS_PER_SAMPLE + CODING_NS_PER_SAMPLE) + max_page_count * MAX_PAGE_WRITE_NS;
        // The port is filling one buffer, and the encoder is reading another.
        let queued_lines = self.line_buffer_count.min(stripe_lines).max(3) - 2;
        (stripe_ns / 1000 / u64::from(queued_lines)) as u32
    }
}
