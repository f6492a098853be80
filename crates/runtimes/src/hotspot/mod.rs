//! HotSpot, the JVM of OpenJDK 11 to 25, on x86-64.
//!
//! Java frames lie on the thread's own stack, so a sample's copy holds them all. What they mean is
//! read from the JVM a moment later: which code lies at an address, and the names of its methods.
//! The JVM says where it keeps those in the tables that it exports for its debugger.

mod code_cache;
mod emulator;
mod interpreter;
mod layout;
mod methods;
mod nmethod;
mod sighting;
mod streams;
mod tables;
mod threads;
mod unloading;
mod walk;
mod x86;

use std::ops::Range;

use flamewatch_profile::Time;
use flamewatch_symbols::{Arch, ManagedFrame, Stop, Suspended};

use self::layout::Layout;
use self::tables::{Exports, Tables};
use self::threads::Threads;
use self::walk::Walker;
use crate::{Image, Memory, NameQuery, NamedFrame, Runtime, Times, Warning};

const VERSIONS: std::ops::RangeInclusive<u64> = 11..=25;
const MILLISECOND: Time = 1_000_000;
/// The tables are only complete once the library has been loaded, which takes much less.
const TIME_TO_LOAD: Time = 500 * MILLISECOND;

enum Jvm {
    Unread {
        exports: Exports,
        /// The times of the first try and of the last.
        tries: Option<[Times; 2]>,
    },
    Known(Box<Known>),
    /// With what it is, as the subject of a sentence.
    Unknown(String),
}

struct Known {
    layout: Layout,
    /// Empty until the JVM has reserved its code cache.
    code: Range<u64>,
    times: Times,
    walker: Walker,
    threads: Option<Threads>,
}

/// What every read of a JVM needs.
#[derive(Clone, Copy)]
struct Vm<'a> {
    memory: &'a dyn Memory,
    layout: &'a Layout,
    /// The code cache.
    code: &'a Range<u64>,
    times: Times,
    /// When a class was last seen to go.
    unloaded: Option<Time>,
}

pub fn detect(image: &Image<'_>) -> Option<Box<dyn Runtime>> {
    if image.name != "libjvm.so" {
        return None;
    }
    Some(Box::new(match Exports::of(image) {
        None => Jvm::Unknown("A JVM other than HotSpot".into()),
        Some(_) if Arch::NATIVE != Arch::X86_64 => Jvm::Unknown("A JVM on this processor".into()),
        Some(exports) => Jvm::Unread { exports, tries: None },
    }))
}

impl Jvm {
    fn read_tables(&mut self, memory: &dyn Memory, times: Times) {
        let Self::Unread { exports, tries } = self else { return };
        if tries.is_some_and(|[_, last]| last.read > times.sampled) {
            return;
        }
        tries.get_or_insert([times; 2])[1] = times;
        let Some(tables) = Tables::read(memory, *exports) else { return };
        let version = tables.field("Abstract_VM_Version::_vm_major_version");
        let Some(version) = version.map_or(Some(0), |field| field.value(memory)) else { return };
        match Layout::new(&tables, version).filter(|_| VERSIONS.contains(&version)) {
            Some(layout) => {
                let (walker, threads) = (Walker::default(), Threads::new(&tables));
                let known = Known { layout, code: 0..0, times, walker, threads };
                *self = Self::Known(Box::new(known));
            }
            None if version != 0 && !VERSIONS.contains(&version) => {
                *self = Self::Unknown(format!("Java {version}"));
            }
            // Java 8 calls itself HotSpot 25, but its tables are too different to pass.
            None if is_overdue(*tries) => {
                let is_old = tables.field("Abstract_VM_Version::_vm_security_version").is_none();
                let name = if is_old { "Java 8 or older" } else { "This build of HotSpot" };
                *self = Self::Unknown(name.into());
            }
            None => {}
        }
    }

    fn with_walker<T>(
        &mut self,
        memory: &dyn Memory,
        work: impl FnOnce(&mut Walker, Vm<'_>) -> T,
    ) -> Option<T> {
        let Self::Known(known) = self else { return None };
        let Known { layout, code, times, walker, .. } = &mut **known;
        let vm = Vm { memory, layout, code, times: *times, unloaded: walker.unloaded() };
        (!code.is_empty()).then(|| work(walker, vm))
    }
}

fn is_overdue(tries: Option<[Times; 2]>) -> bool {
    tries.is_some_and(|[first, last]| last.sampled - first.sampled > TIME_TO_LOAD)
}

impl Runtime for Jvm {
    /// A JVM only forks to start another program.
    fn forked(&self) -> Option<Box<dyn Runtime>> {
        None
    }

    fn take_warning(&mut self) -> Option<Warning> {
        let (first, last) = VERSIONS.into_inner();
        let message = match self {
            Self::Unknown(name) => format!(
                "{name} was sampled without the names of its methods. flamewatch reads Java \
                 {first} to {last}, on HotSpot and x86-64. Record any other JVM with Flight Recorder \
                 (`jcmd PID JFR.start`) and open that file, or have it write a perf map."
            ),
            Self::Unread { tries, .. } if is_overdue(*tries) => {
                "A JVM's memory could not be read, so its \
                methods have no names. Unless it had just exited, `flamewatch doctor` says how to \
                allow that."
                    .into()
            }
            _ => return None,
        };
        Some(Warning { kind: "unknown_jvm", message, count: 1 })
    }

    fn thread_name(&mut self, memory: &dyn Memory, thread: &NameQuery<'_>) -> Option<String> {
        let start = thread.cut_name?;
        self.read_tables(memory, thread.times);
        let Self::Known(known) = self else { return None };
        let Some(threads) = &mut known.threads else { return Some(start.into()) };
        threads.settled_name(memory, thread.sp, start, thread.times.read)
    }

    fn managed_code(&mut self, memory: &dyn Memory, times: Times) -> Option<Range<u64>> {
        self.read_tables(memory, times);
        let Self::Known(known) = self else { return None };
        known.times = times;
        if known.code.is_empty() {
            // Both bounds are set before any generated code runs.
            let cache = &known.layout.cache;
            let low = cache.low_bound.value(memory).filter(|&low| low != 0)?;
            known.code = low..cache.high_bound.value(memory)?;
        }
        self.with_walker(memory, |walker, vm| {
            walker.start_sample(vm);
            vm.code.clone()
        })
    }

    fn step(&mut self, memory: &dyn Memory, at: Suspended<'_>) -> Result<ManagedFrame, Stop> {
        self.with_walker(memory, |walker, vm| walker.step(vm, at)).unwrap_or(Err(Stop::Lost))
    }

    fn frames_at(&mut self, memory: &dyn Memory, address: u64) -> Option<Vec<NamedFrame>> {
        self.with_walker(memory, |walker, vm| walker.frames_at(vm, address))?
    }
}
