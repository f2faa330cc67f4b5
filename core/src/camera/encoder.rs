//! The public encoder, and the sequence of a frame: the headers, the packets and EOC.

use super::input::SensorInput;
use super::metadata::{FrameHeaders, FrameMetadata, MetadataError};
use super::packet_order::PacketOrder;
use super::scheduler::{Outcome, Scheduler};
use super::{Error, PacketInfo, Progress, Setup, Status, Step};
use crate::block::Coefficient;
use crate::tile::{Tile, build_resolutions, count_resolutions};
use crate::writer::{CodestreamWriter, write_open_ended_header};
use crate::{Arena, Config, EncodeError, Output, OutputFull, Simd};
use core::fmt;
use core::ops::Range;

/// The number of bytes that one step outputs at most.
const MAX_STEP_OUTPUT_LEN: usize = 8192;

#[derive(Clone, Copy, PartialEq)]
enum FramePhase {
    Headers,
    Packets,
    Done,
    Failed,
}

/// Encodes frames in the caller's memory, without I/O. See the [module](super) for an example.
///
/// The coefficient type `T` must be `i16` if [`Setup::has_i16_coefficients`], and otherwise `i32`. Firmware thus links
/// the code for only one of them.
pub struct Encoder<'w, T = i16> {
    setup: Setup,
    headers: FrameHeaders<'w>,
    /// The limit of the next frame that starts.
    limit: u64,
    phase: FramePhase,
    input: SensorInput,
    scheduler: Scheduler<'w, T>,
    /// The range of the packet buffer that has not been output yet.
    pending: Range<usize>,
    /// The packet that `pending` holds, until its first byte is output.
    pending_packet: Option<PacketInfo>,
}

impl<T> fmt::Debug for Encoder<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Encoder")
            .field("setup", &self.setup)
            .field("stripe_index", &self.scheduler.cursor.stripe_index)
            .finish_non_exhaustive()
    }
}

impl<'w, T: Coefficient> Encoder<'w, T> {
    /// Creates an encoder that is ready for a frame. `workspace` needs no alignment or clearing.
    ///
    /// # Errors
    /// If `setup` is invalid or does not match `T`, its limit is below the size of an empty frame, or `workspace` is
    /// shorter than [`Setup::workspace_len`].
    #[inline(never)]
    pub fn new(setup: &Setup, simd: Simd, workspace: &'w mut [u8]) -> Result<Self, Error> {
        setup.check()?;
        if setup.has_i16_coefficients() != (size_of::<T>() == 2) {
            return Err(Error::Coefficient { bits: if setup.has_i16_coefficients() { 16 } else { 32 } });
        }
        let mut arena = Arena::new(workspace);
        let (headers, order) = prepare_codestream(setup, &mut arena)?;
        let encoder = Self {
            setup: *setup,
            headers: FrameHeaders::new(setup.container, headers, arena.allocate(setup.metadata_capacity.into())?),
            limit: setup.limit.unwrap_or(u64::MAX),
            phase: FramePhase::Headers,
            input: SensorInput::default(),
            scheduler: Scheduler::new(setup, simd, order, &mut arena)?,
            pending: 0..0,
            pending_packet: None,
        };
        encoder.compute_packet_allowance(encoder.limit)?;
        Ok(encoder)
    }

    /// Starts the next frame. The current one may be complete, incomplete or failed. Rate control expects the next
    /// frame to resemble the last complete one.
    pub fn restart(&mut self) {
        self.phase = FramePhase::Headers;
        self.headers.restart();
        self.input = SensorInput::default();
        self.scheduler.cursor = Default::default();
        self.pending = 0..0;
        self.pending_packet = None;
    }

    /// Changes the maximum size of the frames that have not been started. The wavelet and the levels remain those of
    /// the setup.
    ///
    /// # Errors
    /// If `limit` is below the size of an empty frame, or above the setup's limit, or the setup is lossless.
    pub fn set_limit(&mut self, limit: u64) -> Result<(), Error> {
        if self.scheduler.rate_controller.is_none() {
            return Err(Error::NoRateControl);
        }
        if let Some(max_bytes) = self.setup.limit.filter(|&max_bytes| limit > max_bytes) {
            return Err(Error::LimitAboveSetup { limit, max_bytes });
        }
        self.compute_packet_allowance(limit)?;
        self.limit = limit;
        Ok(())
    }

    /// Copies `metadata` into the headers of the frame that starts next. [`Self::restart`] removes it.
    ///
    /// # Errors
    /// If `metadata` is invalid or exceeds [`Setup::metadata_capacity`], or the frame has started. Nothing changes then.
    pub fn set_metadata(&mut self, metadata: &FrameMetadata<&[u8]>) -> Result<(), MetadataError> {
        self.headers.set_metadata(metadata, self.setup.container)
    }

    /// Returns the bytes by which `limit` exceeds a frame whose metadata fills its capacity, and whose packets are all
    /// empty, and so have one byte.
    fn compute_packet_allowance(&self, limit: u64) -> Result<u64, Error> {
        let min_bytes =
            (self.headers.max_len() + CodestreamWriter::END_LEN) as u64 + self.scheduler.order.count_packets();
        limit.checked_sub(min_bytes).ok_or(Error::Limit { limit, min_bytes })
    }

    /// Returns the number of lines in the stripes that have been encoded. To reconstruct the last few of them, a
    /// decoder also needs the following stripes.
    pub fn lines_coded(&self) -> u32 {
        self.setup.height.min(self.scheduler.cursor.stripe_index * self.setup.stripe_lines())
    }

    /// Returns whether a part of the current frame is below [`Setup::quality`], because of the limit or because its
    /// packets did not fit in the workspace.
    pub fn has_reduced_quality(&self) -> bool {
        self.phase != FramePhase::Headers
            && self.setup.quality.is_some()
            && self.scheduler.rate_controller.as_ref().is_some_and(|rate_controller| rate_controller.max_level > 0)
    }

    /// Reads the frame's next bytes from `input`, and writes the file's next bytes to `output`. The file does not
    /// depend on how either is split between calls. The padding after the last line is not consumed.
    ///
    /// # Errors
    /// If a sample has bits outside [`Setup::depth`]. All later calls then fail until [`Self::restart`].
    pub fn encode(&mut self, input: &[u8], output: &mut [u8]) -> Result<Progress, Error> {
        let mut consumed = 0;
        let mut written = 0;
        loop {
            let step = self.encode_step(&input[consumed..], &mut output[written..])?;
            consumed += step.consumed;
            written += step.written;
            if let Some(status) = step.status {
                return Ok(Progress { consumed, written, status });
            }
        }
    }

    /// Does one unit of the work of [`Self::encode`], whose size does not depend on the size of the frame. A
    /// cooperative executor can run other tasks between the calls.
    ///
    /// # Errors
    /// Those of [`Self::encode`].
    #[inline(never)]
    pub fn encode_step(&mut self, input: &[u8], output: &mut [u8]) -> Result<Step, Error> {
        if !self.pending.is_empty() {
            return Ok(self.drain_pending(output));
        }
        let mut remaining = input;
        let status = self.advance(&mut remaining).inspect_err(|_| self.phase = FramePhase::Failed)?;
        Ok(Step { consumed: input.len() - remaining.len(), written: 0, status, packet: None })
    }

    /// Moves as many pending bytes as fit to the start of `output`.
    fn drain_pending(&mut self, output: &mut [u8]) -> Step {
        let written = self.pending.len().min(output.len()).min(MAX_STEP_OUTPUT_LEN);
        output[..written].copy_from_slice(&self.scheduler.packet_encoder.buffer[self.pending.start..][..written]);
        self.pending.start += written;
        let is_output_full = written == output.len() && !self.pending.is_empty();
        let packet = self.pending_packet.take_if(|_| written > 0);
        Step { consumed: 0, written, status: is_output_full.then_some(Status::OutputFull), packet }
    }

    /// Runs one step of the frame. Returns a status if it cannot continue.
    #[inline(always)]
    fn advance(&mut self, input: &mut &[u8]) -> Result<Option<Status>, Error> {
        match self.phase {
            FramePhase::Headers => self.write_headers()?,
            FramePhase::Packets => match self.scheduler.advance()? {
                Outcome::Continue => {}
                Outcome::Packet(range, info) => {
                    self.pending = range;
                    self.pending_packet = Some(info);
                }
                Outcome::NeedsRows if input.is_empty() => return Ok(Some(Status::NeedsInput)),
                Outcome::NeedsRows => self.input.consume_bytes(&self.setup, input, &mut self.scheduler.transform)?,
                Outcome::Done => self.finish_frame()?,
            },
            FramePhase::Done => return Ok(Some(Status::Done { is_lossless: self.scheduler.is_lossless })),
            FramePhase::Failed => return Err(EncodeError::Ended.into()),
        }
        Ok(None)
    }

    /// Starts the frame, unless it has started, and makes the next part of its headers pending.
    #[inline(never)]
    fn write_headers(&mut self) -> Result<(), Error> {
        if !self.headers.is_started() {
            let allowance = self.compute_packet_allowance(self.limit)? + self.headers.unused_len() as u64;
            self.scheduler.start_frame(&self.setup, allowance);
        }
        let buffer = &mut *self.scheduler.packet_encoder.buffer;
        let max_len = buffer.len().min(MAX_STEP_OUTPUT_LEN);
        self.pending = 0..self.headers.take_chunk(&mut buffer[..max_len]);
        if self.pending.is_empty() {
            self.phase = FramePhase::Packets;
        }
        Ok(())
    }

    #[inline(never)]
    fn finish_frame(&mut self) -> Result<(), Error> {
        self.scheduler.rate_controller.iter_mut().for_each(|rate_controller| rate_controller.model.finish_frame());
        self.phase = FramePhase::Done;
        self.pending = 0..write_prefix(self.scheduler.packet_encoder.buffer, CodestreamWriter::write_end)?;
        Ok(())
    }
}

/// Lets `write` fill the start of `buffer`, and returns the number of bytes that it has written.
fn write_prefix(
    buffer: &mut [u8],
    write: impl FnOnce(&mut dyn Output) -> Result<(), OutputFull>,
) -> Result<usize, EncodeError> {
    let capacity = buffer.len();
    let mut free_bytes = buffer;
    write(&mut free_bytes)?;
    Ok(capacity - free_bytes.len())
}

/// Returns the boxes, the main header and the tile-part header, and the order of the packets that follow them.
#[inline(never)]
fn prepare_codestream<'w>(setup: &Setup, arena: &mut Arena<'w>) -> Result<(&'w [u8], PacketOrder<'w>), Error> {
    let image_info = setup.image_info();
    let mut config = Config::new_lossless(image_info.as_ref(), &setup.settings())?;
    if !setup.is_reversible() {
        config.set_quality(setup.base_quality());
    }
    let resolutions = arena.allocate(count_resolutions(&config))?;
    resolutions.iter_mut().zip(build_resolutions(&config, 0)).for_each(|(entry, resolution)| *entry = resolution);
    let order = PacketOrder::new(setup, &Tile::new(&config, 0, resolutions), resolutions, arena)?;
    let headers = arena.allocate(setup.max_headers_len())?;
    let headers_len = write_prefix(headers, |output| {
        config.file_header().write(|| None, output)?;
        write_open_ended_header(output)
    })?;
    Ok((&headers[..headers_len], order))
}
