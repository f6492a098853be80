//! CPython 3.8 to 3.15. Its frames are on the heap, so they are captured with each sample.

mod classes;
mod code;
mod layout;
mod lines;
mod merge;
mod objects;
mod stack;
mod tasks;
mod threads;
mod walk;

pub use self::layout::{CodeLayout, FrameLayout, Layout};
use self::merge::{Interpreter, is_not_read};
use self::objects::Objects;
use self::stack::Stacks;
use self::tasks::Tasks;
use self::threads::Threads;
use self::walk::Chain;
use crate::{
    Capture, Image, Lag, Lock, Memory, Merged, NameQuery, NativeStack, Runtime, Thread, Warning,
};

const DESCRIPTION_BYTES: u64 = 1024;
/// A thread that shows no sign of Python is searched for once in this many captures.
const SEARCH_EVERY: u64 = 64;
/// The warning starts once this many stacks were not read, and they are a fifth of all.
const FEWEST_NOT_READ: u64 = 50;

/// What the binary says.
#[derive(Clone)]
struct Build {
    /// `None` for a version that is not known.
    layout: Option<Layout>,
    version: String,
    /// The address of `_PyRuntime`.
    runtime: u64,
    interpreter: Interpreter,
    /// The offset of the running task in a thread's state, from 3.14.
    running_task: Option<u64>,
}

struct Python {
    build: Build,
    threads: Threads,
    stacks: Stacks,
    tasks: Tasks,
    captures: u64,
    /// Of the merged stacks.
    total: u64,
    not_read: u64,
    unreported: u64,
}

pub(crate) fn detect(image: &Image<'_>) -> Option<Box<dyn Runtime>> {
    Some(Box::new(Python::new(Build::of(image)?)))
}

/// Whether a library of this name can add to a capture.
pub(crate) fn is_library(name: &str) -> bool {
    name.starts_with("libpython") || name.starts_with("_asyncio.")
}

/// The layout that is used for this binary, if it is a Python of a known version.
pub fn layout_of(image: &Image<'_>) -> Option<Layout> {
    Build::of(image)?.layout
}

impl Build {
    fn of(image: &Image<'_>) -> Option<Self> {
        let section = image.section(".PyRuntime");
        if !image.is_program && !is_library(image.name) && section.is_none() {
            return None;
        }
        let [runtime, evaluation, old_evaluation, version, since_3_10, since_3_9, since_3_8] =
            image.symbols([
                "_PyRuntime",
                "_PyEval_EvalFrameDefault",
                "PyEval_EvalFrameEx",
                "Py_Version",
                "Py_NewRef",
                "PyCMethod_New",
                "PyConfig_Read",
            ]);
        let words = |start: u64, len: u64| {
            let bytes = image.bytes(start..start.saturating_add(len)).unwrap_or_default();
            Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes))
        };
        let runtime = runtime.or(section).map_or(0, |runtime| runtime.start);
        let description = words(runtime, DESCRIPTION_BYTES);
        let version = Layout::described_version(&description)
            .or_else(|| words(version?.start, 8).first().copied());
        let evaluation = evaluation.or(old_evaluation);
        if evaluation.is_none() && version.is_none() {
            return None;
        }
        // Older versions say which they are only as text, among other texts.
        let by_exports = [(since_3_10, 10), (since_3_9, 9), (since_3_8, 8)];
        let version = match version {
            Some(hex) => Some(((hex >> 24) as u8, (hex >> 16) as u8)),
            None => by_exports.into_iter().find_map(|(export, minor)| export.map(|_| (3, minor))),
        };
        let known = version.filter(|&(major, _)| major == 3 && runtime != 0);
        let evaluation = evaluation.map(|function| image.parts_of(function)).unwrap_or_default();
        Some(Self {
            layout: known.and_then(|(_, minor)| Layout::of(minor, &description)),
            version: version
                .map_or("older than 3.8".into(), |(major, minor)| format!("{major}.{minor}")),
            runtime,
            interpreter: Interpreter { code: image.code(), evaluation, ..Interpreter::default() },
            running_task: tasks::offset_in(image),
        })
    }
}

impl Python {
    fn new(build: Build) -> Self {
        let (threads, stacks, tasks) = Default::default();
        Self { build, threads, stacks, tasks, captures: 0, total: 0, not_read: 0, unreported: 0 }
    }

    /// The first walk of the thread's frames, which may have failed. `None` if it has no frames.
    fn first_walk(&mut self, objects: Objects<'_>, thread: &Thread<'_>) -> Option<Option<Chain>> {
        let walk = |threads: &mut Threads| {
            let chain = threads.get(thread.id)?.walk(objects);
            chain.as_ref().is_none_or(|chain| !chain.frames.is_empty()).then_some(chain)
        };
        walk(&mut self.threads).or_else(|| {
            // Searching is slow, and the threads of a native pool would never be found.
            let interpreter = &self.build.interpreter;
            let words = thread.stack.bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
            let has_sign = words.chain([thread.pc]).any(|word| interpreter.code.contains(&word));
            (has_sign || thread.is_still || self.captures.is_multiple_of(SEARCH_EVERY))
                .then_some(())?;
            self.threads.search(objects, self.build.runtime, thread.id)?;
            walk(&mut self.threads)
        })
    }
}

impl Runtime for Python {
    fn forked(&self) -> Option<Box<dyn Runtime>> {
        Some(Box::new(Self::new(self.build.clone())))
    }

    fn notice(&mut self, image: &Image<'_>) {
        self.build.running_task = self.build.running_task.or_else(|| tasks::offset_in(image));
    }

    fn thread_name(&mut self, _memory: &dyn Memory, thread: &NameQuery<'_>) -> Option<String> {
        thread.capture?.thread_name.clone()
    }

    fn needs_captures(&self) -> bool {
        self.build.layout.is_some()
    }

    fn capture(&mut self, memory: &dyn Memory, thread: &Thread<'_>) -> Option<Capture> {
        let layout = self.build.layout?;
        let objects = Objects { memory, layout: &layout };
        self.captures += 1;
        let first = self.first_walk(objects, thread);
        let waits_for_interpreter = thread.futex.is_some_and(|futex| self.threads.is_gil(futex));
        let mut capture = Capture { waits_for_interpreter, ..Capture::default() };
        let Some((first, state)) = first.zip(self.threads.get(thread.id)) else {
            return waits_for_interpreter.then_some(capture);
        };
        let running = self.build.running_task.and_then(|at| objects.field(state.address, at));
        capture.copy_stack(memory, thread);
        capture.stack = self.stacks.read(objects, thread, first, || state.walk(objects));
        let frames = &capture.stack.frames;
        capture.task = self.tasks.name(objects, running, frames);
        if let Some(root) = frames.first().filter(|it| it.runs("/threading.py", "_bootstrap")) {
            capture.thread_name = state.name(objects, root.address);
        }
        Some(capture)
    }

    fn lock_at(&self, memory: &dyn Memory, address: u64) -> Option<Lock> {
        self.threads.gil_at(Objects { memory, layout: &self.build.layout? }, address)
    }

    fn merge<'c>(
        &mut self,
        native: &NativeStack<'_>,
        capture: Option<(&'c Capture, Lag)>,
    ) -> Option<Vec<Merged<'c>>> {
        let merged = self.build.interpreter.merge(native, capture)?;
        let is_not_read = u64::from(merged.iter().any(is_not_read));
        self.total += 1;
        self.not_read += is_not_read;
        self.unreported += is_not_read;
        self.build.layout.map(|_| merged)
    }

    fn take_warning(&mut self) -> Option<Warning> {
        let is_common = self.not_read >= FEWEST_NOT_READ && self.not_read * 5 >= self.total;
        let (kind, message) = match self.build.layout {
            _ if self.unreported == 0 => return None,
            None => (
                "unknown_python",
                format!(
                    "Python's own functions have no names, since this build of Python ({}) is not \
                     known. flamewatch reads the releases from 3.8 to 3.15.",
                    self.build.version
                ),
            ),
            Some(_) if is_common => (
                "python_not_read",
                "Python's frames could not be read for the samples under [Python, not read]. If \
                 that is all of them, the kernel refuses: launch the program from flamewatch, or \
                 run flamewatch with sudo. Otherwise the machine is too busy: use --sampler ptrace."
                    .into(),
            ),
            Some(_) => return None,
        };
        Some(Warning { kind, message, count: std::mem::take(&mut self.unreported) })
    }
}
