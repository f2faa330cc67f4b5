//! Passes intact frames on unchanged, and repairs the others with the header and the packets of their neighbours.

use super::fragments::ExtendedHeader;
use super::frame::Frame;
use super::repair::{Damage, RepairInput, repair_frame};
use crate::arguments::Fill;
use anyhow::{Result, anyhow};
use jphast_core::rtp::MainFields;
use std::collections::VecDeque;

pub enum Outcome<'a> {
    Intact(&'a [u8]),
    Damaged(&'a [u8], &'a Damage),
    /// The frame gives no image, for this reason.
    Lost(anyhow::Error),
}

/// Receives each frame, in order.
pub type OutcomeFn<'a> = dyn FnMut(&Frame, Outcome) -> Result<()> + 'a;

pub struct Recovery {
    fill: Fill,
    max_len: usize,
    stream_index: u64,
    /// The stream's most recent Extended Header, or nothing.
    header: Vec<u8>,
    header_fields: MainFields,
    /// The most recent codestream, and its TP. A field must not get packets of the other field.
    previous: Option<(Vec<u8>, u8)>,
    /// The frames before the stream's first header.
    waiting_frames: VecDeque<Frame>,
    waiting_len: usize,
}

impl Recovery {
    pub fn new(fill: Fill, max_len: usize) -> Self {
        Self {
            fill,
            max_len,
            stream_index: 0,
            header: Vec::new(),
            header_fields: MainFields::default(),
            previous: None,
            waiting_frames: VecDeque::new(),
            waiting_len: 0,
        }
    }

    pub fn add_frame(&mut self, frame: Frame, on_outcome: &mut OutcomeFn) -> Result<()> {
        if frame.stream_index != self.stream_index {
            self.abandon_waiting_frames(on_outcome)?;
            *self = Self { stream_index: frame.stream_index, ..Self::new(self.fill, self.max_len) };
        }
        if let Some(header) = ExtendedHeader::parse(frame.prefix()) {
            header.bytes.clone_into(&mut self.header);
            self.header_fields = frame.main_fields.unwrap_or_default();
        }
        self.waiting_len += frame.memory_len();
        self.waiting_frames.push_back(frame);
        while !self.header.is_empty() || self.waiting_len > self.max_len {
            let Some(frame) = self.waiting_frames.pop_front() else { break };
            self.waiting_len -= frame.memory_len();
            self.process_frame(frame, on_outcome)?;
        }
        Ok(())
    }

    /// Reports the frames that are waiting for a header as lost.
    pub fn abandon_waiting_frames(&mut self, on_outcome: &mut OutcomeFn) -> Result<()> {
        std::mem::take(&mut self.waiting_frames).into_iter().try_for_each(|frame| self.process_frame(frame, on_outcome))
    }

    fn process_frame(&mut self, frame: Frame, on_outcome: &mut OutcomeFn) -> Result<()> {
        let image_type = frame.first_header.image_type;
        let received_header = ExtendedHeader::parse(frame.prefix());
        let MainFields { is_reusable, uses_block_cache, .. } = self.header_fields;
        if received_header.is_some() && frame.is_complete() && !uses_block_cache {
            on_outcome(&frame, Outcome::Intact(&frame.data))?;
            self.previous = Some((frame.data, image_type));
            return Ok(());
        }
        let Some(header) = received_header.or_else(|| ExtendedHeader::parse(&self.header)) else {
            return on_outcome(&frame, Outcome::Lost(anyhow!("no complete header of its stream has arrived")));
        };
        let previous =
            self.previous.as_ref().filter(|previous| self.fill == Fill::Previous && previous.1 == image_type);
        let input = RepairInput {
            frame: &frame,
            header,
            is_header_copied: received_header.is_none(),
            // Code-blocks that the sender expects to be cached are missing too.
            are_all_rows_suspect: uses_block_cache || received_header.is_none() && !is_reusable,
            previous: previous.map(|(codestream, _)| codestream.as_slice()),
            max_len: self.max_len,
        };
        match repair_frame(&input) {
            Ok((codestream, damage)) => {
                on_outcome(&frame, Outcome::Damaged(&codestream, &damage))?;
                // Copied packets could otherwise accumulate without bound.
                self.previous = (codestream.len() <= self.max_len).then_some((codestream, image_type));
                Ok(())
            }
            Err(error) => on_outcome(&frame, Outcome::Lost(error)),
        }
    }
}
