//! COSMO: the two-stream coefficients of an atmospheric layer in the thermal band. The inputs are not physical.

use super::harness::{Harness, generate_uniform};
use fastrand::Rng;
use std::array::from_fn;
use std::ops::RangeInclusive;

pub const PTX_FILE: &str = "cosmo_inv_th.ptx";

// The Fortran bounds of the input arrays.
const STORED_COLUMNS: RangeInclusive<usize> = 2..=160;
const STORED_LAYERS: RangeInclusive<usize> = 1..=5;

const COMPUTED_COLUMNS: RangeInclusive<usize> = 4..=153;
/// The kernel skips the first of these layers, and each of the others overwrites the outputs of the one before.
const COMPUTED_LAYERS: RangeInclusive<usize> = 2..=4;

/// The first column of the outputs `a1`, `a2` and `a3`, for clear sky and for cloud.
const OUTPUT_FIRST_COLUMNS: [[usize; 3]; 2] = [[4, 3, 2], [1, 0, 3]];
/// The initial value of the outputs.
const SENTINEL: f64 = -7.0;

// The indices of the gases in the absorption tables.
const WATER: usize = 0;
const CARBON_DIOXIDE: usize = 1;
const OZONE: usize = 2;

const GAS_COUNT: usize = 3;
const INTERVAL_COUNT: usize = 8;
const TERMS_PER_INTERVAL: usize = 7;

/// Values by layer and column, for clear sky and for cloud.
type FieldPerSky = [Vec<f64>; 2];

struct Atmosphere {
    // The absorption tables, by gas, spectral interval and term.
    temperature_exponents: Vec<f64>,
    pressure_exponents: Vec<f64>,
    absorption_factors: Vec<f64>,
    // The other fields are by layer and column.
    backscatter: FieldPerSky,
    absorption: FieldPerSky,
    scattering: FieldPerSky,
    water: FieldPerSky,
    ozone: Vec<f64>,
    carbon_dioxide: Vec<f64>,
    log_temperature: Vec<f64>,
    log_pressure: Vec<f64>,
}

/// Selects entries of the absorption tables. The indices are one-based.
#[derive(Clone, Copy, Debug)]
struct SpectralBand {
    interval: usize,
    /// The term for each gas, or 0 to omit that gas.
    terms: [usize; GAS_COUNT],
}

/// Returns a layer's transmission, reflection and emission coefficients. The operations are in the kernel's order, so
/// that they round identically.
fn compute_coefficients(gas_optical_depth: f64, backscatter: f64, absorption: f64, scattering: f64) -> [f64; 3] {
    const DIFFUSIVITY_FACTOR: f64 = 1.648721271;
    let reflectance = backscatter * 2.0 * scattering;
    let extinction = DIFFUSIVITY_FACTOR.mul_add(gas_optical_depth.min(1e6), 2f64.mul_add(absorption, reflectance));
    let eigenvalue = extinction.mul_add(extinction, -(reflectance * reflectance)).sqrt();
    let decay = if eigenvalue >= 80.0 { 1e-35 } else { (-eigenvalue).exp() };
    let albedo = reflectance / (extinction + eigenvalue);
    let normalisation = (albedo * albedo).mul_add(-(decay * decay), 1.0).recip();
    let transmission = decay * (1.0 - albedo * albedo) * normalisation;
    let reflection = albedo * (1.0 - decay * decay) * normalisation;
    [transmission, reflection, (1.0 - transmission + reflection) / (extinction + reflectance)]
}

impl Atmosphere {
    fn generate() -> Self {
        let rng = &mut Rng::with_seed(2);
        let table_len = GAS_COUNT * INTERVAL_COUNT * TERMS_PER_INTERVAL;
        let generate_table = |rng: &mut Rng| generate_uniform(rng, table_len, 0.1..1.0);
        let field_len = STORED_COLUMNS.count() * STORED_LAYERS.count();
        let generate_field = |rng: &mut Rng| generate_uniform(rng, field_len, 0.01..1.0);
        let mut atmosphere = Self {
            temperature_exponents: generate_table(rng),
            pressure_exponents: generate_table(rng),
            absorption_factors: generate_table(rng),
            backscatter: from_fn(|_| generate_field(rng)),
            absorption: from_fn(|_| generate_field(rng)),
            scattering: from_fn(|_| generate_field(rng)),
            water: from_fn(|_| generate_field(rng)),
            ozone: generate_field(rng),
            carbon_dioxide: generate_field(rng),
            log_temperature: generate_field(rng),
            log_pressure: generate_field(rng),
        };
        // Make some layers opaque, and make others exceed the limit on the optical depth.
        for water in &mut atmosphere.water {
            water.iter_mut().step_by(5).for_each(|amount| *amount *= 1e3);
            water.iter_mut().step_by(7).for_each(|amount| *amount *= 1e8);
        }
        atmosphere
    }

    /// Computes the expected coefficients of `column` in the last computed layer.
    fn compute_expected(&self, band: SpectralBand, column: usize, sky: usize) -> [f64; 3] {
        let layer_offset = STORED_COLUMNS.count() * (COMPUTED_LAYERS.end() - STORED_LAYERS.start());
        let index = layer_offset + column - STORED_COLUMNS.start();
        let mut optical_depth = 0.0;
        for (gas, amounts) in [(CARBON_DIOXIDE, &self.carbon_dioxide), (OZONE, &self.ozone), (WATER, &self.water[sky])]
        {
            let Some(term) = band.terms[gas].checked_sub(1) else { continue };
            let table_index = term + TERMS_PER_INTERVAL * (band.interval - 1 + INTERVAL_COUNT * gas);
            let temperature_term = self.temperature_exponents[table_index] * self.log_temperature[index];
            let exponent = self.pressure_exponents[table_index].mul_add(self.log_pressure[index], -temperature_term);
            optical_depth =
                amounts[index].mul_add(self.absorption_factors[table_index] * exponent.exp(), optical_depth);
        }
        let backscatter = self.backscatter[sky][index];
        compute_coefficients(optical_depth, backscatter, self.absorption[sky][index], self.scattering[sky][index])
    }

    /// Runs the kernel, and returns its outputs in the order of [`OUTPUT_FIRST_COLUMNS`].
    fn run_kernel(&self, gpu: &mut Harness, band: SpectralBand, block_count: usize) -> [[Vec<f64>; 3]; 2] {
        const THREADS_PER_BLOCK: usize = 48;
        let output_len = STORED_COLUMNS.end() + 1;
        let outputs: [[u64; 3]; 2] = from_fn(|_| from_fn(|_| gpu.upload(&vec![SENTINEL; output_len])));

        let tables = [&self.temperature_exponents, &self.pressure_exponents, &self.absorption_factors];
        let mut arguments = Vec::from(tables.map(|table| gpu.upload(table)));
        for output_index in (0..3).rev() {
            arguments.extend(outputs.map(|sky_outputs| sky_outputs[output_index]));
        }
        let optics = [&self.backscatter, &self.absorption, &self.scattering].into_iter().flatten();
        let gases = [&self.ozone, &self.carbon_dioxide].into_iter().chain(&self.water);
        let fields = optics.chain(gases).chain([&self.log_temperature, &self.log_pressure]);
        arguments.extend(fields.map(|field| gpu.upload(field)));
        let scalars = [
            OUTPUT_FIRST_COLUMNS.as_flattened(),
            &[*STORED_COLUMNS.start(), *STORED_COLUMNS.end(), *STORED_LAYERS.start(), band.interval],
            &band.terms,
            &[*COMPUTED_COLUMNS.start(), *COMPUTED_COLUMNS.end(), *COMPUTED_LAYERS.start(), *COMPUTED_LAYERS.end()],
        ];
        arguments.extend(scalars.concat().into_iter().map(|scalar| scalar as u64));

        gpu.launch(&gpu.first_entry_name(), [block_count, 1], [THREADS_PER_BLOCK, 1], &arguments);
        outputs.map(|sky_outputs| sky_outputs.map(|address| gpu.download(address, output_len)))
    }
}

#[test]
#[ignore = "needs JPHAST_DATA"]
fn matches_rust_bit_for_bit() {
    let mut gpu = Harness::load(PTX_FILE);
    gpu.module.define("_EXP", f64::exp);
    let atmosphere = Atmosphere::generate();
    for gas_mask in 0..1 << GAS_COUNT {
        let terms = from_fn(|gas| (gas_mask >> gas & 1) * (TERMS_PER_INTERVAL - 3 * gas));
        let band = SpectralBand { interval: 1 + gas_mask, terms };
        // The smaller grids need several iterations to cover the columns.
        let outputs = atmosphere.run_kernel(&mut gpu, band, 1 + gas_mask / 2);
        for (sky, sky_outputs) in outputs.iter().enumerate() {
            for (index, output) in sky_outputs.iter().enumerate() {
                for (column, actual) in (OUTPUT_FIRST_COLUMNS[sky][index]..).zip(output) {
                    let is_computed = COMPUTED_COLUMNS.contains(&column);
                    let expected =
                        if is_computed { atmosphere.compute_expected(band, column, sky)[index] } else { SENTINEL };
                    assert_eq!(
                        actual.to_bits(),
                        expected.to_bits(),
                        "{band:?}, column {column}, sky {sky}, output {index}"
                    );
                }
            }
        }
    }
    gpu.assert_fault_kinds(&[]);
    gpu.assert_every_entry_ran();
}
