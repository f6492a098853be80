//! A damaged file gives an error, or a profile that is sound enough to export.

use flamewatch_formats::{ExportFormat, ExportOptions, export, import};

use crate::{android, apple, languages, memory, probes};
use crate::{callgrind, jfr, pprof, speedscope};
use crate::{chrome, cpuprofile, firefox, folded, ftrace, perf_script, perfetto};

pub fn samples() -> Vec<Vec<u8>> {
    let texts = [
        folded::MIXED,
        perf_script::TWO_EVENTS,
        firefox::GECKO,
        firefox::SAMPLY,
        firefox::ALLOCATIONS,
        chrome::EVERY_PHASE,
        cpuprofile::FLAT,
        ftrace::EVENTS,
        ftrace::PAGE,
        memory::V8_HEAP,
        memory::DHAT,
        languages::STACKPROF,
        languages::GHC,
        apple::DEEP_COPY,
        apple::SAFARI,
        apple::SAMPLE,
        apple::XCTRACE,
        probes::BPFTRACE,
        probes::DTRACE,
        probes::BCC,
        crate::heaptrack::SHOP,
        speedscope::SAMPLED,
        speedscope::EVENTED,
        callgrind::VALGRIND,
    ];
    let binary = [
        crate::perf_data::recording(),
        perfetto::track_events(),
        perfetto::kernel_events(),
        crate::perfetto_samples::perf_samples(),
        crate::perfetto_samples::heap_dumps(),
        pprof::heap(),
        jfr::recording(),
        crate::jfr_weights::async_profiler(),
        crate::jfr_weights::throttled(),
        crate::cprofile::dump(),
        android::simpleperf(),
        android::regular_trace(),
        android::streaming_trace(),
    ];
    texts.map(Vec::from).into_iter().chain(binary).collect()
}

fn import_and_export(bytes: &[u8]) -> bool {
    let Ok(profile) = import(bytes) else { return false };
    for name in ["firefox", "chrome"] {
        let mut out = Vec::new();
        export(&profile, ExportFormat::named(name).unwrap(), &ExportOptions::default(), &mut out)
            .unwrap();
        serde_json::from_slice::<serde::de::IgnoredAny>(&out).unwrap();
    }
    true
}

#[test]
fn cuts_flips_and_extreme_numbers() {
    let numbers = ["-1", "4294967296", "9223372036854775807", "-9223372036854775808", "1e308"];
    for file in samples() {
        let mut opened = 0;
        for at in (0..file.len()).step_by(13) {
            let mut flipped = file.clone();
            flipped[at] ^= 1 << (at % 8);
            let digit = file[at..].iter().position(u8::is_ascii_digit).map_or(at, |n| at + n);
            let extreme = [&file[..digit], numbers[at % 5].as_bytes(), &file[digit + 1..]].concat();
            opened += [&file[..at], &flipped, &extreme]
                .into_iter()
                .filter(|b| import_and_export(b))
                .count();
        }
        assert!(opened > 0, "no damaged copy got as far as a profile");
    }
}
