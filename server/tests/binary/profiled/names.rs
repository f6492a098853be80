//! Functions whose symbols hold escapes and hashes.

use std::hint::black_box;

struct Table<T>(T);

#[inline(always)]
fn spin(rounds: u64) {
    let mut left = rounds;
    while black_box(left) > 0 {
        left -= 1;
    }
}

impl<T> Table<T> {
    #[inline(never)]
    fn grow(&self) {
        spin(100_000_000);
        let fill: &dyn Fn() = &|| spin(100_000_001);
        black_box(fill)();
    }
}

impl<T> Drop for Table<T> {
    #[inline(never)]
    fn drop(&mut self) {
        spin(100_000_002);
    }
}

fn main() {
    black_box(Table(1u8)).grow();
}
