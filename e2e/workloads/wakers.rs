//! wakers: waits on futexes that name no holder, whose cause is known.
//!
//!     rustc -O -g wakers.rs && ./wakers SHAPE MILLISECONDS
//!
//! | Shape | Truth |
//! |---|---|
//! | `mutex` | Five workers wait for `CONFIG`, which "reloader" holds in `reload_config`. |
//! | `channel` | "consumer" waits for "producer", which runs `produce`. |
//! | `pools` | Two pools wait for the jobs of "dispatcher". Nobody is to blame. |
//! | `turns` | Three threads hold `CONFIG` in turn. It prints how long "reader" waited for each. |
//!
//! "janitor" sleeps throughout, and keeps nobody waiting.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread::{Builder, sleep};
use std::time::{Duration, Instant};

/// The index in [`HOLDERS`] of whoever held it last.
static CONFIG: Mutex<usize> = Mutex::new(0);
static JOBS: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());
static WAITED: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];
const HOLDERS: [(&str, fn()); 3] = [("sleep_long", sleep_long), ("compute", compute), ("sleep_briefly", sleep_briefly)];

fn rest(milliseconds: u64) {
    sleep(Duration::from_millis(milliseconds));
}

#[inline(always)]
fn spin(milliseconds: u64) {
    let end = Instant::now() + Duration::from_millis(milliseconds);
    while Instant::now() < end {
        (0..1000).for_each(|step| _ = black_box(step));
    }
}

#[inline(never)]
fn reload_config() {
    let _guard = CONFIG.lock();
    rest(150);
}

#[inline(never)]
fn get_config() -> usize {
    *CONFIG.lock().unwrap()
}

#[inline(never)]
fn produce() {
    spin(30);
}

#[inline(never)]
fn sleep_long() {
    hold(0, || rest(90));
}

#[inline(never)]
fn compute() {
    hold(1, || spin(45));
}

#[inline(never)]
fn sleep_briefly() {
    hold(2, || rest(25));
}

#[inline(always)]
fn hold(index: usize, work: impl Fn()) {
    let mut guard = CONFIG.lock().unwrap();
    *guard = index;
    work();
}

fn start(name: &str, mut step: impl FnMut() + Send + 'static) {
    let repeat = move || loop {
        step();
    };
    Builder::new().name(name.into()).spawn(repeat).unwrap();
}

fn pools() {
    let (jobs, queue) = mpsc::channel::<()>();
    let queue = Arc::new(Mutex::new(queue));
    for _ in 0..3 {
        let queue = queue.clone();
        start("receiver", move || queue.lock().unwrap().recv().unwrap());
        start("listener", || drop(JOBS.1.wait(JOBS.0.lock().unwrap())));
    }
    start("dispatcher", move || {
        rest(200);
        JOBS.1.notify_one();
        jobs.send(()).unwrap();
    });
}

fn turns() {
    static READS: AtomicU64 = AtomicU64::new(0);
    static NEXT: AtomicU64 = AtomicU64::new(0);
    for (index, (name, holder)) in (0..).zip(HOLDERS) {
        start(name, move || {
            if NEXT.load(Relaxed) == index {
                holder();
                // The reader can tell who kept it waiting only if no wait spans two turns.
                let seen = READS.load(Relaxed);
                while READS.load(Relaxed) < seen + 2 {
                    rest(2);
                }
                NEXT.store((index + 1) % 3, Relaxed);
            }
            rest(2);
        });
    }
    start("reader", || {
        let start = Instant::now();
        WAITED[get_config()].fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        READS.fetch_add(1, Relaxed);
        rest(3);
    });
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    start("janitor", || rest(150));
    match &*arguments[1] {
        "mutex" => {
            (0..5).for_each(|_| start("worker", || rest(3 + get_config() as u64)));
            start("reloader", || (reload_config(), rest(200)).0);
        }
        "channel" => {
            let (items, queue) = mpsc::channel();
            start("producer", move || items.send(produce()).unwrap());
            start("consumer", move || queue.recv().unwrap());
        }
        "pools" => pools(),
        _ => turns(),
    }
    rest(arguments[2].parse().unwrap());
    for ((name, _), waited) in HOLDERS.iter().zip(&WAITED).filter(|_| arguments[1] == "turns") {
        println!("{name} {}", waited.load(Relaxed));
    }
}
