//! How often the gate trips on simulated programs.

use fastrand::Rng;
use flamewatch_engine::{Diff, DiffOptions, diff};
use flamewatch_profile::Profile;

use crate::comparing::counted;

const FUNCTIONS: usize = 25;

/// Standard deviations, as shares.
#[derive(Clone, Copy)]
struct Noise {
    /// Moves all functions of a run together, as a busy machine does.
    of_run: f64,
    of_function: f64,
}

const SAMPLING_ONLY: Noise = Noise { of_run: 0.0, of_function: 0.0 };

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

fn poisson(rng: &mut Rng, mean: f64) -> i64 {
    if mean > 100.0 {
        return (mean + mean.sqrt() * normal(rng)).round() as i64;
    }
    let mut product = 1.0;
    let arrivals = std::iter::repeat_with(|| {
        product *= rng.f64();
        product
    });
    arrivals.take_while(|&product| product > (-mean).exp()).count() as i64
}

/// The functions fall from 6,000 samples to less than one. `f0` takes `slowdown` times as long.
fn run(rng: &mut Rng, noise: Noise, slowdown: f64) -> Profile {
    let names: Vec<String> = (0..FUNCTIONS).map(|rank| format!("f{rank}")).collect();
    let pace = (noise.of_run * normal(rng)).exp();
    let counts = (0..).zip(&names).map(|(rank, name)| {
        let usual = 6000.0 * 0.68f64.powi(rank) * if rank == 0 { slowdown } else { 1.0 };
        let mean = usual * pace * (noise.of_function * normal(rng)).exp();
        (name.as_str(), poisson(rng, mean))
    });
    counted(&counts.collect::<Vec<_>>())
}

/// The share of comparisons that `counts`.
fn rate(
    runs: [usize; 2],
    noise: Noise,
    slowdown: f64,
    normalize: bool,
    counts: fn(&Diff) -> bool,
) -> f64 {
    const COMPARISONS: usize = 300;
    let rng = &mut Rng::with_seed(1);
    let options = DiffOptions { normalize, ..DiffOptions::default() };
    let outcomes = std::iter::repeat_with(|| {
        let before: Vec<Profile> = (0..runs[0]).map(|_| run(rng, noise, 1.0)).collect();
        let after: Vec<Profile> = (0..runs[1]).map(|_| run(rng, noise, slowdown)).collect();
        diff(&before, &after, &options).unwrap()
    });
    let rate = outcomes.take(COMPARISONS).filter(counts).count() as f64 / COMPARISONS as f64;
    println!("{runs:?} runs, slowdown {slowdown}, normalize {normalize}: {:.1}%", 100.0 * rate);
    rate
}

/// At a limit of 0, the test alone holds the gate.
fn trips(diff: &Diff) -> bool {
    diff.trips_gate(0.0)
}

#[test]
fn like_programs_with_noisy_runs_trip_the_gate_in_under_5_percent() {
    let noise = Noise { of_run: 0.05, of_function: 0.04 };
    for (runs, normalize) in [([5, 5], false), ([5, 5], true), ([3, 3], false), ([5, 1], false)] {
        assert!(rate(runs, noise, 1.0, normalize, trips) < 0.05, "{runs:?}, {normalize}");
    }
}

#[test]
fn single_runs_allow_for_sampling_noise_but_for_no_other() {
    assert!(rate([1, 1], SAMPLING_ONLY, 1.0, false, trips) < 0.05);
    assert!(rate([1, 1], SAMPLING_ONLY, 1.0, true, trips) < 0.05);
    assert!(rate([1, 1], Noise { of_run: 0.05, of_function: 0.04 }, 1.0, false, trips) > 0.3);
}

#[test]
fn a_tenth_more_in_one_function_is_named_through_mild_noise() {
    let names_it =
        |diff: &Diff| diff.functions[0].name == "f0" && diff.exceeds(&diff.functions[0].own, 1.0);
    assert!(rate([5, 5], Noise { of_run: 0.01, of_function: 0.005 }, 1.1, false, names_it) > 0.9);
}
