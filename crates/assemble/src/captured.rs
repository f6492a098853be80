//! What a runtime has captured with a sample: its frames and its task.

use flamewatch_profile::{Builder, Tag, TagsId};
use flamewatch_runtimes::{Merged, NativeStack};
use flamewatch_symbols::{Memory, StackFrame};
use hashbrown::HashSet;

use crate::Sample;
use crate::tasks::Process;

/// The sample's frames with a runtime's among them, outermost first. `walked` is leaf first.
pub(crate) fn merge<'s>(
    process: &mut Process,
    (walked, is_whole): (&[StackFrame], bool),
    sample: &'s Sample,
) -> Option<Vec<Merged<'s>>> {
    let user = sample.user.as_ref().filter(|_| !process.runtimes.is_empty())?;
    let copy = Memory { start: user.registers.sp, bytes: &user.bytes };
    let native = NativeStack { frames: walked, is_whole, registers: &user.registers, copy };
    let capture = sample.capture.as_ref().map(|(capture, lag)| (&**capture, *lag));
    // With `-X perf` each Python frame has a trampoline, which only names it if nothing else does.
    let is_trampoline =
        |address| process.generated.table.at(address).is_some_and(|it| it.is_python());
    if capture.is_none() && walked.iter().any(|frame| is_trampoline(frame.address)) {
        return None;
    }
    let mut merged = process.runtimes.iter_mut().find_map(|it| it.merge(&native, capture))?;
    // `-X perf_jit` writes its trampolines' names late. No other generated code calls the
    // evaluation loop, whose frames are the ones that the merge has taken out.
    let is_unnamed = |at| {
        process.space.at(at).is_some_and(|mapping| mapping.module.is_none())
            && process.generated.table.at(at).is_none()
    };
    let is_kept = |at| merged.iter().any(|it| matches!(*it, Merged::Native(kept) if kept == at));
    let calls = walked.windows(2).map(|pair| (pair[0].address, pair[1].address));
    let late: HashSet<u64> = calls
        .filter(|&(callee, caller)| is_unnamed(caller) && !is_kept(callee))
        .map(|(_, caller)| caller)
        .collect();
    merged.retain(
        |frame| !matches!(*frame, Merged::Native(at) if is_trampoline(at) || late.contains(&at)),
    );
    Some(merged)
}

/// The tags of a thread, with the task that it runs as one more.
pub(crate) fn with_task(builder: &mut Builder, tags: TagsId, sample: &Sample) -> TagsId {
    let Some(task) = sample.capture.as_ref().and_then(|(capture, _)| capture.task.as_ref()) else {
        return tags;
    };
    let task = Tag { key: builder.string("task"), value: builder.string(task) };
    let mut all = builder.profile()[tags].to_vec();
    // A program's own tag of that name stands.
    all.extend(all.iter().all(|tag| tag.key != task.key).then_some(task));
    builder.tags(all)
}
