//! Device memory. Each variable or allocation is a separate buffer, far from the others in the address space, so an
//! out-of-bounds address hits none of them. Initialisation is tracked for each byte.

use crate::warp::LaneValue;

/// The top two bits of a generic address select the state space.
const WINDOW_SHIFT: u32 = 62;

/// A PTX state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Global,
    Shared,
    Local,
    Param,
}

/// A byte in one of the buffers of a state space.
#[derive(Clone, Copy)]
pub struct Location {
    pub space: StateSpace,
    pub buffer_index: usize,
    pub offset: usize,
}

impl Location {
    /// The address within `space`.
    pub fn address(self) -> u64 {
        self.space.buffer_address(self.buffer_index) + self.offset as u64
    }
}

impl StateSpace {
    pub const COUNT: usize = 4;
    const ALL: [Self; Self::COUNT] = [Self::Global, Self::Shared, Self::Local, Self::Param];

    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "global" => Some(Self::Global),
            "shared" => Some(Self::Shared),
            "local" => Some(Self::Local),
            "param" => Some(Self::Param),
            _ => None,
        }
    }

    /// The generic address that corresponds to address 0 of this space.
    pub fn window_base(self) -> u64 {
        (self as u64) << WINDOW_SHIFT
    }

    /// Splits a generic address into its state space and the address within that space.
    pub fn split_generic(address: u64) -> (Self, u64) {
        (Self::ALL[(address >> WINDOW_SHIFT) as usize], address % (1 << WINDOW_SHIFT))
    }

    /// The base-2 logarithm of the distance between buffers. Addresses outside global memory must fit in 32 bits.
    fn offset_bits(self) -> u32 {
        if self == Self::Global { 40 } else { 20 }
    }

    /// The start address of a buffer. No buffer starts at the null address.
    pub fn buffer_address(self, buffer_index: usize) -> u64 {
        (buffer_index as u64 + 1) << self.offset_bits()
    }

    /// Splits `address` into a buffer index and an offset. Neither is checked against the buffers that exist.
    pub fn locate(self, address: u64) -> Location {
        let buffer_index = ((address >> self.offset_bits()) as usize).wrapping_sub(1);
        let offset = (address % (1 << self.offset_bits())) as usize;
        Location { space: self, buffer_index, offset }
    }
}

/// The time and the thread of an access, packed by the race detector. 0 precedes every access. It is a plain integer
/// so that vectors of it are allocated as zero pages.
pub type AccessStamp = u64;

/// A variable or an allocation. Its vectors start as zero pages, so only the touched parts use physical memory.
#[derive(Default)]
pub struct Buffer {
    pub bytes: Vec<u8>,
    pub is_initialised: Vec<bool>,
    /// The last write to each byte. Empty unless the buffer is in global or shared memory.
    pub last_writes: Vec<AccessStamp>,
    /// The last reads of each byte by two different threads, newest first. Empty unless the buffer is in shared memory.
    pub last_reads: Vec<[AccessStamp; 2]>,
}

impl Buffer {
    pub fn new(space: StateSpace, len: usize) -> Self {
        let tracks_writes = matches!(space, StateSpace::Global | StateSpace::Shared);
        let tracks_reads = space == StateSpace::Shared;
        Self {
            bytes: vec![0; len],
            is_initialised: vec![false; len],
            last_writes: vec![0; if tracks_writes { len } else { 0 }],
            last_reads: vec![[0; 2]; if tracks_reads { len } else { 0 }],
        }
    }

    pub fn copy_from_host(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
        self.is_initialised[offset..][..bytes.len()].fill(true);
    }

    /// Loads a little-endian value of 1, 2, 4 or 8 bytes. It is initialised only if all of its bytes are.
    pub fn load(&self, offset: usize, len: usize) -> LaneValue {
        // Fixed-size copies are several times faster.
        match len {
            1 => self.load_sized::<1>(offset),
            2 => self.load_sized::<2>(offset),
            4 => self.load_sized::<4>(offset),
            _ => self.load_sized::<8>(offset),
        }
    }

    fn load_sized<const LEN: usize>(&self, offset: usize) -> LaneValue {
        let mut bytes = [0; 8];
        bytes[..LEN].copy_from_slice(&self.bytes[offset..][..LEN]);
        let is_initialised = self.is_initialised[offset..][..LEN] == [true; LEN];
        LaneValue { bits: u64::from_le_bytes(bytes), is_initialised }
    }

    /// Stores the low `len` bytes of `value`, little-endian.
    pub fn store(&mut self, offset: usize, len: usize, value: LaneValue) {
        for index in 0..len {
            self.bytes[offset + index] = (value.bits >> (8 * index)) as u8;
            self.is_initialised[offset + index] = value.is_initialised;
        }
    }
}
