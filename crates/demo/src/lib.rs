//! The program behind "Try it": a small shop whose threads each do one recognisable kind of work.
//!
//! Its functions are never inlined, so that they make the same graph in every build. It is a crate of
//! its own so that it alone has debug information in a release.

mod catalogue;
mod orders;
mod pictures;

use std::f64::consts::TAU;
use std::hint::black_box;
use std::io::{self, Write};
use std::sync::Mutex;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use flamewatch_annotate::{end_phase, marker};

pub const SUBCOMMAND: &str = "demo";
const LENGTH: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(50);

pub fn run() {
    let (clock, ledger) = (Clock(Instant::now()), &Mutex::default());
    say("The shop is open for 30 seconds. Each thread does a different kind of work.");
    marker("The shop opens");
    thread::scope(|scope| {
        spawn(scope, "pictures", move || pictures::render_thumbnails(clock));
        spawn(scope, "catalogue", move || catalogue::rebuild_search_index(clock));
        spawn(scope, "checkout", move || orders::take_orders(clock, ledger));
        spawn(scope, "accounts", move || orders::audit_accounts(clock, ledger));
        spawn(scope, "journal", move || orders::keep_journal(clock));
        while clock.is_running() {
            wait_for_next_report();
            end_phase(&format!("Up to {:.0} s", clock.seconds()));
            let orders = ledger.lock().map_or(0, |ledger| ledger.orders);
            say(&format!("{:2.0} s: {orders} orders so far", clock.seconds()));
        }
    });
    say("The shop has closed.");
}

fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() + Send + 'scope,
) {
    if let Err(error) = thread::Builder::new().name(name.into()).spawn_scoped(scope, work) {
        say(&format!("The thread {name} could not start: {error}"));
    }
}

fn say(line: &str) {
    _ = writeln!(io::stdout(), "{line}");
}

#[inline(never)]
fn wait_for_next_report() {
    thread::sleep(LENGTH / 6);
    // A call in last place becomes a jump, which leaves no frame.
    black_box(());
}

#[derive(Clone, Copy)]
struct Clock(Instant);

impl Clock {
    fn is_running(self) -> bool {
        self.0.elapsed() < LENGTH
    }

    fn seconds(self) -> f64 {
        self.0.elapsed().as_secs_f64()
    }

    /// Swells from 0 to 1 and back.
    fn wave(self, period: f64) -> f64 {
        0.5 - 0.5 * (TAU * self.seconds() / period).cos()
    }
}

/// A short stretch of time: first work, then sleep. Not a closure, which would add nameless frames.
struct Tick {
    start: Instant,
    work: Duration,
}

impl Tick {
    fn busy_for(share: f64) -> Self {
        Self { start: Instant::now(), work: TICK.mul_f64(share) }
    }

    /// Sleeps out the tick before it says no.
    #[inline(never)]
    fn wants_more(&self) -> bool {
        let elapsed = self.start.elapsed();
        if elapsed >= self.work {
            thread::sleep(TICK.saturating_sub(elapsed));
        }
        elapsed < self.work
    }
}

/// Xorshift.
struct Dice(u64);

impl Dice {
    fn roll(&mut self) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0
    }
}
