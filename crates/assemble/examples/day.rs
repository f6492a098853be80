//! Plays a day of recording at 1 kHz in a few minutes, for the benchmark `day`.
//!
//! Usage: `day HOURS [ENTRIES]`. After each hour it prints the samples kept, the peak memory in MiB,
//! the milliseconds that an open page waits for its flame graph and for its tracks, and those that
//! both take after an hour without a question.

#[allow(dead_code)]
#[path = "../tests/scripted/script.rs"]
mod script;

use std::time::Instant;

use flamewatch_assemble::{Kind, MILLISECOND, Options, Sample, Timing};
use flamewatch_engine::Engine;
use flamewatch_profile::{Profile, State};
use flamewatch_protocol::{Filter, FlameWindow, Query, TrackRef, TrackWindow};

use self::script::{Script, options};

const THREADS: u32 = 4;
const SAMPLES_PER_TURN: u32 = 10;
const TURNS_PER_SECOND: u32 = 100;
const WIDTH: u32 = 1200;
/// The recorder's own limit.
const MEMORY_LIMIT: usize = 1 << 30;

struct Day {
    script: Script,
    turn: u32,
    random: u64,
}

impl Day {
    /// The threads take turns on one CPU. Their callers change by the minute, so stacks keep coming.
    fn play(&mut self, turns: u32) -> Profile {
        for turn in self.turn..self.turn + turns {
            let (tid, minute) = (1 + turn % THREADS, u64::from(turn / TURNS_PER_SECOND / 60));
            self.script.event(1, tid, Kind::Switch(State::Running { cpu: 0 }));
            for _ in 0..SAMPLES_PER_TURN {
                self.random = self.random.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
                let places = [self.random >> 59, 32 + (self.random >> 54) % 16, 64 + minute, 2000];
                let chain = places.map(|place| 0x1001 + place % 0xff0).into();
                self.script.sample_of(1, tid, Sample { chain, ..Sample::default() });
            }
            self.script.event(1, tid, Kind::Switch(State::Blocked));
        }
        self.turn += turns;
        self.script.publish()
    }
}

fn queries(profile: &Profile) -> [Query; 2] {
    let window = FlameWindow { width: WIDTH, depth: 40, ..FlameWindow::default() };
    let tracks = (0..THREADS).flat_map(|id| [TrackRef::Graph(vec![id]), TrackRef::States(id)]);
    let range = profile.bounds().unwrap_or_default();
    let tracks = TrackWindow { range, width: WIDTH, tracks: tracks.collect(), highlight: None };
    [
        Query::Flame { filter: Filter::default(), shape: Default::default(), window },
        Query::Tracks { filter: Filter::default(), window: tracks },
    ]
}

fn peak_mib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? >> 10)
}

fn main() {
    let mut numbers = std::env::args().skip(1).map(|it| it.parse().expect("a number"));
    let (hours, entries) = (numbers.next().expect("a number of hours"), numbers.next());
    let timing = Timing { interval: MILLISECOND, timed_samples: true, ..Timing::default() };
    let timing = Some(Timing { states: true, exact: true, ..timing });
    let mut script =
        Script::with(Options { timing, entries, memory_limit: MEMORY_LIMIT, ..options() });
    (2..=THREADS).for_each(|tid| script.fork(1, tid, 1));
    let (mut day, mut engine) = (Day { script, turn: 0, random: 1 }, Engine::default());
    for _ in 0..hours {
        (0..359).for_each(|_| drop(day.play(10 * TURNS_PER_SECOND)));
        // An open page has asked about the snapshot before.
        let mut ask = |profile: &Profile| {
            queries(profile).map(|query| {
                let start = Instant::now();
                engine.answer(profile, &query);
                start.elapsed().as_secs_f64() * 1e3
            })
        };
        let opening = ask(&day.play(10 * TURNS_PER_SECOND - 14));
        let profile = day.play(14);
        let [flame, tracks] = ask(&profile);
        let kept: usize = profile.threads.iter().map(|thread| thread.samples.len()).sum();
        let (memory, opening) = (peak_mib().unwrap_or(0), opening.iter().sum::<f64>());
        println!("{kept} {memory} {flame:.1} {tracks:.1} {opening:.0}");
    }
}
