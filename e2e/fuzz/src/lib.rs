//! Internal to flamewatch: a fuzz target for each parser. `e2e/fuzz/run` builds and runs them.

#![cfg(target_os = "linux")]

mod exercise;
mod experiment;
mod jit;
mod records;

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, mem};

use flamewatch_formats::import;
use flamewatch_profile::Profile;
use flamewatch_symbols::JitFormat;
use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

/// For one input, in CPU time.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Target {
    name: &'static str,
    parser: Parser,
}

enum Parser {
    /// Whole files, of which those that open as the format of the target's name are bred from.
    Format,
    /// Whole files, of which those that open and hold these bytes are bred from.
    Container(&'static [u8]),
    /// The records of a `.flamewatch` file. Its checksums would stop any change to a whole one.
    Records,
    /// The files of a gprofng experiment.
    Experiment,
    Jit(JitFormat),
    Annotations,
}

const fn format(name: &'static str) -> Target {
    Target { name, parser: Parser::Format }
}

const TARGETS: &[Target] = &[
    Target { name: "flamewatch", parser: Parser::Records },
    Target { name: "annotations", parser: Parser::Annotations },
    Target { name: "perf-map", parser: Parser::Jit(JitFormat::PerfMap) },
    Target { name: "jitdump", parser: Parser::Jit(JitFormat::Jitdump) },
    Target { name: "systrace", parser: Parser::Container(b"<script") },
    Target { name: "gprofng", parser: Parser::Experiment },
    Target { name: "zip", parser: Parser::Container(b"PK\x01\x02") },
    Target { name: "tar", parser: Parser::Container(b"ustar") },
    format("perf-data"),
    format("pprof"),
    format("jfr"),
    format("callgrind"),
    format("speedscope"),
    format("chrome-trace"),
    format("cpuprofile"),
    format("gecko"),
    format("processed"),
    format("perfetto"),
    format("ftrace"),
    format("perf-script"),
    format("folded"),
    format("art-trace"),
    format("simpleperf"),
    format("heapprofile"),
    format("dhat"),
    format("stackprof"),
    format("haskell"),
    format("safari"),
    format("instruments"),
    format("bpftrace"),
    format("dtrace"),
    format("macos-sample"),
    format("xctrace"),
    format("bcc"),
    format("heaptrack"),
    format("cprofile"),
];

impl Target {
    /// If `FUZZ_TARGET` names none, lists them and exits.
    pub fn from_environment() -> &'static Self {
        let name = env::var("FUZZ_TARGET").unwrap_or_default();
        TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
            TARGETS.iter().for_each(|target| println!("{}", target.name));
            std::process::exit((!name.is_empty()).into())
        })
    }

    /// Panics on a finding. True if the input is of this target's kind.
    pub fn run(&self, input: &[u8]) -> bool {
        let _too_slow = signal_after(PATIENCE, Signal::SIGABRT);
        match self.parser {
            Parser::Jit(format) => jit::read(format, input),
            _ => self.open(input).map(|profile| exercise::some(&profile, input.len())).is_some(),
        }
    }

    fn open(&self, input: &[u8]) -> Option<Profile> {
        match self.parser {
            Parser::Format => import(input).ok().filter(|it| it.meta.format == self.name),
            Parser::Container(mark) => {
                import(input).ok().filter(|_| input.windows(mark.len()).any(|bytes| bytes == mark))
            }
            Parser::Records => import(&records::to_file(input)[..]).ok(),
            Parser::Experiment => import(&experiment::to_archive(input)[..]).ok(),
            Parser::Annotations => Some(flamewatch_recorder::replay_channel(input)),
            Parser::Jit(_) => None,
        }
    }

    /// Sows, and has libFuzzer stop after `FUZZ_SECONDS` of CPU time.
    pub fn start(&self) {
        self.sow();
        if let Ok(seconds) = env::var("FUZZ_SECONDS") {
            let time = Duration::from_secs(seconds.parse().expect("FUZZ_SECONDS is no number"));
            mem::forget(signal_after(time, Signal::SIGUSR1));
        }
    }

    /// Fills an empty folder `FUZZ_CORPUS` from the profiles, of any format, in `FUZZ_SEEDS`.
    fn sow(&self) {
        let [Some(from), Some(to)] = ["FUZZ_SEEDS", "FUZZ_CORPUS"].map(env::var_os) else { return };
        if fs::read_dir(&to).unwrap().next().is_some() {
            return;
        }
        let write = |name: &str, seed: &[u8]| fs::write(PathBuf::from(&to).join(name), seed);
        match self.parser {
            Parser::Jit(format) => return write("seed", &jit::seed(format)).unwrap(),
            Parser::Annotations => return,
            _ => {}
        }
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let file = fs::read(entry.path()).unwrap();
            let seed = match self.parser {
                Parser::Records => import(&file[..]).ok().map(|profile| records::of(&profile)),
                Parser::Experiment => experiment::of(&file),
                _ => self.open(&file).map(|_| file),
            };
            if let Some(seed) = seed {
                write(&entry.file_name().to_string_lossy(), &seed).unwrap();
            }
        }
    }
}

/// Counts CPU time, which neither a busy machine nor a pause stretches. Dropping it stops it.
fn signal_after(time: Duration, signal: Signal) -> Timer {
    let event = SigEvent::new(SigevNotify::SigevSignal { signal, si_value: 0 });
    let mut timer = Timer::new(ClockId::CLOCK_PROCESS_CPUTIME_ID, event).unwrap();
    timer.set(Expiration::OneShot(time.into()), TimerSetTimeFlags::empty()).unwrap();
    timer
}
