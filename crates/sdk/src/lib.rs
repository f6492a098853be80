//! Internal to flamewatch: the C headers and libraries of `flamewatch-annotate`, as bytes.

#![cfg(target_os = "linux")]

pub const SHARED_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libflamewatch.so"));

/// By name.
pub const FILES: [(&str, &[u8]); 4] = [
    ("flamewatch.h", include_bytes!("../../annotate/include/flamewatch.h")),
    ("libcollector.h", include_bytes!("../../annotate/include/libcollector.h")),
    ("libflamewatch.a", include_bytes!(concat!(env!("OUT_DIR"), "/libflamewatch.a"))),
    ("libflamewatch.so", SHARED_LIBRARY),
];
