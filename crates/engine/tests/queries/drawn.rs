//! Profiles drawn as text: a column for each sample, a row for each depth.
//!
//! `a+b` is `b` inlined into `a`, `?1` an unnamed frame, `a=Idle` a frame with a category, and `.`
//! fills a column whose stack has ended. Samples are a millisecond apart.
//! `z_a` is in the library `libz.so`, `a.js` is a script, and `sys_a` is in the kernel.

use flamewatch_profile::*;

pub const MS: Time = 1_000_000;

pub fn drawn(threads: &[&str]) -> Profile {
    let mut builder = with_threads(threads.len());
    for (thread, text) in threads.iter().enumerate() {
        let rows: Vec<Vec<&str>> =
            text.lines().map(|line| line.split_whitespace().collect()).collect();
        for column in 0..rows[0].len() {
            let frames = rows
                .iter()
                .filter_map(|row| row.get(column).copied())
                .filter(|&frame| frame != ".");
            add_sample(&mut builder, thread, (column as Time + 1) * MS, frames, 1);
        }
    }
    builder.finish()
}

pub fn with_threads(count: usize) -> Builder {
    let mut builder = Builder::new("test", true);
    builder.sample_count_metric();
    builder.meta().interval = Some(MS);
    let process = builder.add_process(Some(100), "app");
    for thread in 0..count {
        builder.add_thread(process, Some(101 + thread as i64), &format!("Worker {thread}"));
    }
    builder
}

pub fn add_sample<'a>(
    builder: &mut Builder,
    thread: usize,
    time: Time,
    frames: impl Iterator<Item = &'a str>,
    weight: i64,
) {
    let frames: Vec<FrameId> = frames.map(|text| frame(builder, text)).collect();
    let stack = builder.stack_of(frames);
    builder.thread(ThreadId::new(thread)).samples.push(
        time,
        stack,
        &[(MetricId(0), weight)],
        TagsId::NONE,
    );
}

pub fn frame(builder: &mut Builder, text: &str) -> FrameId {
    let (names, category) = text.split_once('=').unwrap_or((text, ""));
    let category = (!category.is_empty()).then(|| builder.category(category, "", ""));
    let mut outer = None;
    for (inline_depth, name) in (0..).zip(names.split('+')) {
        let unnamed = name.starts_with('?');
        let kind = match name {
            _ if name.ends_with(".js") => FunctionKind::JavaScript,
            _ if name.starts_with("sys_") => FunctionKind::Kernel,
            _ => FunctionKind::Native,
        };
        let library = (unnamed || name.starts_with("z_"))
            .then(|| builder.library(Library::at("/lib/libz.so")));
        let name = builder.string(name);
        let function =
            builder.function(Function { name, library, kind, unnamed, ..Function::default() });
        outer = Some(builder.frame(Frame { category, inline_depth, outer, ..Frame::of(function) }));
    }
    outer.unwrap()
}

pub fn add_slice(builder: &mut Builder, thread: u32, name: &str, time: std::ops::Range<Time>) {
    let span = Span {
        start: time.start,
        end: Some(time.end),
        frame: frame(builder, name),
        args: StringId::EMPTY,
    };
    builder.add_slice(ThreadId(thread), Lane::User, span);
}
