//! Finds who holds a mutex of glibc, from the words that the library keeps in it.

use flamewatch_runtimes::Lock;

use super::memory;

/// In the futex word of a robust or priority-inheriting mutex, which holds its owner's id.
const WAITERS: u32 = 1 << 31;
/// In a plain mutex's futex word.
const CONTENDED: u32 = 2;
/// The kernel gives no higher id.
const LAST_ID: u32 = (1 << 22) - 1;
/// The bits that `__kind` can have, and those of the mutexes whose word holds an id.
const KINDS: u32 = 0x3f3;
const KINDS_WITH_ID: u32 = 0x30;

/// The mutex at `address`, if that is one, and is held while somebody waits for it.
pub(super) fn at(tid: u32, address: u64) -> Option<Lock> {
    let bytes = memory::read(tid, address, 20);
    let words = bytes.as_chunks().0.first_chunk()?.map(u32::from_ne_bytes);
    Some(Lock { address, name: None, owner: Some(owner(words)?) })
}

fn owner([word, _count, owner, users, kind]: [u32; 5]) -> Option<u32> {
    let contended = if kind & KINDS_WITH_ID == 0 { CONTENDED } else { WAITERS | owner };
    let are_in_range = [owner, users].iter().all(|it| (1..=LAST_ID).contains(it));
    (word == contended && are_in_range && kind & !KINDS == 0).then_some(owner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mutex_with_waiters_has_an_owner() {
        assert_eq!(owner([2, 0, 77, 1, 0]), Some(77));
        assert_eq!(owner([WAITERS | 77, 1, 77, 1, 0x90]), Some(77));
        for (what, words) in [
            ("nobody waits", [1, 0, 77, 1, 0]),
            ("it is being handed over", [2, 0, 0, 0, 0]),
            ("a bare futex beside other data", [2, 0, 77, 1, 0x7f00]),
            ("Rust's read-write lock with 7 readers", [WAITERS | 7, 0, 7, 1, 0]),
        ] {
            assert_eq!(owner(words), None, "{what}");
        }
    }
}
