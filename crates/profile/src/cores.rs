//! Spreads work over the machine's cores. What it gives never depends on how many there are.

use std::sync::LazyLock;
use std::{env, panic, thread};

/// Beyond this, the serial parts of an import take nearly all of its time.
const MOST: usize = 16;

/// It is 1 where there are no threads, as in a browser. `FLAMEWATCH_THREADS` sets another.
pub fn count() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| {
        let asked = env::var("FLAMEWATCH_THREADS").ok().and_then(|text| text.parse().ok());
        asked.or(thread::available_parallelism().ok()).map_or(1, usize::from).min(MOST)
    });
    *COUNT
}

/// Runs `here` on this thread, and `beside` on another if there is one to be had.
pub fn join<A, B: Send>(here: impl FnOnce() -> A, beside: impl Fn() -> B + Sync) -> (A, B) {
    thread::scope(|scope| {
        let other = (count() > 1).then(|| thread::Builder::new().spawn_scoped(scope, &beside).ok());
        let own = here();
        let theirs =
            other.flatten().map(|it| it.join().unwrap_or_else(|e| panic::resume_unwind(e)));
        (own, theirs.unwrap_or_else(&beside))
    })
}

/// The results of all `parts`, in order, each from a thread of its own.
pub fn map<T: Sync, R: Send>(parts: &[T], work: &(impl Fn(&T) -> R + Sync)) -> Vec<R> {
    if parts.len() < 2 {
        return parts.iter().map(work).collect();
    }
    let (first, second) = parts.split_at(parts.len() / 2);
    let (mut results, rest) = join(|| map(first, work), || map(second, work));
    results.extend(rest);
    results
}
