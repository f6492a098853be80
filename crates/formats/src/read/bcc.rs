//! What bcc's `profile` and `offcputime` print. An entry is the kernel's frames and then the user's,
//! leaf first, a line that names the task, and a count or a time.
//!
//! ```text
//!     vfs_write
//!     main
//!     -                sender (5100)
//!         3
//! ```

use flamewatch_profile::{
    Builder, Frame, FrameId, FunctionKind, Library, Metric, Profile, StackId, TagsId, ThreadId,
};
use hashbrown::HashMap;

use crate::build::ebpf::is_kernel_entry;
use crate::build::names::{self, hex_address};
use crate::build::totals::{self, COUNT};
use crate::error::{ImportError, Result};
use crate::input::Text;
use crate::input::text_map::TextMap;

const PROFILE: &str = "Sampling at ";
const OFFCPUTIME: &str = "Tracing off-CPU time (us)";
/// What `-d` puts between the kernel's frames and the user's.
const DELIMITER: &str = "--";

pub(crate) fn recognise(head: &str) -> bool {
    let mut pairs = head.lines().zip(head.lines().skip(1));
    title(head).is_some_and(|title| title.contains(" stack"))
        || pairs.any(|(line, next)| task(line).is_some() && value(next).is_some())
}

fn title(head: &str) -> Option<&str> {
    let mut lines = head.lines().take_while(|line| !line.starts_with(' ')).take(100);
    lines.find(|line| line.starts_with(PROFILE) || line.starts_with(OFFCPUTIME))
}

/// The name, and the pid. `offcputime` gives the tid instead.
fn task(line: &str) -> Option<(&str, i64)> {
    let task = line.trim_ascii_start().strip_prefix("-                ")?.strip_suffix(')')?;
    let (name, id) = task.rsplit_once('(')?;
    Some((unquoted(name.trim_ascii_end()), id.parse().ok()?))
}

fn value(line: &str) -> Option<i64> {
    line.trim_ascii_start().parse().ok().filter(|&value| value >= 0)
}

/// Some releases print Python's `b'name'`.
fn unquoted(text: &str) -> &str {
    text.strip_prefix("b'").and_then(|text| text.strip_suffix('\'')).unwrap_or(text)
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let head = text.head()?;
    let title = title(&head).unwrap_or_default();
    let mut builder = Builder::new("bcc", false);
    let (metric, factor) = match title {
        "" => (builder.metric(COUNT, COUNT), 1),
        _ if title.starts_with(PROFILE) => (builder.sample_count_metric(), 1),
        _ => (builder.metric("off-cpu", Metric::NANOSECONDS), 1000),
    };
    let mut tasks = Tasks { has_tids: title.starts_with(OFFCPUTIME), ..Tasks::default() };
    let mut stacks = Stacks { is_all_kernel: title.contains(" by kernel "), ..Stacks::default() };
    let mut thread = None;
    while let Some(line) = text.line()? {
        let mut skipped = 0;
        if let Some(thread) = thread.take() {
            let stack = stacks.take(&mut builder);
            match value(line).and_then(|value| value.checked_mul(factor)) {
                Some(weight) => {
                    let samples = &mut builder.thread(thread).samples;
                    samples.push(0, stack, &[(metric, weight)], TagsId::NONE);
                }
                None => skipped = 1,
            }
        } else if let Some((name, id)) = task(line) {
            thread = Some(tasks.thread(&mut builder, name, id));
        } else if line.starts_with([' ', '\t']) {
            stacks.lines.extend([unquoted(line.trim_ascii_start()), "\n"]);
        } else if line.is_empty() {
            skipped = u64::from(!std::mem::take(&mut stacks.lines).is_empty());
        }
        builder.warn("skipped_lines", skipped, || {
            let line = text.line_number();
            format!("Stacks without a task and a count were left out. The first is at line {line}.")
        });
    }
    // A count that lacks the end of its line may lack digits too.
    let is_cut = thread.is_some() || !stacks.lines.is_empty() || text.line_ending().is_err();
    let cut_off = is_cut.then(|| ImportError::CutOff { place: "in a stack".into() });
    totals::finish(builder, cut_off.map_or(Ok(()), Err), "this bcc output has no stacks")
}

/// `profile` adds up the threads of a process that have one name.
#[derive(Default)]
struct Tasks {
    has_tids: bool,
    ids: crate::build::tasks::Tasks,
    threads: HashMap<(i64, String), ThreadId>,
}

impl Tasks {
    fn thread(&mut self, builder: &mut Builder, name: &str, id: i64) -> ThreadId {
        *self.threads.entry((id, name.into())).or_insert_with(|| {
            let process = self.ids.process(builder, (!self.has_tids).then_some(id));
            if !self.has_tids {
                builder.process(process).name = name.into();
            }
            builder.add_thread(process, self.has_tids.then_some(id), name)
        })
    }
}

#[derive(Default)]
struct Stacks {
    is_all_kernel: bool,
    /// The frames of the present entry.
    lines: String,
    /// Of user code, and of the kernel.
    frames: [TextMap<FrameId>; 2],
}

impl Stacks {
    fn take(&mut self, builder: &mut Builder) -> StackId {
        let (mut stack, mut in_kernel) = (StackId::ROOT, self.is_all_kernel);
        for line in self.lines.lines().rev() {
            in_kernel |= line == DELIMITER
                || line == "[Missed Kernel Stack]"
                || line.ends_with("_[k]")
                || is_kernel_entry(line);
            if line != DELIMITER {
                let known = &mut self.frames[usize::from(in_kernel)];
                let frame = known.get_or_insert_with(line, || frame(builder, line, in_kernel));
                stack = builder.stack(stack, frame);
            }
        }
        self.lines.clear();
        stack
    }
}

/// From `name`, or with `-v` from `#3  0x7f3a10 name+0x12 (/lib/x.so+0x3a10)`.
fn frame(builder: &mut Builder, line: &str, in_kernel: bool) -> FrameId {
    fn without_offset(text: &str) -> &str {
        text.rsplit_once('+').filter(|it| hex_address(it.1).is_some()).map_or(text, |it| it.0)
    }
    let numbered = line.strip_prefix('#').and_then(|rest| rest.split_once(' '));
    let (mut name, mut library) = (numbered.map_or(line, |it| it.1.trim_ascii_start()), None);
    if let Some((address, rest)) = name.split_once(' ').filter(|it| hex_address(it.0).is_some()) {
        let located = rest.strip_suffix(')').and_then(|rest| rest.rsplit_once('('));
        let located = located.filter(|(name, _)| name.is_empty() || name.ends_with(' '));
        name = located.map_or(rest, |it| it.0).trim_ascii();
        name = if name.is_empty() { address } else { name };
        library = located.map(|(_, path)| builder.library(Library::at(without_offset(path))));
    }
    let name = without_offset(name.strip_suffix("_[k]").unwrap_or(name));
    let mut function = names::symbol_function(builder, name, library);
    if in_kernel {
        function.kind = FunctionKind::Kernel;
    }
    let function = builder.function(function);
    builder.frame(Frame::of(function))
}
