//! Times jphast and a baseline in alternation, and combines the speed-ups.

use jphast_bench::{Timings, find_min};

/// The two codecs alternate this many times, so that a period of load on the machine affects both.
const ROUND_COUNT: usize = 7;

/// A figure for encoding and one for decoding. NaN means that the direction was not measured.
#[derive(Clone, Copy, Debug)]
pub struct PerDirection {
    pub encode: f64,
    pub decode: f64,
}

impl PerDirection {
    pub const fn new(encode: f64, decode: f64) -> Self {
        Self { encode, decode }
    }

    pub fn geometric_mean(figures: &[Self]) -> Self {
        let mean = |get: fn(&Self) -> f64| {
            (figures.iter().map(|figure| get(figure).ln()).sum::<f64>() / figures.len() as f64).exp()
        };
        Self::new(mean(|figure| figure.encode), mean(|figure| figure.decode))
    }

    pub fn min(figures: &[Self]) -> Self {
        Self::new(
            find_min(figures.iter().map(|figure| figure.encode)),
            find_min(figures.iter().map(|figure| figure.decode)),
        )
    }
}

/// One codec's codestream size and its minimum times.
pub struct Measurement {
    pub bytes: usize,
    pub milliseconds: PerDirection,
}

impl Measurement {
    fn from_rounds(rounds: &[Timings]) -> Self {
        let encode = find_min(rounds.iter().flat_map(|round| &round.encode_ms).copied());
        let decode = find_min(rounds.iter().flat_map(|round| &round.decode_ms).copied());
        Self { bytes: rounds[0].bytes, milliseconds: PerDirection { encode, decode } }
    }
}

/// The measurements of jphast and of a baseline on the same workload.
pub struct Comparison {
    pub jphast: Measurement,
    pub baseline: Measurement,
}

impl Comparison {
    pub fn measure(time_jphast: &dyn Fn() -> Timings, time_baseline: &dyn Fn() -> Timings) -> Self {
        let mut jphast_rounds = Vec::new();
        let mut baseline_rounds = Vec::new();
        for _ in 0..ROUND_COUNT {
            jphast_rounds.push(time_jphast());
            baseline_rounds.push(time_baseline());
        }
        Self { jphast: Measurement::from_rounds(&jphast_rounds), baseline: Measurement::from_rounds(&baseline_rounds) }
    }

    /// Returns the baseline's times divided by jphast's.
    pub fn speed_up(&self) -> PerDirection {
        let jphast = self.jphast.milliseconds;
        let baseline = self.baseline.milliseconds;
        PerDirection::new(baseline.encode / jphast.encode, baseline.decode / jphast.decode)
    }

    /// Prints the times of both codecs for the workload `name` to standard error.
    pub fn log_times(&self, name: &str) {
        eprintln!("{name}: {:.2?} ms, against {:.2?}", self.jphast.milliseconds, self.baseline.milliseconds);
    }

    /// Returns three table cells for the direction that `select` returns: both times, and the speed-up.
    pub fn format_cells(&self, select: fn(PerDirection) -> f64, time_digits: usize, ratio_digits: usize) -> String {
        let [jphast, baseline, ratio] =
            [self.jphast.milliseconds, self.baseline.milliseconds, self.speed_up()].map(select);
        format!("{jphast:.time_digits$} | {baseline:.time_digits$} | {ratio:.ratio_digits$}")
    }
}

/// A row of the summary table and of the chart.
pub struct SummaryRow {
    pub name: String,
    pub speed_up: PerDirection,
    pub target: PerDirection,
}

impl SummaryRow {
    /// Returns a row with the geometric mean of `speed_ups`.
    pub fn from_mean(name: &str, speed_ups: &[PerDirection], target: PerDirection) -> Self {
        Self { name: name.into(), speed_up: PerDirection::geometric_mean(speed_ups), target }
    }
}
