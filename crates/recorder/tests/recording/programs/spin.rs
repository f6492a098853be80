use std::hint::black_box;

mod work {
    #[inline(always)]
    fn mix(x: u64) -> u64 {
        (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1)
    }

    #[inline(never)]
    pub fn spin(steps: u64) -> u64 {
        (0..steps).fold(1, |x, _| mix(x))
    }
}

fn main() {
    black_box(work::spin(black_box(200_000_000)));
}
