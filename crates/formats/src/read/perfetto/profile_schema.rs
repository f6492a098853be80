//! The messages of Perfetto's profilers: traced_perf, heapprofd, Chrome's sampler and others.

use super::schema::Interned;
use crate::input::protobuf::messages;

messages! {
    Mapping {
        iid: u64 = (uint64, tag = "1"),
        build_id_iid: u64 = (uint64, tag = "2"),
        load_bias: u64 = (uint64, tag = "6"),
        path_iids: Vec<u64> = (uint64, repeated, tag = "7"),
    }
    StackFrame {
        iid: u64 = (uint64, tag = "1"),
        name_iid: u64 = (uint64, tag = "2"),
        mapping_iid: u64 = (uint64, tag = "3"),
        address: Option<u64> = (uint64, optional, tag = "4"),
        file_iid: u64 = (uint64, tag = "5"),
        line: u32 = (uint32, tag = "6"),
        kind: i32 = (int32, tag = "7"),
    }
    Callstack {
        iid: u64 = (uint64, tag = "1"),
        root_first: Vec<u64> = (uint64, repeated, tag = "2"),
    }
    InlineCallstack {
        root_first: Vec<SourceLine> = (message, repeated, tag = "1"),
    }
    SourceLine {
        function: Vec<u8> = (bytes, tag = "1"),
        file: Vec<u8> = (bytes, tag = "2"),
        line: u32 = (uint32, tag = "3"),
    }
    ModuleSymbols {
        path: Vec<u8> = (bytes, tag = "1"),
        build_id: Vec<u8> = (bytes, tag = "2"),
        addresses: Vec<AddressSymbols> = (message, repeated, tag = "3"),
    }
    AddressSymbols {
        address: u64 = (uint64, tag = "1"),
        innermost_first: Vec<SourceLine> = (message, repeated, tag = "2"),
    }
    PerfDefaults {
        timebase: Option<Timebase> = (message, optional, tag = "1"),
    }
    Timebase {
        period: Option<u64> = (uint64, optional, tag = "1"),
        tracepoint: Option<Tracepoint> = (message, optional, tag = "3"),
        counter: u32 = (uint32, tag = "4"),
        name: Vec<u8> = (bytes, tag = "10"),
    }
    Tracepoint {
        name: Vec<u8> = (bytes, tag = "1"),
    }
    PerfSample {
        pid: u32 = (uint32, tag = "2"),
        tid: Option<u32> = (uint32, optional, tag = "3"),
        callstack_iid: Option<u64> = (uint64, optional, tag = "4"),
        timebase_count: Option<u64> = (uint64, optional, tag = "6"),
        follower_counts: Vec<u64> = (uint64, repeated, tag = "7"),
        records_lost: u64 = (uint64, tag = "17"),
        skip_reason: Option<i32> = (int32, optional, tag = "18"),
        producer_event: Option<ProducerEvent> = (message, optional, tag = "19"),
    }
    ProducerEvent {
        stop_reason: i32 = (int32, tag = "1"),
    }
    StreamingProfile {
        callstack_iids: Vec<u64> = (uint64, repeated, tag = "1"),
        delta_microseconds: Vec<i64> = (int64, repeated, tag = "2"),
    }
    StackSampleDefaults {
        counter: Option<CounterDescriptor> = (message, optional, tag = "2"),
        followers: Vec<CounterDescriptor> = (message, repeated, tag = "3"),
    }
    StackSample {
        task: Option<TaskContext> = (message, optional, tag = "1"),
        task_iid: u64 = (uint64, tag = "2"),
        callstack: Option<InlineCallstack> = (message, optional, tag = "5"),
        callstack_iid: Option<u64> = (uint64, optional, tag = "6"),
        counter: Option<CounterDescriptor> = (message, optional, tag = "9"),
        counter_iid: u64 = (uint64, tag = "10"),
        weight: Option<u64> = (uint64, optional, tag = "11"),
        followers: Vec<CounterDescriptor> = (message, repeated, tag = "12"),
        follower_iids: Vec<u64> = (uint64, repeated, tag = "13"),
        follower_weights: Vec<u64> = (uint64, repeated, tag = "14"),
    }
    TaskContext {
        iid: u64 = (uint64, tag = "1"),
        pid: Option<u32> = (uint32, optional, tag = "2"),
        tid: Option<u32> = (uint32, optional, tag = "3"),
    }
    CounterDescriptor {
        iid: u64 = (uint64, tag = "1"),
        name: Vec<u8> = (bytes, tag = "2"),
        unit: i32 = (int32, tag = "3"),
        unit_name: Vec<u8> = (bytes, tag = "4"),
        multiplier: Option<u64> = (uint64, optional, tag = "5"),
    }
    HeapProfile {
        strings: Vec<Interned> = (message, repeated, tag = "1"),
        frames: Vec<StackFrame> = (message, repeated, tag = "2"),
        callstacks: Vec<Callstack> = (message, repeated, tag = "3"),
        mappings: Vec<Mapping> = (message, repeated, tag = "4"),
        dumps: Vec<HeapDump> = (message, repeated, tag = "5"),
        is_continued: bool = (bool, tag = "6"),
    }
    HeapDump {
        pid: u64 = (uint64, tag = "1"),
        samples: Vec<HeapSample> = (message, repeated, tag = "2"),
        was_rejected: bool = (bool, tag = "4"),
        buffer_overran: bool = (bool, tag = "7"),
        buffer_corrupted: bool = (bool, tag = "8"),
        timestamp: Option<u64> = (uint64, optional, tag = "9"),
        hit_guardrail: bool = (bool, tag = "10"),
        heap_name: Vec<u8> = (bytes, tag = "11"),
        client_error: i32 = (int32, tag = "14"),
    }
    HeapSample {
        callstack_iid: u64 = (uint64, tag = "1"),
        allocated: u64 = (uint64, tag = "2"),
        freed: u64 = (uint64, tag = "3"),
        allocations: u64 = (uint64, tag = "5"),
        at_peak: Option<u64> = (uint64, optional, tag = "8"),
    }
}
