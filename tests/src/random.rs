//! Reproducible randomised tests. Every run checks the same cases, unless `JPHAST_SEED` selects others.

use fastrand::Rng;
use std::fmt::Debug;

const DEFAULT_SEED: u64 = 2000;

fn read_integer_variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// Prints the current case if the test panics.
struct FailureReporter<'a> {
    case_index: u64,
    case: &'a dyn Debug,
}

impl Drop for FailureReporter<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("random case {} failed: {:?}", self.case_index, self.case);
        }
    }
}

/// Scales `case_count` by the percentage in `JPHAST_EFFORT`.
pub fn scale_case_count(case_count: u64) -> u64 {
    (case_count * read_integer_variable("JPHAST_EFFORT", 100)).div_ceil(100)
}

/// Calls `check` on `case_count` cases from `generate`, and prints the case that fails. `check` also gets a generator
/// for further random choices. `JPHAST_EFFORT` scales `case_count` by a percentage.
pub fn check_random_cases<Case: Debug>(
    case_count: u64,
    generate: impl Fn(&mut Rng) -> Case,
    mut check: impl FnMut(&Case, &mut Rng),
) {
    let mut root_rng = Rng::with_seed(read_integer_variable("JPHAST_SEED", DEFAULT_SEED));
    for case_index in 0..scale_case_count(case_count) {
        let mut rng = root_rng.fork();
        let case = generate(&mut rng);
        let _reporter = FailureReporter { case_index, case: &case };
        check(&case, &mut rng);
    }
}

/// Returns one of `options`, each with equal probability.
pub fn choose<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}
