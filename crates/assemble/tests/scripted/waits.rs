//! Who is charged for a wait, given the reads and the wakes that the recorder would report.
//!
//! Thread 1 is the holder or the waker. Threads 2 and 3 wait.

use flamewatch_assemble::*;
use flamewatch_profile::{State, Time};
use flamewatch_symbols::Registers;

use crate::script::{Script, draw, options};

const LOCK: u64 = 0x9000;
const MUTEX: WaitTarget = WaitTarget::Futex { address: LOCK, expected: 2 };
const CONDITION: WaitTarget = WaitTarget::Futex { address: LOCK, expected: 0 };

struct Threads(Script);

impl Threads {
    fn new() -> Self {
        let timing = options().timing.map(|it| Timing { states: true, exact: true, ..it });
        let options = Options { timing, walks_stacks: false, has_wakes: true, ..options() };
        let mut script = Script::with(options);
        script.now = MILLISECOND;
        [2, 3].into_iter().for_each(|tid| script.fork(1, tid, 1));
        Self(script)
    }

    fn pass(&mut self, milliseconds: Time) {
        self.0.now += milliseconds * MILLISECOND;
    }

    fn block(&mut self, tid: u32, pc: u64, target: WaitTarget) {
        self.0.event(1, tid, Kind::Switch(State::Blocked));
        self.read(tid, pc, target);
    }

    fn read(&mut self, tid: u32, pc: u64, target: WaitTarget) {
        self.0.now += 100;
        let stack =
            BlockedStack { user: at(pc), capture: None, read: self.0.now, target: Some(target) };
        self.0.event(1, tid, Kind::Blocked(stack.into()));
    }

    fn run(&mut self, tid: u32) {
        self.0.event(1, tid, Kind::Switch(State::Running { cpu: tid as u16 }));
    }

    fn wake(&mut self, tid: u32, pc: u64) {
        self.0.now += 100;
        self.0.event(1, tid, Kind::Wake(Wake { futexes: LOCK..LOCK + 1, user: at(pc) }.into()));
    }

    /// Each stack that is charged, with its milliseconds.
    fn caused(self) -> Vec<String> {
        let text = draw(&self.0.finish(), "caused", MILLISECOND);
        text.lines().filter_map(|line| Some(line.strip_prefix("  ")?.into())).collect()
    }
}

fn at(pc: u64) -> UserStack {
    UserStack { registers: Registers::new(pc, 0), bytes: Vec::new() }
}

fn timer() -> WaitTarget {
    WaitTarget::Named("a timer".into())
}

fn held_by(holder: Holder) -> WaitTarget {
    WaitTarget::Lock { address: LOCK, name: None, holder }
}

#[test]
fn each_read_charges_the_holder_that_it_finds_for_the_time_around_it() {
    let mut threads = Threads::new();
    threads.block(1, 0x1010, timer());
    threads.block(2, 0x1020, held_by(Holder::Blocked { tid: 1 }));
    threads.pass(40);
    threads.run(1);
    threads.block(1, 0x1030, timer());
    threads.read(2, 0x1020, held_by(Holder::Blocked { tid: 1 }));
    threads.pass(20);
    threads.read(2, 0x1020, held_by(Holder::Nobody));
    threads.pass(100);
    assert_eq!(threads.caused(), ["20 app+0x10", "30 app+0x30"]);
}

#[test]
fn a_sample_from_before_the_wait_says_nothing_of_a_running_holder() {
    let running = || held_by(Holder::Running { tid: 1, lock: LOCK, waiter: 2 });
    for (is_sampled_within, expected) in [(false, "10 [running, no stack]"), (true, "11 app+0x30")]
    {
        let mut threads = Threads::new();
        threads.0.sample(1, 0x1010);
        threads.0.now += 100;
        threads.0.event(1, 2, Kind::Switch(State::Blocked));
        if is_sampled_within {
            threads.0.sample(1, 0x1030);
        }
        threads.read(2, 0x1020, running());
        threads.pass(10);
        assert_eq!(threads.caused(), [expected]);
    }
}

#[test]
fn a_release_charges_every_waiter_to_what_its_waker_did_and_not_to_the_next_in_line() {
    let mut threads = Threads::new();
    threads.block(1, 0x1010, timer());
    [2, 3].into_iter().for_each(|tid| threads.block(tid, 0x1020, MUTEX));
    threads.pass(100);
    threads.run(1);
    threads.wake(1, 0x1040);
    threads.run(2);
    threads.pass(2);
    threads.wake(2, 0x1050);
    threads.run(3);
    assert_eq!(threads.caused(), ["200 app+0x10", "2 app+0x50"]);
}

#[test]
fn a_condition_blames_its_waker_unless_it_is_a_wait_for_work() {
    let clients = || WaitTarget::Clients("epoll".into());
    for (waiters, wakers_wait, expected) in [
        (&[2][..], timer(), &["100 app+0x10"][..]),
        (&[2, 3], timer(), &[]),
        (&[2], clients(), &[]),
    ] {
        let mut threads = Threads::new();
        threads.block(1, 0x1010, wakers_wait);
        waiters.iter().for_each(|&tid| threads.block(tid, 0x1020, CONDITION));
        threads.pass(100);
        threads.run(1);
        threads.wake(1, 0x1040);
        threads.run(2);
        assert_eq!(threads.caused(), expected);
    }
}

#[test]
fn nobody_is_charged_for_the_time_in_which_wakes_were_missed() {
    let mut threads = Threads::new();
    threads.block(1, 0x1010, timer());
    threads.block(2, 0x1020, MUTEX);
    threads.pass(70);
    threads.0.event(0, 0, Kind::MissingWakesUntil(threads.0.now));
    threads.pass(30);
    threads.run(1);
    threads.wake(1, 0x1040);
    threads.run(2);
    assert_eq!(threads.caused(), ["30 app+0x10"]);
}
