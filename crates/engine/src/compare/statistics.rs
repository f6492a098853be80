//! Tells changes from noise.

use flamewatch_protocol::{Change, NoiseTest};
use statrs::function::beta::checked_beta_reg;
use statrs::function::erf::erfc;

/// The chance that any function of an unchanged program is reported as changed.
const FAMILY_WISE_ERROR_RATE: f64 = 0.05;
/// "Is the whole faster?" is one question, however many functions a program has.
const TOTAL_ERROR_RATE: f64 = 0.025;
/// With fewer samples in all runs together, nothing can be told. Leaving such functions untested
/// keeps a long tail of them from raising the bar for the others.
const MIN_SAMPLES: f64 = 10.0;
/// The variance of rounding to whole samples.
const ROUNDING: f64 = 1.0 / 12.0;

/// Tests changes for significance. Its methods take a weight for each run, those before first.
#[derive(Clone)]
pub struct Significance {
    pub runs_before: usize,
    /// Each run's whole weight.
    pub wholes: Vec<f64>,
    /// What each run's weights are divided by: its number of slices, or 1.
    pub divisors: Vec<f64>,
    pub normalize: bool,
    pub counts_samples: bool,
    /// The largest p-value that is significant. See [`Self::correct_for`].
    pub cutoff: f64,
}

impl Significance {
    pub fn test(&self) -> NoiseTest {
        match self.wholes.len() {
            3.. => NoiseTest::Welch,
            _ if self.counts_samples => NoiseTest::SampleCounts,
            _ => NoiseTest::None,
        }
    }

    /// Holm's correction: the cutoff eases with each of the smallest p-values that passes it.
    pub fn correct_for<'a>(&mut self, family: impl Iterator<Item = &'a [f64]>) {
        let mut p_values: Vec<f64> = family.filter_map(|weights| self.p_value(weights)).collect();
        p_values.sort_unstable_by(f64::total_cmp);
        let cutoff =
            |passed: usize| FAMILY_WISE_ERROR_RATE / (p_values.len() - passed).max(1) as f64;
        let passed = (0..p_values.len()).take_while(|&rank| p_values[rank] <= cutoff(rank)).count();
        self.cutoff = cutoff(passed);
    }

    pub fn change(&self, weights: &[f64]) -> Change {
        let [before, after] = self.sides(weights);
        // Sample counts alone understate how much the total varies, so they keep the strict cutoff.
        let is_whole = |(weight, whole): (&f64, &f64)| (weight - whole).abs() <= 1e-9 * whole;
        let is_total =
            self.test() == NoiseTest::Welch && weights.iter().zip(&self.wholes).all(is_whole);
        let cutoff = if is_total { self.cutoff.max(TOTAL_ERROR_RATE) } else { self.cutoff };
        let is_significant = || self.p_value(weights).is_some_and(|p| p <= cutoff);
        Change {
            before: before.mean,
            after: after.mean,
            spread: [before.variance.sqrt(), after.variance.sqrt()],
            significant: (self.test() != NoiseTest::None).then(is_significant),
        }
    }

    /// Halfway between the means of the two sides.
    pub fn blend(&self, weights: &[f64]) -> f64 {
        let [before, after] = self.sides(weights);
        before.mean.midpoint(after.mean)
    }

    fn compared(&self, run: usize, weight: f64) -> f64 {
        match self.wholes[run] {
            whole if self.normalize && whole > 0.0 => weight / whole * 100.0,
            _ => weight / self.divisors[run],
        }
    }

    fn sides(&self, weights: &[f64]) -> [Runs; 2] {
        [0..self.runs_before, self.runs_before..weights.len()]
            .map(|runs| Runs::of(runs.map(|run| self.compared(run, weights[run]))))
    }

    /// Two-sided. `None` for what is not tested.
    fn p_value(&self, weights: &[f64]) -> Option<f64> {
        let least = if self.counts_samples { MIN_SAMPLES } else { f64::MIN_POSITIVE };
        if weights.iter().sum::<f64>() < least {
            return None;
        }
        match self.test() {
            NoiseTest::None => None,
            NoiseTest::SampleCounts => {
                let wholes = self.normalize.then(|| [self.wholes[0], self.wholes[1]]);
                Some(g_test([weights[0], weights[1]], wholes))
            }
            NoiseTest::Welch => {
                let sample = if self.counts_samples { self.compared(0, 1.0) } else { 0.0 };
                Some(welch(self.sides(weights), ROUNDING * sample * sample))
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Runs {
    count: f64,
    mean: f64,
    variance: f64,
}

impl Runs {
    /// Welford's method, by which equal values have exactly their own mean and no variance.
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let (mut count, mut mean, mut squares) = (0.0, 0.0, 0.0);
        for value in values {
            let step = value - mean;
            count += 1.0;
            mean += step / count;
            squares += step * (value - mean);
        }
        Self { count, mean, variance: squares / f64::max(count - 1.0, 1.0) }
    }
}

/// `least_variance` stands in where all runs agree, as a few small counts do by chance.
fn welch([before, after]: [Runs; 2], least_variance: f64) -> f64 {
    let difference = after.mean - before.mean;
    let agree = before.variance + after.variance == 0.0;
    let variance = |runs: Runs| if agree { least_variance } else { runs.variance };
    let (error, freedom) = if before.count.min(after.count) > 1.0 {
        let [a, b] = [before, after].map(|runs| variance(runs) / runs.count);
        (a + b, (a + b).powi(2) / (a * a / (before.count - 1.0) + b * b / (after.count - 1.0)))
    } else {
        // A lone run is taken to vary as the other side's runs do.
        let several = if before.count > 1.0 { before } else { after };
        (variance(several) * (1.0 + 1.0 / several.count), several.count - 1.0)
    };
    if error == 0.0 {
        return f64::from(difference == 0.0);
    }
    let t_squared = difference * difference / error;
    checked_beta_reg(freedom / 2.0, 0.5, freedom / (freedom + t_squared)).unwrap_or(1.0)
}

/// Whether two counts have one rate or, given their `wholes`, one share. With Yates's correction.
fn g_test(counts: [f64; 2], wholes: Option<[f64; 2]>) -> f64 {
    let odds = wholes.unwrap_or([1.0; 2]);
    let statistic = |counts: [f64; 2]| -> f64 {
        let term = |side: usize| {
            let expected = (counts[0] + counts[1]) * odds[side] / (odds[0] + odds[1]);
            let excess = counts[side] - expected;
            let excess = (excess.abs() - 0.5).max(0.0).copysign(excess);
            if excess == 0.0 { 0.0 } else { (expected + excess) * (excess / expected).ln_1p() }
        };
        2.0 * (term(0) + term(1))
    };
    let rest = wholes.map_or(0.0, |wholes| statistic([0, 1].map(|s| wholes[s] - counts[s])));
    erfc(((statistic(counts) + rest).max(0.0) / 2.0).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(found: f64, expected: f64) {
        assert!((found / expected - 1.0).abs() < 1e-3, "{found} is not {expected}");
    }

    /// The expected values are SciPy's.
    #[test]
    fn p_values_agree_with_a_reference() {
        let runs = |values: &[f64]| Runs::of(values.iter().copied());
        let before = runs(&[600.0, 612.0, 595.0, 604.0, 589.0]);
        assert_near(welch([before, runs(&[660.0, 641.0, 690.0])], 0.0), 0.03855);
        assert_near(welch([before, runs(&[660.0])], 0.0), 0.003317);
        assert_near(g_test([600.0, 700.0], None), 0.006013);
        assert_near(g_test([600.0, 1320.0], Some([1000.0, 2000.0])), 0.001493);
    }

    #[test]
    fn a_thousand_functions_do_not_hide_a_change_of_the_total() {
        // Here p = 0.006.
        let wholes =
            vec![2709.0, 2040.0, 2049.0, 2538.0, 2189.0, 1676.0, 1629.0, 1684.0, 1551.0, 1576.0];
        let half = Vec::from_iter(wholes.iter().map(|whole| whole / 2.0));
        let mut significance = Significance {
            runs_before: 5,
            divisors: vec![1.0; wholes.len()],
            wholes,
            normalize: false,
            counts_samples: false,
            cutoff: 0.0,
        };
        significance.correct_for([&half[..]; 1000].into_iter());
        assert!(significance.change(&significance.wholes).stands_out());
        assert!(!significance.change(&half).stands_out());
    }

    #[test]
    fn holm_eases_the_cutoff_step_by_step_and_stops_at_the_first_failure() {
        let significant = |family: &[[f64; 2]]| {
            let wholes = vec![1e4; 2];
            let mut significance = Significance {
                runs_before: 1,
                wholes,
                divisors: vec![1.0; 2],
                normalize: false,
                counts_samples: true,
                cutoff: 0.0,
            };
            significance.correct_for(family.iter().map(|counts| &counts[..]));
            family.iter().filter(|counts| significance.change(*counts).stands_out()).count()
        };
        // Alone, this has p = 0.03.
        let slight = [100.0, 134.0];
        assert_eq!(significant(&[slight]), 1);
        assert_eq!(significant(&[slight, [100.0, 400.0]]), 2);
        assert_eq!(significant(&[slight, slight]), 0);
        assert_eq!(significant(&[slight, [100.0, 400.0], [50.0, 50.0]]), 1);
        assert_eq!(significant(&[slight, [1.0, 0.0], [2.0, 3.0]]), 1);
    }
}
