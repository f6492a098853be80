//! Internal to flamewatch: a fuzz target for each parser. `e2e/fuzz/run` builds and runs them.

#![cfg(target_os = "linux")]

mod exercise;
mod jit;
mod records;

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use flamewatch_formats::import;
use flamewatch_profile::Profile;
use flamewatch_symbols::JitFormat;
use nix::time::ClockId;

/// In CPU time, which a busy machine does not stretch.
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
    format("art-trace"),
    format("bpftrace"),
    format("chrome-trace"),
    format("cpuprofile"),
    format("dhat"),
    format("dtrace"),
    format("folded"),
    format("ftrace"),
    format("gecko"),
    format("haskell"),
    format("heapprofile"),
    format("instruments"),
    format("macos-sample"),
    format("perf-script"),
    format("perfetto"),
    format("processed"),
    format("safari"),
    format("simpleperf"),
    format("stackprof"),
    format("xctrace"),
    format("pprof"),
    format("speedscope"),
    format("jfr"),
    format("callgrind"),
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
        let cpu_time = || Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now().unwrap());
        let start = cpu_time();
        let is_own = match self.parser {
            Parser::Jit(format) => jit::read(format, input),
            _ => self.open(input).map(|profile| exercise::some(&profile, input.len())).is_some(),
        };
        assert!(cpu_time() - start < PATIENCE, "took over {PATIENCE:?} of CPU time");
        is_own
    }

    fn open(&self, input: &[u8]) -> Option<Profile> {
        match self.parser {
            Parser::Format => import(input).ok().filter(|it| it.meta.format == self.name),
            Parser::Container(mark) => {
                import(input).ok().filter(|_| input.windows(mark.len()).any(|bytes| bytes == mark))
            }
            Parser::Records => import(&records::to_file(input)[..]).ok(),
            Parser::Annotations => Some(flamewatch_recorder::replay_channel(input)),
            Parser::Jit(_) => None,
        }
    }

    /// Fills the folder `FUZZ_CORPUS` from the profiles, of any format, in the folder `FUZZ_SEEDS`.
    pub fn sow(&self) {
        let [Some(from), Some(to)] = ["FUZZ_SEEDS", "FUZZ_CORPUS"].map(env::var_os) else { return };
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
                _ => self.open(&file).map(|_| file),
            };
            if let Some(seed) = seed {
                write(&entry.file_name().to_string_lossy(), &seed).unwrap();
            }
        }
    }
}
