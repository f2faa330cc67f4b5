//! A received RTP packet.

use jphast_core::internal::marker::SOC_SIZ_BYTES;
use jphast_core::rtp::{Header, PayloadKind};
use std::net::SocketAddr;
use std::time::Duration;

/// What all datagrams of one stream have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceId {
    address: SocketAddr,
    ssrc: u32,
    payload_type: u8,
}

pub struct Datagram {
    pub sender: SocketAddr,
    pub header: Header,
    pub payload: Vec<u8>,
    /// The time since the start of the session.
    pub arrival: Duration,
}

impl Datagram {
    pub fn source_id(&self) -> SourceId {
        SourceId { address: self.sender, ssrc: self.header.ssrc, payload_type: self.header.payload_type }
    }

    /// Returns the memory that it takes in a queue, whose capacity may be twice its length.
    pub fn memory_len(&self) -> usize {
        2 * size_of::<Self>() + self.payload.len()
    }

    /// Returns the payload without the padding that may precede a codestream.
    pub fn skip_padding(&self) -> &[u8] {
        &self.payload[self.payload.iter().take_while(|&&byte| byte == 0).count()..]
    }

    /// Returns whether this is a Main packet that starts with the signature of a codestream, or with a part of it.
    pub fn starts_codestream(&self) -> bool {
        let payload = self.skip_padding();
        let has_signature = !payload.is_empty() && payload.iter().zip(&SOC_SIZ_BYTES).all(|(a, b)| a == b);
        has_signature && matches!(self.header.kind, PayloadKind::Main(_))
    }
}
