//! Internal to flamewatch: the C headers and libraries of `flamewatch-annotate`, as bytes.

#![cfg(target_os = "linux")]

/// What a program gets that declares the functions of annotations but does not link them.
pub const PRELOADED_LIBRARY: &[u8] =
    include_bytes!(concat!(env!("OUT_DIR"), "/libflamewatch-preloaded.so"));

/// What `record --memory` preloads.
pub const HEAP_HOOK: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libflamewatch-heap.so"));

/// By name.
pub const FILES: [(&str, &[u8]); 4] = [
    ("flamewatch.h", include_bytes!("../../annotate/include/flamewatch.h")),
    ("libcollector.h", include_bytes!("../../annotate/include/libcollector.h")),
    ("libflamewatch.a", include_bytes!(concat!(env!("OUT_DIR"), "/libflamewatch.a"))),
    ("libflamewatch.so", include_bytes!(concat!(env!("OUT_DIR"), "/libflamewatch.so"))),
];
