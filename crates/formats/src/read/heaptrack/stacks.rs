//! heaptrack's strings, places and traces as frames and stacks.

use flamewatch_profile::{Builder, Frame, FrameId, Function, Library, LibraryId, StackId};
use hashbrown::HashMap;

use super::Numbers;
use crate::build::names::{self, missing_frame};
use crate::limits;

/// What glibc and GLib keep until the program ends. heaptrack reports no leak below these.
const SUPPRESSED: [&str; 7] = [
    "__nss_module_allocate",
    "__gconv_read_conf",
    "__new_exitfn",
    "tzset_internal",
    "dl_open_worker",
    "g_main_context_new",
    "g_thread_self",
];

/// In each table, the number 0 stands for nothing and row `n - 1` has the number `n`.
#[derive(Default)]
pub(super) struct Stacks {
    strings: Vec<String>,
    places: Vec<Place>,
    traces: Vec<Trace>,
    /// By the numbers of their strings, so that a long name is parsed once.
    libraries: HashMap<usize, LibraryId>,
    functions: HashMap<[usize; 3], Function>,
}

struct Place {
    /// The innermost. Those that it is inlined in are its `outer` frames.
    frame: FrameId,
    /// The numbers of its functions' names.
    names: Vec<usize>,
    /// It only passes a call on to `malloc`, so heaptrack counts its allocations as its caller's.
    is_operator_new: bool,
}

#[derive(Clone, Copy, Default)]
struct Trace {
    stack: StackId,
    place: usize,
    caller: usize,
}

impl Stacks {
    pub fn add_string(&mut self, text: &str) {
        self.strings.push(text.into());
    }

    fn string(&self, number: usize) -> Option<&str> {
        if number == 0 { Some("") } else { self.strings.get(number - 1).map(String::as_str) }
    }

    pub fn add_place(&mut self, builder: &mut Builder, numbers: Numbers) -> Option<()> {
        let place = self.place(builder, numbers);
        let outcome = place.as_ref().map(drop);
        self.places.push(place.unwrap_or_else(|| Place {
            frame: missing_frame(builder),
            names: Vec::new(),
            is_operator_new: false,
        }));
        outcome
    }

    fn place(&mut self, builder: &mut Builder, mut numbers: Numbers) -> Option<Place> {
        let (address, module) = (numbers.next()?, numbers.index()?);
        let mut sites = Vec::from_iter(std::iter::from_fn(|| numbers.index()));
        sites.resize(sites.len().max(1).next_multiple_of(3), 0);
        let sites = sites.as_chunks::<3>().0;
        limits::INLINE_DEPTH.check(sites.len()).ok()?;
        let mut outer = None;
        for (&[name, file, line], inline_depth) in sites.iter().rev().zip(0..) {
            let function = self.function(builder, address, [module, name, file])?;
            let (function, line) = (builder.function(function), line.try_into().unwrap_or(0));
            outer = Some(builder.frame(Frame { line, inline_depth, outer, ..Frame::of(function) }));
        }
        let name = self.string(sites[0][0])?;
        let operators = ["operator new(", "operator new[]("];
        Some(Place {
            frame: outer?,
            names: sites.iter().map(|site| site[0]).collect(),
            is_operator_new: sites.len() == 1 && operators.iter().any(|it| name.starts_with(it)),
        })
    }

    fn function(
        &mut self,
        builder: &mut Builder,
        address: u64,
        key: [usize; 3],
    ) -> Option<Function> {
        let [module, name, file] = key;
        if let Some(&function) = self.functions.get(&key) {
            return Some(function);
        }
        let path = self.strings.get(module.wrapping_sub(1));
        let library = path.map(|path| {
            *self.libraries.entry(module).or_insert_with(|| builder.library(Library::at(path)))
        });
        if name == 0 {
            return Some(names::native_function(builder, &format!("{address:#x}"), library));
        }
        let mut function = names::symbol_function(builder, self.string(name)?, library);
        function.file = builder.string(self.string(file)?);
        self.functions.insert(key, function);
        Some(function)
    }

    pub fn add_trace(
        &mut self,
        builder: &mut Builder,
        place: Option<usize>,
        caller: Option<usize>,
    ) -> Option<()> {
        let known = caller.and_then(|caller| self.trace(caller));
        let (caller, parent) = known.unwrap_or_default();
        let place = place.filter(|&place| place <= self.places.len());
        let stack = match place.and_then(|place| self.places.get(place.wrapping_sub(1))) {
            Some(place) if place.is_operator_new => parent,
            Some(place) => builder.stack(parent, place.frame),
            None => {
                let frame = missing_frame(builder);
                builder.stack(parent, frame)
            }
        };
        self.traces.push(Trace { stack, place: place.unwrap_or(0), caller });
        known.and(place).map(drop)
    }

    /// The same number, and its stack.
    pub fn trace(&self, number: usize) -> Option<(usize, StackId)> {
        let stack = if number == 0 { StackId::ROOT } else { self.traces.get(number - 1)?.stack };
        Some((number, stack))
    }

    /// By the number of a trace: whether its leaks are suppressed.
    pub fn into_suppressed(self) -> Vec<bool> {
        let (mut strings, mut places, mut traces) = (vec![false], vec![false], vec![false]);
        strings
            .extend(self.strings.iter().map(|text| SUPPRESSED.iter().any(|it| text.contains(it))));
        let matches = |number: &usize| strings.get(*number) == Some(&true);
        places.extend(self.places.iter().map(|place| place.names.iter().any(matches)));
        for trace in &self.traces {
            traces.push(places[trace.place] || traces[trace.caller]);
        }
        traces
    }
}
