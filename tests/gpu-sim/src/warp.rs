//! Per-lane values and lane masks. Bit `i` of a mask selects lane `i`.

pub const WARP_SIZE: usize = 32;

/// The mask of all lanes.
pub const FULL_MASK: u32 = u32::MAX;

/// One register's value in each lane of a warp.
pub type WarpRegister = [u64; WARP_SIZE];

/// One lane's value, and whether it derives only from initialised data.
#[derive(Clone, Copy)]
pub struct LaneValue {
    pub bits: u64,
    pub is_initialised: bool,
}

impl LaneValue {
    pub const UNINITIALISED: Self = Self { bits: 0, is_initialised: false };
}

/// Iterates over the indices of the lanes in `mask`, in ascending order.
pub fn lane_indices(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// Returns the mask of the lanes whose value in `register` satisfies `predicate`.
pub fn mask_where(register: &WarpRegister, predicate: impl Fn(u64) -> bool) -> u32 {
    register.iter().rfold(0, |higher_lanes, &value| higher_lanes << 1 | u32::from(predicate(value)))
}

/// Returns the value of a predicate register, which is its lowest bit.
pub fn is_true(predicate: u64) -> bool {
    predicate & 1 == 1
}
