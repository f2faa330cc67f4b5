//! LAMMPS: builds each particle's neighbour list with a grid of cells.

use super::harness::Harness;
use fastrand::Rng;
use std::array::from_fn;

pub const PTX_FILE: &str = "lammps_neighbor_list.ptx";

/// The cut-off distance, which is also the cell size. A power of two makes the kernel's approximate division exact.
const CUTOFF: f32 = 2.0;
const BOX_MIN: [f32; 3] = [-1.0, 0.5, 3.0];
const BOX_MAX: [f32; 3] = [5.0, 4.5, 5.0];
/// The grid covers the box and one layer of cells around it.
const GRID_SIZE: [usize; 3] = [5, 4, 3];
const CELL_COUNT: usize = GRID_SIZE[0] * GRID_SIZE[1] * GRID_SIZE[2];

/// The first particles have their lists in the device table.
const DEVICE_PARTICLE_COUNT: usize = 170;
/// The other local particles have theirs in the host table.
const LOCAL_PARTICLE_COUNT: usize = 250;
/// The remaining particles are ghosts, which have no lists.
const PARTICLE_COUNT: usize = 330;
const PARTICLE_COUNT_ARGUMENTS: [u64; 3] =
    [DEVICE_PARTICLE_COUNT as u64, LOCAL_PARTICLE_COUNT as u64, PARTICLE_COUNT as u64];

const MAX_BOND_PARTNERS: usize = 11;
/// The initial value of the tables.
const SENTINEL: u32 = u32::MAX;

/// `[x, y, z]` and padding.
type Position = [f32; 4];
/// The indices of a particle's neighbours.
type NeighbourList = Vec<u32>;

/// Generates positions on a coarse lattice, so that distances are exact, and some equal 0 or the cut-off.
fn generate_positions() -> Vec<Position> {
    const STEPS_PER_CELL: usize = 4;
    let mut rng = Rng::with_seed(3);
    let generate_position = |particle: usize| {
        // A quarter of the particles are in one cell, which is more than a thread block processes in one iteration.
        let [x, y, z] = from_fn(|axis| {
            let cells = if particle.is_multiple_of(4) { 1..2 } else { 0..GRID_SIZE[axis] };
            let step = rng.usize(STEPS_PER_CELL * cells.start..STEPS_PER_CELL * cells.end);
            BOX_MIN[axis] + CUTOFF * (step as f32 / STEPS_PER_CELL as f32 - 1.0)
        });
        [x, y, z, f32::NAN]
    };
    (0..PARTICLE_COUNT).map(generate_position).collect()
}

fn find_cell(position: &Position) -> [usize; 3] {
    from_fn(|axis| {
        let offset = (position[axis] - BOX_MIN[axis]).clamp(-CUTOFF, BOX_MAX[axis] - BOX_MIN[axis] + CUTOFF);
        (offset / CUTOFF + 1.0) as usize
    })
}

fn to_cell_index([x, y, z]: [usize; 3]) -> u32 {
    (x + GRID_SIZE[0] * (y + GRID_SIZE[1] * z)) as u32
}

/// Returns whether `other` belongs in the list of `particle`. A pair without a device particle is listed only once.
fn is_neighbour(positions: &[Position], particle: usize, other: u32) -> bool {
    let other = other as usize;
    let is_listed_here = particle < DEVICE_PARTICLE_COUNT || other < DEVICE_PARTICLE_COUNT || other > particle;
    let squared_distance: f32 = (0..3).map(|axis| (positions[particle][axis] - positions[other][axis]).powi(2)).sum();
    is_listed_here && 1e-5 < squared_distance && squared_distance < CUTOFF * CUTOFF
}

fn build_lists_by_brute_force(positions: &[Position]) -> Vec<NeighbourList> {
    let build_list =
        |particle| (0..PARTICLE_COUNT as u32).filter(|&other| is_neighbour(positions, particle, other)).collect();
    (0..LOCAL_PARTICLE_COUNT).map(build_list).collect()
}

/// Builds the lists in the kernel's order: by cell, and then by particle index.
fn build_lists_by_cells(positions: &[Position]) -> Vec<NeighbourList> {
    let mut cell_members = vec![vec![]; CELL_COUNT];
    for (particle, position) in (0..).zip(positions) {
        cell_members[to_cell_index(find_cell(position)) as usize].push(particle);
    }
    let build_list = |particle: usize| {
        let cell = find_cell(&positions[particle]);
        let adjacent = |axis: usize| cell[axis].saturating_sub(1)..GRID_SIZE[axis].min(cell[axis] + 2);
        let cells = adjacent(2).flat_map(|z| adjacent(1).flat_map(move |y| adjacent(0).map(move |x| [x, y, z])));
        let candidates = cells.flat_map(|cell| &cell_members[to_cell_index(cell) as usize]);
        candidates.copied().filter(|&other| is_neighbour(positions, particle, other)).collect()
    };
    (0..LOCAL_PARTICLE_COUNT).map(build_list).collect()
}

/// The addresses of the two output tables. Each has a column for each particle, with its neighbour count and then
/// `capacity` entries. The device table has an extra first row with the particle indices.
struct NeighbourTables {
    device_table: u64,
    host_table: u64,
    capacity: usize,
}

impl NeighbourTables {
    #[track_caller]
    fn assert_contents(&self, gpu: &mut Harness, lists: &[NeighbourList]) {
        let to_columns = |lists: &[NeighbourList]| -> Vec<u32> {
            let counts = lists.iter().map(|list| list.len() as u32);
            let row = |index: usize| lists.iter().map(move |list| list.get(index).copied().unwrap_or(SENTINEL));
            counts.chain((0..self.capacity).flat_map(row)).collect()
        };
        let (device_lists, host_lists) = lists.split_at(DEVICE_PARTICLE_COUNT);
        let expected_device: Vec<_> = (0..DEVICE_PARTICLE_COUNT as u32).chain(to_columns(device_lists)).collect();
        let expected_host = to_columns(host_lists);
        let actual_device = gpu.download::<u32>(self.device_table, expected_device.len());
        let actual_host = gpu.download::<u32>(self.host_table, expected_host.len());
        gpu.assert_fault_kinds(&[]);
        assert!(actual_device == expected_device, "the device table differs");
        assert!(actual_host == expected_host, "the host table differs");
    }
}

struct Bonds {
    /// The tag of each particle. Periodic images of a particle have the same tag.
    tags: Vec<u32>,
    /// For each local particle, the number of partners within one, two and three bonds.
    partner_counts: Vec<[u32; 3]>,
    /// For each local particle, the tags of those partners, nearest first.
    partner_tags: Vec<[u32; MAX_BOND_PARTNERS]>,
}

impl Bonds {
    fn generate() -> Self {
        const TAG_COUNT: u32 = 100;
        let mut rng = Rng::with_seed(4);
        let tags = (0..PARTICLE_COUNT).map(|_| rng.u32(..TAG_COUNT)).collect();
        let mut partner_counts: Vec<[u32; 3]> =
            (0..LOCAL_PARTICLE_COUNT).map(|_| from_fn(|_| rng.u32(..=MAX_BOND_PARTNERS as u32))).collect();
        partner_counts.iter_mut().for_each(|counts| counts.sort());
        let partner_tags = (0..LOCAL_PARTICLE_COUNT).map(|_| from_fn(|_| rng.u32(..TAG_COUNT))).collect();
        Self { tags, partner_counts, partner_tags }
    }

    /// Adds `PARTICLE_COUNT` to each entry of `lists` for each bond between the two particles.
    fn mark_lists(&self, lists: &mut [NeighbourList]) {
        for (particle, list) in lists.iter_mut().enumerate() {
            let [within_one, within_two, within_three] = self.partner_counts[particle];
            for entry in list {
                let tag = self.tags[*entry as usize];
                let matches = (0..within_three).filter(|&index| self.partner_tags[particle][index as usize] == tag);
                let bond_counts =
                    matches.map(|index| 1 + u32::from(index >= within_one) + u32::from(index >= within_two));
                *entry += PARTICLE_COUNT as u32 * bond_counts.sum::<u32>();
            }
        }
    }

    /// Computes [`Self::mark_lists`] on the device.
    fn run_marking(&self, gpu: &mut Harness, tables: &NeighbourTables) {
        let partner_rows = gpu.upload(&self.partner_tags);
        let partner_columns = gpu.allocate::<u32>(LOCAL_PARTICLE_COUNT * MAX_BOND_PARTNERS);
        let grid = [MAX_BOND_PARTNERS.div_ceil(8), LOCAL_PARTICLE_COUNT.div_ceil(8)];
        let arguments = [partner_columns, partner_rows, MAX_BOND_PARTNERS as u64, LOCAL_PARTICLE_COUNT as u64];
        gpu.launch("transpose", grid, [8, 8], &arguments);

        let tags = gpu.upload(&self.tags);
        let partner_counts = gpu.upload(&self.partner_counts);
        let mut arguments = vec![tables.device_table, tables.host_table, tags, partner_counts, partner_columns];
        arguments.extend(PARTICLE_COUNT_ARGUMENTS);
        launch_per_particle(gpu, "kernel_special", &arguments);
    }
}

fn launch_per_particle(gpu: &mut Harness, entry: &str, arguments: &[u64]) {
    gpu.launch(entry, [PARTICLE_COUNT.div_ceil(128), 1], [128, 1], arguments);
}

/// The addresses of the particle indices sorted by cell, and of the offset of each cell in that array.
struct CellIndex {
    sorted_particles: u64,
    cell_offsets: u64,
}

/// The kernels ignore their pointer to the positions, and read a texture instead.
const UNUSED_POSITIONS: u64 = 0;

fn run_binning(gpu: &mut Harness, positions: &[Position]) -> CellIndex {
    let texels = gpu.upload(positions);
    gpu.module.bind_texture("neigh_tex", texels);
    let cells = gpu.allocate::<u32>(PARTICLE_COUNT);
    let particles = gpu.allocate::<u32>(PARTICLE_COUNT);
    let mut arguments = vec![UNUSED_POSITIONS, cells, particles];
    arguments.extend(BOX_MIN.into_iter().chain(BOX_MAX).chain([CUTOFF]).map(|value| u64::from(value.to_bits())));
    arguments.extend([GRID_SIZE[0] as u64, GRID_SIZE[1] as u64, PARTICLE_COUNT as u64]);
    launch_per_particle(gpu, "calc_cell_id", &arguments);

    let cells = gpu.download::<u32>(cells, PARTICLE_COUNT);
    let particles = gpu.download::<u32>(particles, PARTICLE_COUNT);
    assert_eq!(cells, positions.iter().map(find_cell).map(to_cell_index).collect::<Vec<_>>());
    let mut pairs: Vec<_> = cells.into_iter().zip(particles).collect();
    pairs.sort();
    let (sorted_cells, sorted_particles): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();

    let cell_offsets = gpu.allocate::<u32>(CELL_COUNT + 1);
    let arguments = [gpu.upload(&sorted_cells), cell_offsets, PARTICLE_COUNT as u64, CELL_COUNT as u64];
    launch_per_particle(gpu, "kernel_calc_cell_counts", &arguments);
    CellIndex { sorted_particles: gpu.upload(&sorted_particles), cell_offsets }
}

fn run_list_building(gpu: &mut Harness, positions: &[Position], capacity: usize) -> NeighbourTables {
    let CellIndex { sorted_particles, cell_offsets } = run_binning(gpu, positions);
    let device_table = gpu.upload(&vec![SENTINEL; (2 + capacity) * DEVICE_PARTICLE_COUNT]);
    let host_table = gpu.upload(&vec![SENTINEL; (1 + capacity) * (LOCAL_PARTICLE_COUNT - DEVICE_PARTICLE_COUNT)]);
    let mut arguments = vec![UNUSED_POSITIONS, sorted_particles, cell_offsets, device_table, host_table];
    arguments.extend([capacity as u64, CUTOFF.to_bits().into()]);
    arguments.extend(GRID_SIZE.map(|size| size as u64));
    arguments.extend(PARTICLE_COUNT_ARGUMENTS);
    gpu.launch("calc_neigh_list_cell", [GRID_SIZE[0], GRID_SIZE[1] * GRID_SIZE[2]], [64, 1], &arguments);
    NeighbourTables { device_table, host_table, capacity }
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn finds_same_neighbours_as_brute_force() {
    let mut gpu = Harness::load(PTX_FILE);
    let positions = generate_positions();
    let mut lists = build_lists_by_cells(&positions);
    let mut sorted_lists = lists.clone();
    sorted_lists.iter_mut().for_each(|list| list.sort());
    assert_eq!(sorted_lists, build_lists_by_brute_force(&positions));

    let capacity = lists.iter().map(Vec::len).max().unwrap();
    let tables = run_list_building(&mut gpu, &positions, capacity);
    tables.assert_contents(&mut gpu, &lists);

    let bonds = Bonds::generate();
    bonds.run_marking(&mut gpu, &tables);
    bonds.mark_lists(&mut lists);
    tables.assert_contents(&mut gpu, &lists);
    gpu.assert_every_entry_ran();
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn counts_neighbours_beyond_list_capacity() {
    let mut gpu = Harness::load(PTX_FILE);
    let positions = generate_positions();
    let tables = run_list_building(&mut gpu, &positions, 5);
    tables.assert_contents(&mut gpu, &build_lists_by_cells(&positions));
}
