//! Asks the kernel which of a process's pages are in memory.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use flamewatch_assemble::{HUGE_REACH, REGION_PAGES, Residency};

use crate::linux::proc::page_size;

/// In an entry of `pagemap`.
const PRESENT: u64 = 1 << 63;
/// An ioctl of `pagemap` since Linux 6.7, and its categories of pages.
const PAGEMAP_SCAN: u32 = 0xc060_6610;
const PAGE_IS_FILE: u64 = 1 << 2;
const PAGE_IS_PFNZERO: u64 = 1 << 5;
const PAGE_IS_HUGE: u64 = 1 << 6;

/// The kernel's `pm_scan_arg`.
#[repr(C)]
#[derive(Default)]
struct Scan {
    size: u64,
    flags: u64,
    start: u64,
    end: u64,
    walk_end: u64,
    vec: u64,
    vec_len: u64,
    max_pages: u64,
    category_inverted: u64,
    category_mask: u64,
    category_anyof_mask: u64,
    return_mask: u64,
}

/// `first_pages` ascend. `None` once the process has let go of its memory.
pub(super) fn residency(tid: u32, first_pages: &[u64]) -> Option<Residency> {
    let pagemap = File::open(format!("/proc/{tid}/pagemap")).ok();
    let region = |page: &u64| {
        // An address outside user space, or a process that hides its pages, reads as absent.
        let mut entries = [[0; 8]; REGION_PAGES as usize];
        pagemap.as_ref().and_then(|file| file.read_at(entries.as_flattened_mut(), page * 8).ok());
        entries.map(|entry| u64::from_ne_bytes(entry) & PRESENT != 0)
    };
    let regions = first_pages.iter().map(region).collect();
    let huge = pagemap.map(|file| huge_runs(&file, first_pages)).unwrap_or_default();
    let sizes = fs::read_to_string(format!("/proc/{tid}/statm")).ok()?;
    let pages = sizes.split(' ').nth(1)?.parse().ok().filter(|&pages| pages > 0)?;
    Some(Residency { pages, regions, huge })
}

fn huge_runs(pagemap: &File, first_pages: &[u64]) -> Vec<Range<u64>> {
    let (mut runs, mut scanned) = (Vec::<Range<u64>>::new(), 0);
    for &page in first_pages.iter().filter(|&&it| !scan(pagemap, it..it + 1).is_empty()) {
        let around = page.saturating_sub(HUGE_REACH).max(scanned)..page + HUGE_REACH;
        scanned = around.end;
        for run in scan(pagemap, around) {
            match runs.last_mut().filter(|last| last.end == run.start) {
                Some(last) => last.end = run.end,
                None => runs.push(run),
            }
        }
    }
    runs
}

/// The runs of anonymous huge pages among these pages. An older kernel tells of none.
fn scan(pagemap: &File, pages: Range<u64>) -> Vec<Range<u64>> {
    let (size, mut found) = (page_size() as u64, [[0u64; 3]; (HUGE_REACH / REGION_PAGES) as usize]);
    let mut scan = Scan {
        size: size_of::<Scan>() as u64,
        start: pages.start.saturating_mul(size),
        end: pages.end.saturating_mul(size),
        vec: found.as_mut_ptr() as u64,
        vec_len: found.len() as u64,
        category_inverted: PAGE_IS_FILE | PAGE_IS_PFNZERO,
        category_mask: PAGE_IS_FILE | PAGE_IS_PFNZERO | PAGE_IS_HUGE,
        return_mask: PAGE_IS_HUGE,
        ..Scan::default()
    };
    // SAFETY: the kernel writes only to `scan`, and at most `vec_len` entries to `found`.
    let count = unsafe { libc::ioctl(pagemap.as_raw_fd(), PAGEMAP_SCAN as _, &raw mut scan) };
    let found = found.iter().take(count.max(0) as usize);
    found.map(|[start, end, _]| start / size..end / size).collect()
}
