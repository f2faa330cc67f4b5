//! The scan of a coding pass (T.800 D.3), as a state machine in each lane.
//!
//! In one step, a lane decodes one decision of its current column. If the column then has no members left, the lane
//! advances to the next column. A column without members takes one idle step.
//!
//! In a magnitude refinement pass, the columns contain the samples' [codes](crate::block::part1::state) instead of
//! their flags, and a decision of 1 inverts the high bit of the code.

use super::LaneBytes;
use super::mq::{IDLE_STATE, LaneDecoders, UNIFORM_STATE};
use crate::block::part1::block::PassType;
use crate::block::part1::contexts::{
    RUN_LENGTH_CONTEXT, SIGN_XOR_BIT, UNIFORM_CONTEXT, compute_hh_context, compute_non_hh_context, compute_sign_context,
};
use crate::block::part1::state::{Columns, FIRST_ROW_BIT, ROWS_MASK, shift_right};
use crate::quantise::Orientation;
use crate::simd::{ByteLaneBackend, Vector, unrolled};

/// The kind of a lane's next decision. Adding the decision to it gives an index into [`PHASE_TABLES`].
#[derive(Clone, Copy)]
enum Phase {
    ZeroCoding = 0,
    Sign = 2,
    RunLength = 4,
    /// The high bit of the row of the first significant sample in run-length mode.
    RowHighBit = 6,
    RowLowBit = 8,
    Refinement = 10,
    /// Replaces the phase for one step in which the lane decodes no decision. It has the bits of all other phases.
    Idle = 14,
}

/// The transitions of the state machine. Except for `label` and `default_state`, the index includes the decision.
struct PhaseTables {
    /// Added to the zero coding context, which is 0 in run-length mode.
    label: [u8; 16],
    /// See [`LaneDecoders::decode_symbols`].
    default_state: [u8; 16],
    /// The next phase minus the current one.
    phase_change: [u8; 16],
    /// 0xFF if the current sample is no longer a member.
    removes_sample: [u8; 16],
    /// The other rows that are no longer members.
    removed_rows: [u8; 16],
    /// 0xFF if the current sample's bit in [`Columns::negative`] is inverted.
    inverts_negative: [u8; 16],
}

const PHASE_TABLES: PhaseTables = {
    use Phase::*;
    let upper_rows = 3 << FIRST_ROW_BIT;
    // The columns are: phase, decision, next phase, `removes_sample`, `removed_rows`, `inverts_negative`.
    let transitions = [
        (ZeroCoding, 0, ZeroCoding, 0xFF, 0, 0xFF),
        (ZeroCoding, 1, Sign, 0, 0, 0),
        (Sign, 0, ZeroCoding, 0xFF, 0, 0),
        (Sign, 1, ZeroCoding, 0xFF, 0, 0xFF),
        (RunLength, 0, ZeroCoding, 0, ROWS_MASK, 0),
        (RunLength, 1, RowHighBit, 0, 0, 0),
        (RowHighBit, 0, RowLowBit, 0, 0, 0),
        (RowHighBit, 1, RowLowBit, 0, upper_rows, 0),
        (RowLowBit, 0, Sign, 0, 0, 0),
        (RowLowBit, 1, Sign, 0xFF, 0, 0),
        (Refinement, 0, Refinement, 0xFF, 0, 0),
        (Refinement, 1, Refinement, 0xFF, 0, 0xFF),
    ];
    let mut tables: PhaseTables = PhaseTables {
        label: [0; 16],
        default_state: [0; 16],
        phase_change: [0; 16],
        removes_sample: [0; 16],
        removed_rows: [0; 16],
        inverts_negative: [0; 16],
    };
    let mut row = 0;
    while row < transitions.len() {
        let (phase, decision, next_phase, removes_sample, removed_rows, inverts_negative) = transitions[row];
        let index = phase as usize + decision;
        tables.phase_change[index] = (next_phase as u8).wrapping_sub(phase as u8);
        tables.removes_sample[index] = removes_sample;
        tables.removed_rows[index] = removed_rows;
        tables.inverts_negative[index] = inverts_negative;
        row += 1;
    }
    tables.label[RunLength as usize] = RUN_LENGTH_CONTEXT;
    tables.label[RowHighBit as usize] = UNIFORM_CONTEXT;
    tables.label[RowLowBit as usize] = UNIFORM_CONTEXT;
    tables.label[Idle as usize] = UNIFORM_CONTEXT + 1;
    tables.default_state[RowHighBit as usize] = UNIFORM_STATE;
    tables.default_state[RowLowBit as usize] = UNIFORM_STATE;
    tables.default_state[Idle as usize] = IDLE_STATE;
    tables
};

/// The class of an HH sample without significant horizontal or vertical neighbours. Each one adds 1. The class of any
/// other sample is 3 times its primary neighbours plus its secondary ones.
const FIRST_HH_CLASS: usize = 9;

/// The minimum and the maximum zero coding context of each class. Each significant diagonal neighbour adds a constant
/// up to the maximum. In HH, three or more of them exceed the maximum by 1.
const ZERO_CONTEXT_RANGES: [[u8; 16]; 2] = {
    let mut ranges = [[0; 16]; 2];
    let mut class = 0;
    while class < 16 {
        [ranges[0][class], ranges[1][class]] = if class < FIRST_HH_CLASS {
            let [primary, secondary] = [class as u32 / 3, class as u32 % 3];
            [compute_non_hh_context(primary, secondary, 0), compute_non_hh_context(primary, secondary, 4)]
        } else {
            [compute_hh_context((class - FIRST_HH_CLASS) as u32, 0), compute_hh_context(4, 2)]
        };
        class += 1;
    }
    ranges
};

/// The sign contexts. From bit 0, the index says whether there is a positive vertical neighbour, a negative vertical
/// one, a positive horizontal one, and a negative horizontal one.
const SIGN_CONTEXTS: [u8; 16] = {
    let mut table = [0; 16];
    let mut index = 0;
    while index < 16 {
        table[index as usize] = compute_sign_context((index >> 2 & 1) - (index >> 3), (index & 1) - (index >> 1 & 1));
        index += 1;
    }
    table
};

/// Returns `weight` in the lanes where `bits` is not 0. No bit of `bits` may have a lower value than `weight`.
#[inline(always)]
fn weigh<S: ByteLaneBackend>(bits: Vector<S, 8>, weight: Vector<S, 8>) -> Vector<S, 8> {
    bits.min_unsigned(weight)
}

/// Returns the argument for [`Columns::find_candidates_or_refined`].
#[inline(always)]
pub fn get_magref_mask(pass_type: PassType) -> u8 {
    if pass_type == PassType::MagRef { ROWS_MASK } else { 0 }
}

/// The state of the scans.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct LaneScans {
    /// [`Columns::significant`] of the previous, the current and the next column.
    significant: [LaneBytes; 3],
    negative: [LaneBytes; 3],
    /// The samples of the current column that remain to be coded. The first is the current sample.
    members: LaneBytes,
    phases: LaneBytes,
    /// See [`get_magref_mask`].
    magref_masks: LaneBytes,
    /// 0xFF if the pass codes samples without a significant neighbour, and otherwise 0.
    isolated_masks: LaneBytes,
    /// What a significant horizontal or vertical neighbour adds to the class, and a diagonal one to the context.
    weights: [LaneBytes; 3],
    /// The class of a sample without significant neighbours.
    first_classes: LaneBytes,
}

impl LaneScans {
    /// Makes all columns empty, as they are after the end of a stripe. The other fields must be zero.
    pub fn initialise(&mut self) {
        self.negative = [[ROWS_MASK; _]; 3];
    }

    pub fn start_pass(&mut self, lane: usize, orientation: Orientation, pass_type: PassType) {
        let is_magref = pass_type == PassType::MagRef;
        let (weights, first_class) = match orientation {
            _ if is_magref => ([0; 3], 0),
            Orientation::LL | Orientation::LH => ([3, 1, 1], 0),
            Orientation::HL => ([1, 3, 1], 0),
            Orientation::HH => ([1, 1, 3], FIRST_HH_CLASS),
        };
        self.weights.iter_mut().zip(weights).for_each(|(lanes, weight)| lanes[lane] = weight);
        self.first_classes[lane] = first_class as u8;
        self.isolated_masks[lane] = if pass_type == PassType::SigProp { 0 } else { 0xFF };
        self.magref_masks[lane] = get_magref_mask(pass_type);
        self.phases[lane] = if is_magref { Phase::Refinement } else { Phase::ZeroCoding } as u8;
    }

    /// Returns the previous, the current and the next column.
    #[inline(always)]
    fn load_columns<S: ByteLaneBackend>(&self, backend: S) -> [Columns<S>; 3] {
        unrolled!(i in [0, 1, 2] => Columns {
            significant: Vector::load(backend, &self.significant[i]),
            negative: Vector::load(backend, &self.negative[i]),
        })
    }

    /// Returns the zero coding or refinement context, and the sign context, of `sample`: a bit of the current column.
    #[inline(always)]
    fn compute_contexts<S: ByteLaneBackend>(&self, sample: Vector<S, 8>) -> [Vector<S, 8>; 2] {
        let backend = sample.backend();
        let [left, centre, right] = self.load_columns(backend);
        let [horizontal, vertical, diagonal] = unrolled!(i in [0, 1, 2] => Vector::load(backend, &self.weights[i]));
        let above = shift_right(sample, 1);
        let below = sample + sample;

        let class = weigh(left.significant & sample, horizontal)
            + weigh(right.significant & sample, horizontal)
            + (weigh(centre.significant & above, vertical) + weigh(centre.significant & below, vertical))
            + Vector::load(backend, &self.first_classes);
        let diagonal_sum = weigh(left.significant & above, diagonal)
            + weigh(left.significant & below, diagonal)
            + (weigh(right.significant & above, diagonal) + weigh(right.significant & below, diagonal));
        let zero_context = (class.look_up(ZERO_CONTEXT_RANGES[0]) + diagonal_sum)
            .min(class.look_up(ZERO_CONTEXT_RANGES[1]))
            - diagonal_sum.gt(2 * 3);
        // The sample's own bits are set only in a magnitude refinement pass, where `zero_context` is 0.
        let one = Vector::splat(backend, 1);
        let magref_context = weigh(centre.significant & sample, one) + weigh(centre.negative & sample, one);

        let vertical_neighbours = centre.significant & (above | below);
        let sides = [left.significant & sample, right.significant & sample];
        let sign_index = (weigh(vertical_neighbours & !centre.negative, one)
            + weigh(vertical_neighbours & centre.negative, Vector::splat(backend, 2)))
            + (weigh((sides[0] & !left.negative) | (sides[1] & !right.negative), Vector::splat(backend, 4))
                + weigh((sides[0] & left.negative) | (sides[1] & right.negative), Vector::splat(backend, 8)));
        [zero_context + magref_context, sign_index.look_up(SIGN_CONTEXTS)]
    }

    /// Decodes one decision in each lane that has a member and is not stalled. Returns the updated current columns.
    #[inline(always)]
    pub fn decode_step<S: ByteLaneBackend>(&mut self, backend: S, decoders: &mut LaneDecoders) -> Columns<S> {
        let members = Vector::<S, 8>::load(backend, &self.members);
        let sample = members & (Vector::zero(backend) - members);
        let [zero_context, sign_context] = self.compute_contexts(sample);
        let is_idle = members.eq(0) | decoders.find_stalled(backend);
        let stored_phases = Vector::load(backend, &self.phases);
        let phases = stored_phases | (is_idle & Phase::Idle as u32);
        let is_sign = phases.eq(Phase::Sign as u32);
        let labels =
            is_sign.select(sign_context & u32::from(!SIGN_XOR_BIT), zero_context + phases.look_up(PHASE_TABLES.label));
        let decisions =
            decoders.decode_symbols(labels, phases.look_up(PHASE_TABLES.default_state)) ^ (sign_context & is_sign);

        let transitions = phases - decisions.lt(0);
        (stored_phases + transitions.look_up(PHASE_TABLES.phase_change)).store(&mut self.phases);
        let old_column = self.load_columns(backend)[1];
        let new_significant = sample & is_sign;
        let column = Columns {
            significant: old_column.significant | new_significant,
            negative: old_column.negative ^ (sample & transitions.look_up(PHASE_TABLES.inverts_negative)),
        };
        let removed = (sample & transitions.look_up(PHASE_TABLES.removes_sample))
            | transitions.look_up(PHASE_TABLES.removed_rows);
        // The sample below a new significant sample now has a significant neighbour.
        let added = (new_significant + new_significant) & old_column.find_candidates();
        ((members & !removed) | added).store(&mut self.members);
        column
    }

    /// Stores `current` from [`Self::decode_step`], and advances the lanes that have no members left. `incoming` is the
    /// column after the next one. Returns the mask of the lanes that have advanced.
    #[inline(always)]
    pub fn advance<S: ByteLaneBackend>(&mut self, current: Columns<S>, incoming: Columns<S>) -> Vector<S, 8> {
        let backend = current.significant.backend();
        let members = Vector::<S, 8>::load(backend, &self.members);
        let is_advancing = members.eq(0);
        let [previous, _, next] = self.load_columns(backend);
        let columns = [previous, current, next, incoming];
        for i in 0..3 {
            is_advancing.select(columns[i + 1].significant, columns[i].significant).store(&mut self.significant[i]);
            is_advancing.select(columns[i + 1].negative, columns[i].negative).store(&mut self.negative[i]);
        }
        let nearby = current.significant | next.significant | incoming.significant;
        let isolated_masks = Vector::load(backend, &self.isolated_masks);
        let is_eligible = nearby | (nearby + nearby) | shift_right(nearby, 1) | isolated_masks;
        let new_members =
            next.find_candidates_or_refined(Vector::load(backend, &self.magref_masks)) & is_advancing & is_eligible;
        (members | new_members).store(&mut self.members);
        // Run-length mode applies to a column of four members without a significant neighbour. In a magnitude
        // refinement pass, four members are neighbours of each other, so their codes are not 0.
        let is_run_length = nearby.eq(0) & new_members.eq(u32::from(ROWS_MASK));
        ((is_run_length & Phase::RunLength as u32) | Vector::load(backend, &self.phases)).store(&mut self.phases);
        is_advancing
    }
}
