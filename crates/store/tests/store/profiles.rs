//! Profiles that use every part of the model, and their contents as text to compare.

use std::fmt::Write;

use flamewatch_profile::*;
use proptest::prelude::*;

/// What to add, and the number that its details come from.
pub type Step = (u8, u32);
pub const KINDS_OF_STEP: u8 = 13;
/// The later kinds add what version 1 of the file could not hold.
const KINDS_IN_VERSION_1: u8 = 12;

pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec((0..KINDS_OF_STEP, any::<u32>()), 0..120)
}

/// Adds rows in time order, as a recorder does.
pub struct Growing {
    pub builder: Builder,
    time: Time,
}

impl Growing {
    pub fn new() -> Self {
        let mut builder = Builder::new("recording", true);
        builder.sample_count_metric();
        let process = builder.add_process(Some(7), "app");
        builder.add_thread(process, Some(7), "main");
        builder.add_counter(process, "Memory", Metric::BYTES);
        Self { builder, time: -1000 }
    }

    pub fn finished(steps: &[Step]) -> Profile {
        let mut growing = Self::new();
        steps.iter().for_each(|&step| growing.step(step));
        growing.builder.finish()
    }

    pub fn step(&mut self, (kind, n): Step) {
        let (start, end) = (self.time, self.time + Time::from(n % 5000));
        self.time = end;
        let frame = self.frame(n);
        let b = &mut self.builder;
        let thread = ThreadId::new(n as usize % b.profile().threads.len());
        let args =
            b.string(&if n % 3 > 0 { format!("{{\"n\":{}}}", n % 7) } else { String::new() });
        match kind {
            12 => {
                let flag = |bit: u32| n >> bit & 1 == 1;
                let function = b.profile()[b.profile()[frame].function];
                let function = b.function(Function { column: n % 90, ..function });
                let address =
                    if flag(0) { Address::file_offset } else { Address::relative }(n.into());
                let address = Some(Address { is_return: flag(1), ..address });
                b.frame(Frame { address, ..Frame::of(function) });
                let process = b.process(ProcessId(0));
                process.parent_pid = flag(2).then_some(n.into());
                process.command = (0..n % 3).map(|word| format!("word {word}")).collect();
                b.meta().wall_clock_offset = flag(3).then_some(-Time::from(n));
                b.meta().estimate = flag(4).then(|| "A guess.".into());
            }
            0..=2 => {
                let parent = StackId::new(n as usize % b.profile().stacks.len());
                let stack = b.stack(parent, frame);
                let tags = b.tags((0..n % 3).map(|_| Tag { key: args, value: args }).collect());
                let metric = b.metric(&format!("metric {}", n % 3), "things");
                let weights = [(MetricId(0), 1), (metric, i64::from(n as i32) << 20)];
                b.thread(thread).samples.push(start, stack, &weights[..=n as usize % 2], tags);
            }
            3 => {
                let process = b.add_process((n % 3 > 0).then_some(n.into()), "child é");
                b.process(process).sort_index = i64::from(n as i32);
                b.add_thread(process, (n % 5 > 0).then_some(-i64::from(n)), "");
            }
            4 => {
                let thread = b.thread(thread);
                (thread.name, thread.sort_index, thread.per_cpu) =
                    (format!("t{n}"), -3, n % 2 == 1);
            }
            5 => {
                let running = State::Running { cpu: n as u16 };
                let all = [running, State::Runnable, State::Blocked, State::Uninterruptible];
                let states = &mut b.thread(thread).states;
                states.last_mut().into_iter().for_each(|last| last.end = start);
                states.push(StateSlice { start, end, state: all[n as usize % 4] });
            }
            6 => b.thread(thread).markers.push(Marker { time: start, frame, args }),
            7 => {
                b.counter(CounterId(0)).points.push(Point { time: end, value: f64::from(n) / 7.0 })
            }
            8 => {
                let span =
                    Span { start: start - 9000, end: (n % 9 > 0).then_some(end), frame, args };
                b.add_slice(thread, Lane::ALL[n as usize % 3], span);
                let (from, to) = (FlowEnd { thread, time: start }, FlowEnd { thread, time: end });
                b.add_flow(Flow { name: args, from, to });
            }
            9 => {
                let renamed = FrameId::new(n as usize % b.profile().frames.len());
                let outer = b.named_frame(&format!("outer {n}"), FunctionKind::Native, None);
                if outer != renamed && b.profile().frames.iter().all(|f| f.outer != Some(renamed)) {
                    let inline =
                        Frame { inline_depth: 1, outer: Some(outer), ..b.profile()[frame] };
                    b.rename_frame(renamed, inline);
                }
            }
            10 => b.widen_metric(MetricId(0), (n % 3) as u8),
            _ => {
                b.paused().push(start..end);
                b.warn("lost_events", n.into(), || "Events were lost.".into());
                let meta = b.meta();
                (meta.end, meta.interval, meta.product) = (Some(end), Some(1000), "app".into());
                meta.facts.push(("Command".into(), format!("app {n}")));
            }
        }
    }

    fn frame(&mut self, n: u32) -> FrameId {
        use FunctionKind::*;
        let b = &mut self.builder;
        let library = Library { build_id: format!("{:x}", n % 4), ..Library::at("/lib/libc.so") };
        let function = Function {
            name: b.string(&format!("f{}", n % 1009)),
            library: (!n.is_multiple_of(4)).then(|| b.library(library)),
            file: b.string(["", "a.c"][n as usize % 2]),
            line: n % 11,
            column: 0,
            kind: [Native, Kernel, JavaScript, Python, Java, Script, Label][n as usize % 7],
            unnamed: n % 5 == 1,
        };
        let function = b.function(function);
        let category = (n % 3 == 1).then(|| b.category("Own", "teal", &format!("part {}", n % 5)));
        let address = (!n.is_multiple_of(3)).then_some(Address::relative(u64::MAX - u64::from(n)));
        b.frame(Frame { line: n % 13, address, category, ..Frame::of(function) })
    }
}

/// Every row of every part. A new field of `Profile` fails to compile here until the file keeps it.
pub fn contents(profile: &Profile) -> String {
    fn list<T>(column: &Column<T>) -> Vec<&T> {
        column.iter().collect()
    }

    #[rustfmt::skip]
    let Profile {
        meta, strings, libraries, functions, frames, stacks, tag_sets, categories, metrics,
        processes, threads, counters, flows, paused, warnings, revision: _,
    } = profile;
    let mut text = String::new();
    let mut show = |part: &dyn std::fmt::Debug| writeln!(text, "{part:?}").unwrap();
    show(&(meta, metrics, processes, paused, warnings, categories.defined().collect::<Vec<_>>()));
    show(&(0..strings.count()).map(|id| &strings[StringId::new(id)]).collect::<Vec<_>>());
    show(&(
        list(libraries),
        list(functions),
        list(frames),
        list(stacks),
        list(tag_sets),
        list(flows),
    ));
    for Counter { process, name, unit, points } in counters.iter().map(|counter| &**counter) {
        show(&(process, name, unit, list(points)));
    }
    for thread in threads {
        let Thread { process, tid, name, sort_index, per_cpu, samples, lanes, states, markers } =
            &**thread;
        show(&(process, tid, name, sort_index, per_cpu, list(states), list(markers)));
        lanes.iter().for_each(|lane| show(&lane.iter().map(list).collect::<Vec<_>>()));
        for row in 0..samples.len() {
            let weights: Vec<_> = samples.weights_of(row).collect();
            show(&(
                samples.times().at(row),
                samples.stacks().at(row),
                samples.tags().get(row),
                weights,
            ));
        }
    }
    text
}

/// Every kind of step that version 1 holds, the same each time.
pub fn fixed_steps(count: u32) -> Vec<Step> {
    let step =
        |n: u32| ((n % u32::from(KINDS_IN_VERSION_1)) as u8, n.wrapping_mul(2_654_435_761) >> 3);
    (0..count).map(step).collect()
}
