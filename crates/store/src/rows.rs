//! The layout of each kind of row. Files depend on it, so a change needs a new version.

use std::sync::Arc;

use flamewatch_profile::*;

use crate::Checked;
use crate::numbers::{Decoder, Encoder};

pub trait Row: Sized + Clone {
    fn put(&self, out: &mut Encoder);
    /// Checks each id against the tables so far.
    fn take(from: &mut Decoder, sizes: &Sizes) -> Checked<Self>;
}

/// How many rows each table has.
pub struct Sizes {
    strings: usize,
    libraries: usize,
    functions: usize,
    frames: usize,
    stacks: usize,
    processes: usize,
    threads: usize,
}

impl Sizes {
    pub fn of(profile: &Profile) -> Self {
        Self {
            strings: profile.strings.count(),
            libraries: profile.libraries.len(),
            functions: profile.functions.len(),
            frames: profile.frames.len(),
            stacks: profile.stacks.len(),
            processes: profile.processes.len(),
            threads: profile.threads.len(),
        }
    }

    #[inline]
    fn string(&self, from: &mut Decoder) -> Checked<StringId> {
        from.id(self.strings).map(StringId)
    }
}

impl Row for Arc<Library> {
    fn put(&self, out: &mut Encoder) {
        [&self.name, &self.path, &self.build_id].into_iter().for_each(|text| out.text(text));
    }

    fn take(from: &mut Decoder, _: &Sizes) -> Checked<Self> {
        let mut text = || from.text().map(String::from);
        Ok(Self::new(Library { name: text()?, path: text()?, build_id: text()? }))
    }
}

const FUNCTION_KINDS: &[FunctionKind] = {
    use FunctionKind::*;
    &[Native, Kernel, JavaScript, Python, Java, Script, Label]
};

impl Row for Function {
    fn put(&self, out: &mut Encoder) {
        let Self { name, library, file, line, column, kind, unnamed } = *self;
        out.number(name.0);
        out.optional(library.map(|library| library.0), Encoder::number);
        out.number(file.0);
        out.number(line);
        out.number(column);
        out.choice(FUNCTION_KINDS, kind);
        out.number(unnamed);
    }

    fn take(from: &mut Decoder, sizes: &Sizes) -> Checked<Self> {
        Ok(Self {
            name: sizes.string(from)?,
            library: from.optional(|from| from.id(sizes.libraries))?.map(LibraryId),
            file: sizes.string(from)?,
            line: from.number()?,
            column: from.since(2, Decoder::number)?,
            kind: from.choice(FUNCTION_KINDS)?,
            unnamed: from.flag()?,
        })
    }
}

impl Row for Frame {
    fn put(&self, out: &mut Encoder) {
        let Self { function, line, address, category, inline_depth, outer } = *self;
        out.number(function.0);
        out.number(line);
        out.optional(address, put_address);
        out.optional(category.map(|pair| pair.0), Encoder::number);
        out.number(inline_depth);
        out.optional(outer.map(|outer| outer.0), Encoder::number);
    }

    fn take(from: &mut Decoder, sizes: &Sizes) -> Checked<Self> {
        Ok(Self {
            function: FunctionId(from.id(sizes.functions)?),
            line: from.number()?,
            address: from.optional(take_address)?,
            // A pair that this build does not know reads as Other.
            category: from.optional(Decoder::number)?.map(PairId),
            inline_depth: from.number()?,
            // It may be a later row, so it is checked when all are in.
            outer: from.optional(Decoder::number)?.map(FrameId),
        })
    }
}

fn put_address(out: &mut Encoder, Address { value, kind, is_return }: Address) {
    out.number(value);
    out.number(kind == AddressKind::FileOffset);
    out.number(is_return);
}

fn take_address(from: &mut Decoder) -> Checked<Address> {
    let (value, is_file_offset) = (from.number()?, from.since(2, Decoder::flag)?);
    let kind = if is_file_offset { AddressKind::FileOffset } else { AddressKind::Relative };
    Ok(Address { value, kind, is_return: from.since(2, Decoder::flag)? })
}

impl Row for Stack {
    fn put(&self, out: &mut Encoder) {
        out.number(self.parent.0);
        out.number(self.frame.0);
    }

    fn take(from: &mut Decoder, sizes: &Sizes) -> Checked<Self> {
        // That the parent comes first is checked when all are in.
        Ok(Self { parent: StackId(from.number()?), frame: FrameId(from.id(sizes.frames)?) })
    }
}

impl Row for Arc<[Tag]> {
    fn put(&self, out: &mut Encoder) {
        out.list(self, |out, tag| {
            [tag.key.0, tag.value.0].into_iter().for_each(|id| out.number(id))
        });
    }

    fn take(from: &mut Decoder, sizes: &Sizes) -> Checked<Self> {
        let tags =
            from.list(|from| Ok(Tag { key: sizes.string(from)?, value: sizes.string(from)? }))?;
        if tags.is_sorted() { Ok(tags.into()) } else { Err("a set of tags is out of order") }
    }
}

impl Row for Arc<Process> {
    fn put(&self, out: &mut Encoder) {
        let Process { pid, parent_pid, name, command, sort_index } = &**self;
        out.optional(*pid, Encoder::signed);
        out.text(name);
        out.signed(*sort_index);
        out.optional(*parent_pid, Encoder::signed);
        out.list(command, |out, word| out.text(word));
    }

    fn take(from: &mut Decoder, _: &Sizes) -> Checked<Self> {
        Ok(Self::new(Process {
            pid: from.optional(Decoder::signed)?,
            name: from.text()?.into(),
            sort_index: from.signed()?,
            parent_pid: from.since(2, |from| from.optional(Decoder::signed))?,
            command: from.since(2, |from| from.list(|from| Ok(from.text()?.into())))?,
        }))
    }
}

/// A thread without what lies on its timeline, which has records of its own.
#[derive(Clone, PartialEq)]
pub struct ThreadHeading {
    process: ProcessId,
    tid: Option<i64>,
    name: String,
    sort_index: i64,
    per_cpu: bool,
}

impl ThreadHeading {
    pub fn of(thread: &Thread) -> Self {
        let Thread { process, tid, sort_index, per_cpu, .. } = *thread;
        Self { process, tid, name: thread.name.clone(), sort_index, per_cpu }
    }

    pub fn apply(self, thread: &mut Thread) {
        let Self { process, tid, name, sort_index, per_cpu } = self;
        *thread = Thread { process, tid, name, sort_index, per_cpu, ..std::mem::take(thread) };
    }
}

impl Row for ThreadHeading {
    fn put(&self, out: &mut Encoder) {
        out.number(self.process.0);
        out.optional(self.tid, Encoder::signed);
        out.text(&self.name);
        out.signed(self.sort_index);
        out.number(self.per_cpu);
    }

    fn take(from: &mut Decoder, sizes: &Sizes) -> Checked<Self> {
        Ok(Self {
            process: ProcessId(from.id(sizes.processes)?),
            tid: from.optional(Decoder::signed)?,
            name: from.text()?.into(),
            sort_index: from.signed()?,
            per_cpu: from.flag()?,
        })
    }
}

/// A counter without its points.
#[derive(Clone, PartialEq)]
pub struct CounterHeading {
    process: ProcessId,
    name: String,
    unit: String,
}

impl CounterHeading {
    pub fn of(counter: &Counter) -> Self {
        Self { process: counter.process, name: counter.name.clone(), unit: counter.unit.clone() }
    }

    pub fn apply(self, counter: &mut Counter) {
        (counter.process, counter.name, counter.unit) = (self.process, self.name, self.unit);
    }
}

impl Row for CounterHeading {
    fn put(&self, out: &mut Encoder) {
        out.number(self.process.0);
        out.text(&self.name);
        out.text(&self.unit);
    }

    fn take(from: &mut Decoder, sizes: &Sizes) -> Checked<Self> {
        let process = ProcessId(from.id(sizes.processes)?);
        Ok(Self { process, name: from.text()?.into(), unit: from.text()?.into() })
    }
}

impl Row for Slice {
    fn put(&self, out: &mut Encoder) {
        let Self { start, end, stack, args, unfinished } = *self;
        out.time(start);
        out.time(end);
        out.number(stack.0);
        out.number(args.0);
        out.number(unfinished);
    }

    #[inline]
    fn take(from: &mut Decoder, sizes: &Sizes) -> Checked<Self> {
        let (start, end) = from.span()?;
        let stack = StackId(from.id(sizes.stacks)?);
        if stack == StackId::ROOT {
            return Err("a slice has no name");
        }
        Ok(Self { start, end, stack, args: sizes.string(from)?, unfinished: from.flag()? })
    }
}

impl Row for StateSlice {
    fn put(&self, out: &mut Encoder) {
        out.time(self.start);
        out.time(self.end);
        out.number(match self.state {
            State::Runnable => 0,
            State::Blocked => 1,
            State::Uninterruptible => 2,
            State::Running { cpu } => 3 + u32::from(cpu),
        });
    }

    fn take(from: &mut Decoder, _: &Sizes) -> Checked<Self> {
        let (start, end) = from.span()?;
        let state = match from.number::<u32>()? {
            0 => State::Runnable,
            1 => State::Blocked,
            2 => State::Uninterruptible,
            code => State::Running { cpu: (code - 3).try_into().map_err(|_| "no such CPU")? },
        };
        Ok(Self { start, end, state })
    }
}

impl Row for Marker {
    fn put(&self, out: &mut Encoder) {
        out.time(self.time);
        out.number(self.frame.0);
        out.number(self.args.0);
    }

    fn take(from: &mut Decoder, sizes: &Sizes) -> Checked<Self> {
        let (time, frame) = (from.time()?, FrameId(from.id(sizes.frames)?));
        Ok(Self { time, frame, args: sizes.string(from)? })
    }
}

impl Row for Point {
    fn put(&self, out: &mut Encoder) {
        out.time(self.time);
        out.float(self.value);
    }

    fn take(from: &mut Decoder, _: &Sizes) -> Checked<Self> {
        Ok(Self { time: from.time()?, value: from.float()? })
    }
}

impl Row for Flow {
    fn put(&self, out: &mut Encoder) {
        out.number(self.name.0);
        for end in [self.from, self.to] {
            out.number(end.thread.0);
            out.time(end.time);
        }
    }

    fn take(from: &mut Decoder, sizes: &Sizes) -> Checked<Self> {
        let name = sizes.string(from)?;
        let mut end = || -> Checked<_> {
            Ok(FlowEnd { thread: ThreadId(from.id(sizes.threads)?), time: from.time()? })
        };
        Ok(Self { name, from: end()?, to: end()? })
    }
}
