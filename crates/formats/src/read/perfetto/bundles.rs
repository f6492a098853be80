//! Kernel data: bundles of one CPU's ftrace events, and the list of processes.

use flamewatch_profile::Time;

use super::schema::{CompactSched, FtraceBundle, FtraceEvent, ProcessTree, text};
use super::sequence::Sequence;
use super::tracks::{command_line, program_name};
use crate::build::trace::{Switch, Trace};

pub(super) fn add_process_tree(trace: &mut Trace, tree: &ProcessTree) {
    for process in &tree.processes {
        let id = trace.tasks.process(&mut trace.builder, Some(process.pid.into()));
        let known = trace.builder.process(id);
        known.parent_pid = process.parent_pid.map(i64::from).filter(|&pid| pid > 0);
        known.command = command_line(&process.command);
        let Some(name) = process.command.first().map(|command| program_name(command)) else {
            continue;
        };
        // The list leaves out main threads. The scheduler's name for one replaces this.
        let main =
            trace.tasks.thread(&mut trace.builder, Some(process.pid.into()), process.pid.into());
        if trace.builder.profile()[main].name.is_empty() {
            trace.builder.thread(main).name.clone_from(&name);
        }
        trace.builder.process(id).name = name;
    }
    for thread in &tree.threads {
        let id = trace.task(thread.tid.into(), &text(&thread.name));
        trace.tasks.adopt(&mut trace.builder, id, thread.tgid.into());
    }
}

/// `clock` converts a timestamp of the kernel's.
pub(super) fn add_bundle(
    trace: &mut Trace,
    bundle: &FtraceBundle,
    sequence: &Sequence,
    mut clock: impl FnMut(u64) -> Option<Time>,
) {
    let cpu = bundle.cpu as u16;
    trace.lose_events(bundle.lost_events.into());
    for event in &bundle.events {
        match clock(event.timestamp) {
            Some(time) => add_event(trace, event, cpu, time, sequence),
            None => trace.skip_event(),
        }
    }
    if let Some(compact) = &bundle.compact {
        add_compact(trace, compact, cpu, clock);
    }
}

fn add_event(trace: &mut Trace, event: &FtraceEvent, cpu: u16, time: Time, sequence: &Sequence) {
    trace.scheduler.reach(time);
    let thread = trace.task(event.tid.into(), "");
    let wakeup = event.waking.as_ref().or(event.wakeup.as_ref()).or(event.wakeup_new.as_ref());
    if let Some(print) = &event.print {
        trace.marker_write(thread, time, &text(&print.text));
    } else if let Some(switch) = &event.switch {
        let switch = Switch {
            cpu,
            previous: trace
                .scheduled_task(switch.previous_tid.into(), &text(&switch.previous_name)),
            previous_state: Switch::state_from_bits(switch.previous_state),
            next: trace.scheduled_task(switch.next_tid.into(), &text(&switch.next_name)),
            is_compact: false,
        };
        trace.scheduler.switch(time, switch);
    } else if let Some(wakeup) = wakeup {
        wake(trace, time, wakeup.tid, &wakeup.name);
    } else if let Some(call) = &event.sys_enter {
        let arguments: Vec<String> = call.arguments.iter().map(|a| format!("{a:x}")).collect();
        trace.enter_kernel(
            thread,
            time,
            &format!("syscall {}", call.number),
            &arguments.join(", "),
        );
    } else if let Some(exit) = &event.sys_exit {
        trace.leave_kernel(thread, time, &exit.result.to_string());
    } else if let Some(entry) = &event.function_entry {
        let number = format!("{:#x}", entry.symbol_iid);
        let name = sequence.kernel_symbols.get(entry.symbol_iid).unwrap_or(&number);
        trace.enter_kernel(thread, time, name, "");
    } else if event.function_exit.is_some() {
        trace.leave_kernel(thread, time, "");
    } else if let Some(frequency) = &event.cpu_frequency {
        trace.cpu_frequency(time, frequency.cpu, frequency.kilohertz);
    } else {
        trace.builder.warn("other_kernel_events", 1, || {
            "Kernel events other than scheduling, system calls, function graphs, CPU frequency \
             and trace markers were left out."
                .into()
        });
    }
}

/// Switches and wake-ups as columns, with each time as the step from the one before.
fn add_compact(
    trace: &mut Trace,
    compact: &CompactSched,
    cpu: u16,
    mut clock: impl FnMut(u64) -> Option<Time>,
) {
    let name = |indexes: &[u32], row: usize| {
        indexes.get(row).and_then(|&index| compact.names.get(index as usize)).map_or(&[][..], |n| n)
    };
    let switches = compact.switch_next_tids.iter().zip(&compact.switch_previous_states);
    for (row, (timestamp, (&tid, &state))) in sums(&compact.switch_deltas).zip(switches).enumerate()
    {
        let next = trace.scheduled_task(tid.into(), &text(name(&compact.switch_next_names, row)));
        let previous_state = Switch::state_from_bits(state);
        let switch = Switch { cpu, previous: None, previous_state, next, is_compact: true };
        match clock(timestamp) {
            Some(time) => trace.scheduler.switch(time, switch),
            None => trace.skip_event(),
        }
    }
    for (row, (timestamp, &tid)) in
        sums(&compact.waking_deltas).zip(&compact.waking_tids).enumerate()
    {
        match clock(timestamp) {
            Some(time) => wake(trace, time, tid, name(&compact.waking_names, row)),
            None => trace.skip_event(),
        }
    }
}

fn wake(trace: &mut Trace, time: Time, tid: i32, name: &[u8]) {
    if let Some(thread) = trace.scheduled_task(tid.into(), &text(name)) {
        trace.scheduler.wake(time, thread);
    }
}

fn sums(deltas: &[u64]) -> impl Iterator<Item = u64> {
    deltas.iter().scan(0u64, |sum, &delta| {
        *sum = sum.wrapping_add(delta);
        Some(*sum)
    })
}
