//! The instructions that exchange values between lanes: `shfl`, `vote`, `match` and `redux`.

use super::registers::RegisterFile;
use crate::kernel::{CollectiveKind, CollectiveOp, ShuffleMode};
use crate::types::ScalarType;
use crate::warp::{LaneValue, WARP_SIZE, WarpRegister, is_true, lane_indices, mask_where};

/// Executes `op`. All lanes of `active_mask` must have reached it.
pub fn execute_collective(registers: &mut RegisterFile, op: &CollectiveOp, active_mask: u32) {
    let [destination, source, ..] = op.operands[..] else { return };
    // These are copies, because `destination` may be `source`.
    let values = registers.values[source];
    let initialised_mask = active_mask & !registers.uninitialised[source];
    let is_initialised = initialised_mask == active_mask;
    let uniform_result = compute_uniform_result(op.kind, &values, active_mask);
    for lane in lane_indices(active_mask) {
        let mut result = LaneValue { bits: uniform_result, is_initialised };
        let mut predicate = LaneValue { bits: (uniform_result != 0).into(), is_initialised };
        match op.kind {
            CollectiveKind::Shuffle(mode) => {
                let lane_operand = registers.get(op.operands[2], lane);
                let control = registers.get(op.operands[3], lane);
                let source_in_range =
                    find_shuffle_source(mode, lane, lane_operand.bits as usize, control.bits as usize);
                let source_lane = source_in_range.unwrap_or(lane);
                predicate.bits = source_in_range.is_some().into();
                predicate.is_initialised = lane_operand.is_initialised && control.is_initialised;
                result.bits = values[source_lane];
                result.is_initialised = predicate.is_initialised && initialised_mask >> source_lane & 1 == 1;
            }
            CollectiveKind::MatchAny(ty) => {
                result.bits = (find_matching_lanes(ty, &values, lane) & active_mask).into();
                predicate = LaneValue::UNINITIALISED;
            }
            _ => {}
        }
        registers.set(destination, lane, result);
        if let Some(slot) = op.predicate_destination {
            registers.set(slot, lane, predicate);
        }
    }
}

/// Returns the mask of the lanes whose value equals that of `lane`.
fn find_matching_lanes(ty: ScalarType, values: &WarpRegister, lane: usize) -> u32 {
    mask_where(values, |value| ty.truncate(value) == ty.truncate(values[lane]))
}

/// Returns the result of an instruction that gives every lane the same value, or 0 for any other instruction.
fn compute_uniform_result(kind: CollectiveKind, values: &WarpRegister, active_mask: u32) -> u64 {
    let ballot = || mask_where(values, is_true) & active_mask;
    match kind {
        CollectiveKind::VoteAny => (ballot() != 0).into(),
        CollectiveKind::VoteAll => (ballot() == active_mask).into(),
        CollectiveKind::VoteUniform => (ballot() == 0 || ballot() == active_mask).into(),
        CollectiveKind::Ballot => ballot().into(),
        CollectiveKind::MatchAll(ty) => {
            let matching_mask = find_matching_lanes(ty, values, active_mask.trailing_zeros() as usize);
            if active_mask & !matching_mask == 0 { active_mask.into() } else { 0 }
        }
        CollectiveKind::Reduce(combine, ty) => {
            let active_values = lane_indices(active_mask).map(|lane| values[lane]);
            ty.truncate(active_values.reduce(|total, value| combine(ty, [total, value, 0])).unwrap_or(0))
        }
        CollectiveKind::Shuffle(_) | CollectiveKind::MatchAny(_) | CollectiveKind::WarpBarrier => 0,
    }
}

/// Returns the lane that `lane` reads in a `shfl`, or `None` if that is out of range. `lane_operand` is a distance, an
/// XOR mask or an index, depending on `mode`. `control` has the clamp value in bits 0 to 4, and the segment mask in
/// bits 8 to 12.
fn find_shuffle_source(mode: ShuffleMode, lane: usize, lane_operand: usize, control: usize) -> Option<usize> {
    let lane_operand = lane_operand % WARP_SIZE;
    let segment_mask = (control >> 8) % WARP_SIZE;
    let segment_start = lane & segment_mask;
    let limit = segment_start | (control % WARP_SIZE) & !segment_mask;
    let source_lane = match mode {
        ShuffleMode::Up => return lane.checked_sub(lane_operand).filter(|&source_lane| source_lane >= limit),
        ShuffleMode::Down => lane + lane_operand,
        ShuffleMode::Butterfly => lane ^ lane_operand,
        ShuffleMode::Indexed => segment_start | lane_operand & !segment_mask,
    };
    (source_lane <= limit).then_some(source_lane)
}
