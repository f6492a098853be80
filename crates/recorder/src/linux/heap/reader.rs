//! Turns what the hooks have written into events.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use flamewatch_assemble::{Event, Kind, Sample, Trouble, UserStack, Weight};
use flamewatch_profile::Time;
use flamewatch_runtimes::Lag;
use flamewatch_symbols::Registers;
use hashbrown::HashMap;

use super::channel::{ANSWERED, Channel, SAMPLING_OVERHEAD, WAITS, wake};
use crate::Sampler;
use crate::control::Control;
use crate::linux::{MILLISECOND, now, proc};
use crate::plan::Plan;

/// In the order of `enum trouble`.
const TROUBLES: [Trouble; 4] = [
    Trouble::LostAllocations,
    Trouble::SanitizedHeap,
    Trouble::SandboxedHeap,
    Trouble::UnhookedPrograms,
];
/// Beyond this, copies stay in the channel, and the hooks count what they cannot add.
const MOST_BYTES: usize = 64 << 20;
/// The least interval doubles each time that this many more sampled blocks are live.
const BLOCKS_PER_LEVEL: usize = 4096;
/// A thread that has not taken its answer by then was killed.
const PATIENCE: Time = 10_000 * MILLISECOND;
/// No real block is larger, and sums of these cannot overflow soon.
const LARGEST_BLOCK: u64 = 1 << 47;

#[derive(Default)]
pub(super) struct Reader {
    events: Vec<Event>,
    bytes: usize,
    /// By their place in the channel, which is soon used again.
    live: HashMap<usize, Live>,
    last_id: u32,
    /// Pieces whose threads have yet to see that they may go on.
    answered: Vec<(usize, Time)>,
    /// By pid, when it last started a program.
    pub execs: HashMap<u32, Time>,
    reads_runtimes: bool,
    /// By pid, the program whose mappings have been read. `None` if the sampler tells of them in time.
    owners: Option<HashMap<u32, u64>>,
    /// When the changed blocks were last taken.
    last_read: Time,
}

struct Live {
    id: u32,
    pid: u32,
    time: Time,
    size: u64,
}

impl Reader {
    pub fn new(plan: &Plan) -> Self {
        let owners = (plan.sampler == Sampler::Ptrace).then(HashMap::new);
        Self { reads_runtimes: plan.captures(), owners, ..Self::default() }
    }

    pub fn read(&mut self, channel: &Channel, control: &Control) {
        let time = now();
        // A hook in a time namespace must not starve the others for good.
        channel.due.fetch_min((time + 1000 * MILLISECOND) as u64, SeqCst);
        channel.least_level.store((self.live.len() / BLOCKS_PER_LEVEL) as u32, SeqCst);
        for (index, _) in self.answered.extract_if(.., |&mut (index, since)| {
            channel.pieces[index].wait.load(SeqCst) != ANSWERED || since + PATIENCE < time
        }) {
            channel.release_piece(index);
        }
        if self.bytes > MOST_BYTES {
            return;
        }
        // Otherwise no thread has a reason to wait for us.
        channel.is_answering.store((self.reads_runtimes || self.owners.is_some()).into(), SeqCst);
        // In this order, a free never comes without its allocation.
        let changed = channel.take_changed_blocks();
        for index in channel.take_ready_pieces() {
            self.allocation(channel, control, index);
        }
        changed.into_iter().for_each(|block| self.free(channel, block));
        self.last_read = time;
        for (count, trouble) in channel.troubles.iter().zip(TROUBLES) {
            let count = count.swap(0, SeqCst);
            let kind = Kind::Trouble(trouble, count);
            self.events.extend((count > 0).then_some(Event { time: 0, pid: 0, tid: 0, kind }));
        }
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        self.bytes = 0;
        std::mem::take(&mut self.events)
    }

    /// Lets go of the blocks of programs that are gone. Events up to `horizon` have been applied.
    pub fn forget_ended(
        &mut self,
        channel: &Channel,
        horizon: Time,
        is_live: impl Fn(u32) -> bool,
    ) {
        let has_ended = |_: &usize, live: &mut Live| {
            self.execs.get(&live.pid).is_some_and(|&exec| live.time < exec)
                || (live.time <= horizon && !is_live(live.pid))
        };
        self.live.extract_if(has_ended).for_each(|(block, _)| channel.release_block(block));
        self.execs.clear();
        self.owners.iter_mut().for_each(|owners| owners.retain(|&pid, _| is_live(pid)));
    }

    fn allocation(&mut self, channel: &Channel, control: &Control, index: usize) {
        let piece = &channel.pieces[index];
        let [time, size, interval, pc, sp] =
            [&piece.time, &piece.size, &piece.interval, &piece.pc, &piece.sp]
                .map(|it| it.load(SeqCst));
        let [pid, tid, block] = [&piece.pid, &piece.tid, &piece.block].map(|it| it.load(SeqCst));
        let general = piece.registers.each_ref().map(|register| register.load(SeqCst));
        let registers = Registers::with_general(pc, sp, &general);
        let user = UserStack { registers, bytes: channel.take_stack(index) };

        let (time, size) = ((time as Time).min(now()), size.min(LARGEST_BLOCK));
        let owner = channel.blocks.get(block as usize).map_or(0, |it| it.owner.load(SeqCst));
        if self.owners.as_mut().is_some_and(|it| it.insert(pid, owner) != Some(owner)) {
            let maps = proc::maps(tid);
            // By now it may have started another program.
            if maps.iter().any(|map| (map.start..map.end).contains(&pc)) {
                self.events.push(Event { time, pid, tid, kind: Kind::Maps(maps) });
            }
        }
        let is_waiting = piece.wait.load(SeqCst) == WAITS;
        let capture = is_waiting.then(|| control.captures.of_blocked(pid, tid, &user, None));
        // If the thread has given up meanwhile, the capture is not of its allocation.
        let held_still = piece.wait.compare_exchange(WAITS, ANSWERED, SeqCst, SeqCst).is_ok();
        if held_still {
            wake(&piece.wait);
            self.answered.push((index, now()));
        } else {
            channel.release_piece(index);
        }
        if block as usize >= channel.blocks.len() {
            return;
        }
        let length = (size as f64 + SAMPLING_OVERHEAD) / interval.min(LARGEST_BLOCK) as f64;
        let id = self.last_id.wrapping_add(1);
        self.last_id = id;
        let sample = Sample {
            user: Some(user),
            capture: capture.flatten().filter(|_| held_still).map(|it| (Arc::new(it), Lag::None)),
            weight: Weight::Block { id, size, chance: -(-length).exp_m1() },
            ..Sample::default()
        };
        let event = Event { time, pid, tid, kind: Kind::Sample(sample.into()) };
        self.bytes += event.bytes();
        self.events.push(event);
        self.live.insert(block as usize, Live { id, pid, time, size });
    }

    fn free(&mut self, channel: &Channel, index: usize) {
        let (Some(live), block) = (self.live.get(&index), &channel.blocks[index]) else { return };
        let (left, time) = (block.bytes_left.load(SeqCst), block.changed_at.load(SeqCst) as Time);
        // A hook in a sandbox reads no clock. The present could be after its process's exit.
        let time = if time < live.time { self.last_read.max(live.time) } else { time.min(now()) };
        let kind = Kind::Free { id: live.id, share_left: left as f64 / live.size.max(1) as f64 };
        self.events.push(Event { time, pid: live.pid, tid: live.pid, kind });
        if left == 0 {
            self.live.remove(&index);
            channel.release_block(index);
        }
    }
}
