//! A scripted host, short ways to write events, and a profile as text.

use std::collections::BTreeMap;
use std::fmt::Write;

use expect_test::Expect;
use flamewatch_assemble::*;
use flamewatch_profile::{Builder, Profile, StackId, State, Time};
use flamewatch_symbols::{Arch, JitFormat, JitReader, JitTable, Located, Names};

const KALLSYMS: &str = "ff00 T _stext\nff10 T sys_read\nff20 T sys_write\n";

/// It has no binaries, so their frames are named by library and offset.
#[derive(Default)]
pub struct ScriptedHost {
    /// What `/proc` would say: by tid, a name and the process's mappings.
    pub live: BTreeMap<u32, (Found, Vec<Map>)>,
    /// The lines of the perf map that have not been read.
    pub perf_map: String,
    /// Look-ups get no answer until this is cleared, or until the end.
    pub is_slow: bool,
    lookups: Vec<Lookup>,
}

impl Host for ScriptedHost {
    fn arch(&self) -> Arch {
        Arch::X86_64
    }

    fn binary(&self, _: u32, _: &Map) -> Option<Located> {
        None
    }

    fn look_up(&mut self, lookup: Lookup) -> Option<Answer> {
        self.lookups.push(lookup);
        None
    }

    fn take_answers(&mut self, wait: bool) -> Vec<Answer> {
        let due = if self.is_slow && !wait { 0 } else { self.lookups.len() };
        let run = |lookup: Lookup| lookup.run(|_| Names::default(), |_| Some(KALLSYMS.into()));
        self.lookups.drain(..due).map(run).collect()
    }

    fn thread(&self, _: u32, tid: u32) -> Option<Found> {
        self.live.get(&tid).map(|(found, _)| found.clone())
    }

    fn maps(&self, tid: u32) -> Vec<Map> {
        self.live.get(&tid).map(|(_, maps)| maps.clone()).unwrap_or_default()
    }

    fn follow_jit_file(&mut self, _: JitProcess, _: JitFile<'_>, _: &mut JitTable) {}

    fn read_jit_files(&mut self, process: JitProcess, _: Time, table: &mut JitTable) {
        self.close_jit_files(process, table);
    }

    fn close_jit_files(&mut self, _: JitProcess, table: &mut JitTable) {
        let lines = std::mem::take(&mut self.perf_map);
        JitReader::new(JitFormat::PerfMap).feed(lines.as_bytes(), 0, table);
    }

    fn warn(&mut self, _: &mut Builder, _: Gap<'_>) {}
}

/// A recording of process 1, `app`, whose code is at 0x1000.
pub struct Script {
    pub assembler: Assembler<ScriptedHost>,
    pub now: Time,
}

pub fn options() -> Options {
    let timing = Timing { interval: MILLISECOND, timed_samples: true, ..Timing::default() };
    Options { timing: Some(timing), roots: vec![1], ..Options::of_file("script") }
}

pub fn found(name: &str) -> Found {
    let (name, process_name) = (name.into(), name.into());
    Found { name, process_name, state: Some(State::Running { cpu: 0 }), ..Found::default() }
}

/// Of 0x1000 bytes. An empty path is anonymous memory.
pub fn map(start: u64, path: &str) -> Map {
    Map { start, end: start + 0x1000, offset: 0, path: path.into(), file: FileId::Unknown }
}

impl Script {
    pub fn new() -> Self {
        Self::with(options())
    }

    pub fn with(options: Options) -> Self {
        let mut script =
            Self { assembler: Assembler::new(options, ScriptedHost::default()), now: 0 };
        script.event(1, 1, Kind::Found(found("app").into()));
        script.map(1, 0x1000, "/bin/app");
        script
    }

    pub fn event(&mut self, pid: u32, tid: u32, kind: Kind) {
        self.assembler.apply(Event { time: self.now, pid, tid, kind });
    }

    pub fn map(&mut self, pid: u32, start: u64, path: &str) {
        self.event(pid, pid, Kind::Map(map(start, path).into()));
    }

    pub fn fork(&mut self, pid: u32, tid: u32, parent: u32) {
        self.event(pid, tid, Kind::Fork { parent_pid: parent, parent_tid: parent });
    }

    /// A millisecond later, of the main thread.
    pub fn sample(&mut self, pid: u32, address: u64) {
        self.sample_of(pid, pid, Sample { chain: vec![address], ..Sample::default() });
    }

    pub fn sample_of(&mut self, pid: u32, tid: u32, sample: Sample) {
        self.now += MILLISECOND;
        self.event(pid, tid, Kind::Sample(sample.into()));
    }

    /// As the recorder does seven times a second.
    pub fn publish(&mut self) -> Profile {
        self.assembler.settle(self.now, Settling::Due);
        self.assembler.take_names();
        self.assembler.snapshot()
    }

    pub fn finish(mut self) -> Profile {
        self.assembler.finish(self.now);
        self.assembler.snapshot()
    }

    pub fn check(self, expected: Expect) {
        expected.assert_eq(&draw(&self.finish(), "samples", 1));
    }
}

/// Each thread, and the weight of each of its stacks in `unit`s.
pub fn draw(profile: &Profile, metric: &str, unit: i64) -> String {
    let mut text = String::new();
    for thread in profile.threads.iter().filter(|thread| !thread.samples.is_empty()) {
        let process = &profile[thread.process];
        let (pid, tid) = (process.pid.unwrap(), thread.tid.unwrap());
        let parent = process.parent_pid.map(|pid| format!(", child of {pid}")).unwrap_or_default();
        writeln!(text, "{} {pid}{parent}: {} {tid}", process.name, thread.name).unwrap();
        let (weights, mut sums) =
            (thread.samples.weights(profile.metric_named(metric).unwrap()), BTreeMap::new());
        for (row, stack) in thread.samples.stacks().iter().enumerate() {
            *sums.entry(names(profile, stack)).or_insert(0) += weights.get(row);
        }
        for (stack, weight) in sums.into_iter().filter(|&(_, weight)| weight != 0) {
            writeln!(text, "  {} {stack}", (weight + unit / 2) / unit).unwrap();
        }
    }
    text
}

fn names(profile: &Profile, stack: StackId) -> String {
    let mut names: Vec<&str> = profile.frames_of(stack).map(|it| profile.frame_name(it)).collect();
    names.reverse();
    names.join(" > ")
}
