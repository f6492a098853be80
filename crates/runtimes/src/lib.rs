//! Internal to flamewatch: reads the frames of interpreters and virtual machines.
//!
//! Each language's runtime stands behind [`Runtime`], in a folder of its own. Nothing here opens a
//! file or touches a process: the caller hands in a [`Memory`], and an [`Image`] of each binary.
//! Both are outside data, so no value in them may cause a panic or a loop without a bound.

mod capture;
mod frame;
mod hotspot;
mod image;
mod managed;
mod memory;
pub mod python;

use std::ops::Range;

use flamewatch_symbols::{ManagedFrame, Stop, Suspended};

pub use capture::{Capture, Lag, Merged, NativeStack, Thread};
pub use frame::{Function, NamedFrame};
pub use image::Image;
pub use managed::{Managed, Times};
pub use memory::Memory;

/// Each gives its runtime, if the binary holds one. It is asked about every program and library,
/// so it must be quick to say no.
const DETECTORS: &[Detector] = &[python::detect, hotspot::detect];

type Detector = fn(&Image<'_>) -> Option<Box<dyn Runtime>>;

/// One runtime in one process, with what has been read of it so far.
///
/// A sampler and the assembler each have their own. The sampler's only captures.
pub trait Runtime: Send {
    /// The same runtime in a child that the process has just forked.
    fn forked(&self) -> Option<Box<dyn Runtime>>;

    /// What has gone wrong since the last call.
    fn take_warning(&mut self) -> Option<Warning> {
        None
    }

    /// The runtime's own name for a thread that has been sampled.
    fn thread_name(&mut self, _memory: &dyn Memory, _thread: &NameQuery<'_>) -> Option<String> {
        None
    }

    /// Where the code is that [`Self::step`] understands. It is asked before each sample's walk.
    fn managed_code(&mut self, _memory: &dyn Memory, _times: Times) -> Option<Range<u64>> {
        None
    }

    /// The frame of a thread that is in that code, and the way to its caller.
    fn step(&mut self, _memory: &dyn Memory, _at: Suspended<'_>) -> Result<ManagedFrame, Stop> {
        Err(Stop::Lost)
    }

    /// The frames, outermost first, that generated code at `address` stands for.
    fn frames_at(&mut self, _memory: &dyn Memory, _address: u64) -> Option<Vec<NamedFrame>> {
        None
    }

    /// The process has mapped another binary.
    fn notice(&mut self, _image: &Image<'_>) {}

    fn needs_captures(&self) -> bool {
        false
    }

    /// Reads the frames of a thread that are not on its native stack.
    fn capture(&mut self, _memory: &dyn Memory, _thread: &Thread<'_>) -> Option<Capture> {
        None
    }

    /// The runtime's own lock, if a thread that waits on the futex at `address` waits for that.
    fn lock_at(&self, _memory: &dyn Memory, _address: u64) -> Option<Lock> {
        None
    }

    /// One stack of both kinds of frame, outermost first. `None` leaves the native one as it is.
    /// It marks where frames are missing.
    fn merge<'c>(
        &mut self,
        _native: &NativeStack<'_>,
        _capture: Option<(&'c Capture, Lag)>,
    ) -> Option<Vec<Merged<'c>>> {
        None
    }
}

pub struct NameQuery<'a> {
    pub sp: u64,
    /// The kernel's name, if it may have been cut and no runtime has answered since.
    pub cut_name: Option<&'a str>,
    pub capture: Option<&'a Capture>,
    pub times: Times,
}

/// A lock that names its holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lock {
    pub address: u64,
    /// Only a runtime's own has one.
    pub name: Option<&'static str>,
    /// The kernel's id, in the process's own namespace. `None` while the lock changes hands.
    pub owner: Option<u32>,
}

pub struct Warning {
    pub kind: &'static str,
    pub message: String,
    pub count: u64,
}

/// The runtimes of one process. A new program starts with none.
#[derive(Default)]
pub struct Runtimes {
    /// Each with the base of its binary, which can be reported more than once.
    found: Vec<(u64, Box<dyn Runtime>)>,
    has_managed_code: bool,
}

impl Runtimes {
    /// Looks at a binary that the process has mapped, and says whether it holds a runtime.
    pub fn notice(&mut self, image: &Image<'_>) -> bool {
        if self.found.iter().any(|(base, _)| *base == image.base) {
            return true;
        }
        self.iter_mut().for_each(|runtime| runtime.notice(image));
        let runtime = DETECTORS.iter().find_map(|detect| detect(image));
        runtime.map(|runtime| self.found.push((image.base, runtime))).is_some()
    }

    pub fn forked(&self) -> Self {
        let forked = self.found.iter().filter_map(|(base, it)| Some((*base, it.forked()?)));
        Self { found: forked.collect(), has_managed_code: false }
    }

    /// Whether the library at this path can matter to a capture. A sampler opens no others.
    pub fn is_captured_library(path: &str) -> bool {
        path.rsplit('/').next().is_some_and(python::is_library)
    }

    pub fn needs_captures(&self) -> bool {
        self.found.iter().any(|(_, runtime)| runtime.needs_captures())
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Box<dyn Runtime>> {
        self.found.iter_mut().map(|(_, runtime)| runtime)
    }
}
