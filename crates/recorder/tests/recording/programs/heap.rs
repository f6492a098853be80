// Leaks one block through an allocator that calls `malloc`, and one through one that does not.

mod sampled;

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;

const BLOCK: usize = 64 << 20;
const OWN_ALIGNMENT: usize = 2;

static mut ARENA: [u16; BLOCK / 2] = [0; BLOCK / 2];

struct Mixed;

unsafe impl GlobalAlloc for Mixed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match (layout.size(), layout.align()) {
            (BLOCK, OWN_ALIGNMENT) => (&raw mut ARENA).cast(),
            _ => unsafe { System.alloc(layout) },
        }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        if address != (&raw mut ARENA).cast() {
            unsafe { System.dealloc(address, layout) }
        }
    }
}

#[global_allocator]
static ALLOCATOR: sampled::Sampled<Mixed> = sampled::Sampled(Mixed);

#[inline(never)]
fn free_own() {
    drop(black_box(Vec::<u16>::with_capacity(BLOCK / 2)));
}

#[inline(never)]
fn keep_own() {
    std::mem::forget(black_box(Vec::<u16>::with_capacity(BLOCK / 2)));
}

#[inline(never)]
fn keep_malloc() {
    std::mem::forget(black_box(Vec::<u8>::with_capacity(BLOCK)));
}

fn main() {
    free_own();
    keep_own();
    keep_malloc();
}
