//! The parts of Perfetto's protobuf schema that flamewatch reads, by their field numbers.
//!
//! Strings are bytes here, since names from the kernel need not be UTF-8.

use super::profile_schema::*;
use crate::input::protobuf::messages;

messages! {
    Packet {
        ftrace_events: Option<Box<FtraceBundle>> = (message, optional, boxed, tag = "1"),
        process_tree: Option<Box<ProcessTree>> = (message, optional, boxed, tag = "2"),
        clock_snapshot: Option<Box<ClockSnapshot>> = (message, optional, boxed, tag = "6"),
        timestamp: Option<u64> = (uint64, optional, tag = "8"),
        sequence: u32 = (uint32, tag = "10"),
        track_event: Option<Box<TrackEvent>> = (message, optional, boxed, tag = "11"),
        interned_data: Option<Box<InternedData>> = (message, optional, boxed, tag = "12"),
        sequence_flags: u32 = (uint32, tag = "13"),
        statistics: Option<Statistics> = (message, optional, tag = "35"),
        heap_profile: Option<Box<HeapProfile>> = (message, optional, boxed, tag = "37"),
        incremental_state_cleared: bool = (bool, tag = "41"),
        follows_loss: bool = (bool, tag = "42"),
        process: Option<Box<Process>> = (message, optional, boxed, tag = "43"),
        thread: Option<Box<Thread>> = (message, optional, boxed, tag = "44"),
        system_info: Option<Box<SystemInfo>> = (message, optional, boxed, tag = "45"),
        deflated_packets: Vec<u8> = (bytes, tag = "50"),
        streaming_profile: Option<Box<StreamingProfile>> = (message, optional, boxed, tag = "54"),
        clock_id: Option<u32> = (uint32, optional, tag = "58"),
        defaults: Option<Box<Defaults>> = (message, optional, boxed, tag = "59"),
        track: Option<Box<Track>> = (message, optional, boxed, tag = "60"),
        module_symbols: Option<Box<ModuleSymbols>> = (message, optional, boxed, tag = "61"),
        perf_sample: Option<Box<PerfSample>> = (message, optional, boxed, tag = "66"),
        zstd_packets: Vec<u8> = (bytes, tag = "133"),
        stack_sample: Option<Box<StackSample>> = (message, optional, boxed, tag = "135"),
    }
    Statistics {
        buffers: Vec<BufferStatistics> = (message, repeated, tag = "1"),
    }
    BufferStatistics {
        chunks_overwritten: u64 = (uint64, tag = "3"),
        chunks_discarded: u64 = (uint64, tag = "18"),
    }
    Unread {}
    Defaults {
        track_event: Option<TrackEventDefaults> = (message, optional, tag = "11"),
        perf_sample: Option<PerfDefaults> = (message, optional, tag = "12"),
        clock_id: Option<u32> = (uint32, optional, tag = "58"),
        stack_sample: Option<StackSampleDefaults> = (message, optional, tag = "100"),
    }
    TrackEventDefaults {
        track_uuid: u64 = (uint64, tag = "11"),
    }
    ClockSnapshot {
        clocks: Vec<Clock> = (message, repeated, tag = "1"),
        primary_clock: Option<u32> = (uint32, optional, tag = "2"),
    }
    Clock {
        id: u32 = (uint32, tag = "1"),
        timestamp: u64 = (uint64, tag = "2"),
        is_incremental: bool = (bool, tag = "3"),
        nanoseconds_per_unit: Option<u64> = (uint64, optional, tag = "4"),
    }
    SystemInfo {
        utsname: Option<Utsname> = (message, optional, tag = "1"),
    }
    Utsname {
        system: Vec<u8> = (bytes, tag = "1"),
        release: Vec<u8> = (bytes, tag = "3"),
        machine: Vec<u8> = (bytes, tag = "4"),
    }
    InternedData {
        categories: Vec<Interned> = (message, repeated, tag = "1"),
        event_names: Vec<Interned> = (message, repeated, tag = "2"),
        annotation_names: Vec<Interned> = (message, repeated, tag = "3"),
        source_locations: Vec<SourceLocation> = (message, repeated, tag = "4"),
        function_names: Vec<Interned> = (message, repeated, tag = "5"),
        frames: Vec<StackFrame> = (message, repeated, tag = "6"),
        callstacks: Vec<Callstack> = (message, repeated, tag = "7"),
        build_ids: Vec<Interned> = (message, repeated, tag = "16"),
        path_parts: Vec<Interned> = (message, repeated, tag = "17"),
        source_files: Vec<Interned> = (message, repeated, tag = "18"),
        mappings: Vec<Mapping> = (message, repeated, tag = "19"),
        kernel_symbols: Vec<Interned> = (message, repeated, tag = "26"),
        annotation_strings: Vec<Interned> = (message, repeated, tag = "29"),
        tasks: Vec<TaskContext> = (message, repeated, tag = "48"),
        counters: Vec<CounterDescriptor> = (message, repeated, tag = "50"),
    }
    Interned {
        iid: u64 = (uint64, tag = "1"),
        text: Vec<u8> = (bytes, tag = "2"),
    }
    SourceLocation {
        iid: u64 = (uint64, tag = "1"),
        file: Vec<u8> = (bytes, tag = "2"),
        function: Vec<u8> = (bytes, tag = "3"),
        line: u32 = (uint32, tag = "4"),
    }
    Track {
        uuid: u64 = (uint64, tag = "1"),
        name: Vec<u8> = (bytes, tag = "2"),
        process: Option<Process> = (message, optional, tag = "3"),
        thread: Option<Thread> = (message, optional, tag = "4"),
        parent_uuid: u64 = (uint64, tag = "5"),
        counter: Option<Counter> = (message, optional, tag = "8"),
        static_name: Vec<u8> = (bytes, tag = "10"),
        atrace_name: Vec<u8> = (bytes, tag = "13"),
    }
    Process {
        pid: i32 = (int32, tag = "1"),
        command: Vec<Vec<u8>> = (bytes, repeated, tag = "2"),
        sort_index: i32 = (int32, tag = "3"),
        name: Vec<u8> = (bytes, tag = "6"),
        labels: Vec<Vec<u8>> = (bytes, repeated, tag = "8"),
    }
    Thread {
        pid: i32 = (int32, tag = "1"),
        tid: i64 = (int64, tag = "2"),
        sort_index: i32 = (int32, tag = "3"),
        name: Vec<u8> = (bytes, tag = "5"),
        reference_microseconds: i64 = (int64, tag = "6"),
    }
    Counter {
        unit: i32 = (int32, tag = "3"),
        multiplier: Option<i64> = (int64, optional, tag = "4"),
        is_incremental: bool = (bool, tag = "5"),
        unit_name: Vec<u8> = (bytes, tag = "6"),
    }
    TrackEvent {
        delta_microseconds: Option<i64> = (int64, optional, tag = "1"),
        category_iids: Vec<u64> = (uint64, repeated, tag = "3"),
        annotations: Vec<Annotation> = (message, repeated, tag = "4"),
        task: Option<TaskExecution> = (message, optional, tag = "5"),
        legacy: Option<Box<LegacyEvent>> = (message, optional, boxed, tag = "6"),
        kind: i32 = (int32, tag = "9"),
        name_iid: Option<u64> = (uint64, optional, tag = "10"),
        track_uuid: Option<u64> = (uint64, optional, tag = "11"),
        absolute_microseconds: Option<i64> = (int64, optional, tag = "16"),
        categories: Vec<Vec<u8>> = (bytes, repeated, tag = "22"),
        name: Vec<u8> = (bytes, tag = "23"),
        counter_value: i64 = (int64, tag = "30"),
        source_location: Option<SourceLocation> = (message, optional, tag = "33"),
        source_location_iid: Option<u64> = (uint64, optional, tag = "34"),
        old_flow_ids: Vec<u64> = (uint64, repeated, tag = "36"),
        old_terminating_flow_ids: Vec<u64> = (uint64, repeated, tag = "42"),
        double_counter_value: Option<f64> = (double, optional, tag = "44"),
        flow_ids: Vec<u64> = (fixed64, repeated, tag = "47"),
        terminating_flow_ids: Vec<u64> = (fixed64, repeated, tag = "48"),
    }
    TaskExecution {
        posted_from_iid: u64 = (uint64, tag = "1"),
    }
    LegacyEvent {
        name_iid: Option<u64> = (uint64, optional, tag = "1"),
        phase: i32 = (int32, tag = "2"),
        microseconds: Option<i64> = (int64, optional, tag = "3"),
        unscoped_id: Option<u64> = (uint64, optional, tag = "6"),
        id_scope: Vec<u8> = (bytes, tag = "7"),
        bind_id: Option<u64> = (uint64, optional, tag = "8"),
        local_id: Option<u64> = (uint64, optional, tag = "10"),
        global_id: Option<u64> = (uint64, optional, tag = "11"),
        bind_to_enclosing: bool = (bool, tag = "12"),
        flow_direction: i32 = (int32, tag = "13"),
        pid_override: Option<i32> = (int32, optional, tag = "18"),
        tid_override: Option<i32> = (int32, optional, tag = "19"),
    }
    Annotation {
        name_iid: Option<u64> = (uint64, optional, tag = "1"),
        flag: Option<bool> = (bool, optional, tag = "2"),
        unsigned: Option<u64> = (uint64, optional, tag = "3"),
        signed: Option<i64> = (int64, optional, tag = "4"),
        double: Option<f64> = (double, optional, tag = "5"),
        string: Option<Vec<u8>> = (bytes, optional, tag = "6"),
        pointer: Option<u64> = (uint64, optional, tag = "7"),
        nested: Option<Box<NestedValue>> = (message, optional, boxed, tag = "8"),
        json: Option<Vec<u8>> = (bytes, optional, tag = "9"),
        name: Vec<u8> = (bytes, tag = "10"),
        members: Vec<Annotation> = (message, repeated, tag = "11"),
        elements: Vec<Annotation> = (message, repeated, tag = "12"),
        string_iid: Option<u64> = (uint64, optional, tag = "17"),
    }
    NestedValue {
        keys: Vec<Vec<u8>> = (bytes, repeated, tag = "2"),
        values: Vec<NestedValue> = (message, repeated, tag = "3"),
        elements: Vec<NestedValue> = (message, repeated, tag = "4"),
        signed: Option<i64> = (int64, optional, tag = "5"),
        double: Option<f64> = (double, optional, tag = "6"),
        flag: Option<bool> = (bool, optional, tag = "7"),
        string: Option<Vec<u8>> = (bytes, optional, tag = "8"),
    }
    ProcessTree {
        processes: Vec<TreeProcess> = (message, repeated, tag = "1"),
        threads: Vec<TreeThread> = (message, repeated, tag = "2"),
    }
    TreeProcess {
        pid: i32 = (int32, tag = "1"),
        parent_pid: Option<i32> = (int32, optional, tag = "2"),
        command: Vec<Vec<u8>> = (bytes, repeated, tag = "3"),
    }
    TreeThread {
        tid: i32 = (int32, tag = "1"),
        name: Vec<u8> = (bytes, tag = "2"),
        tgid: i32 = (int32, tag = "3"),
    }
    FtraceBundle {
        cpu: u32 = (uint32, tag = "1"),
        events: Vec<FtraceEvent> = (message, repeated, tag = "2"),
        lost_events: bool = (bool, tag = "3"),
        compact: Option<CompactSched> = (message, optional, tag = "4"),
    }
    FtraceEvent {
        timestamp: u64 = (uint64, tag = "1"),
        tid: u32 = (uint32, tag = "2"),
        print: Option<Print> = (message, optional, tag = "3"),
        switch: Option<Box<SchedSwitch>> = (message, optional, boxed, tag = "4"),
        cpu_frequency: Option<CpuFrequency> = (message, optional, tag = "11"),
        wakeup: Option<SchedWakeup> = (message, optional, tag = "17"),
        waking: Option<SchedWakeup> = (message, optional, tag = "20"),
        wakeup_new: Option<SchedWakeup> = (message, optional, tag = "114"),
        sys_enter: Option<SysEnter> = (message, optional, tag = "329"),
        sys_exit: Option<SysExit> = (message, optional, tag = "330"),
        function_entry: Option<FunctionEntry> = (message, optional, tag = "437"),
        function_exit: Option<Unread> = (message, optional, tag = "438"),
    }
    Print {
        text: Vec<u8> = (bytes, tag = "2"),
    }
    SchedSwitch {
        previous_name: Vec<u8> = (bytes, tag = "1"),
        previous_tid: i32 = (int32, tag = "2"),
        previous_state: i64 = (int64, tag = "4"),
        next_name: Vec<u8> = (bytes, tag = "5"),
        next_tid: i32 = (int32, tag = "6"),
    }
    SchedWakeup {
        name: Vec<u8> = (bytes, tag = "1"),
        tid: i32 = (int32, tag = "2"),
    }
    CpuFrequency {
        kilohertz: u32 = (uint32, tag = "1"),
        cpu: u32 = (uint32, tag = "2"),
    }
    SysEnter {
        number: i64 = (int64, tag = "1"),
        arguments: Vec<u64> = (uint64, repeated, tag = "2"),
    }
    SysExit {
        result: i64 = (int64, tag = "2"),
    }
    FunctionEntry {
        symbol_iid: u64 = (uint64, tag = "2"),
    }
    CompactSched {
        switch_deltas: Vec<u64> = (uint64, repeated, tag = "1"),
        switch_previous_states: Vec<i64> = (int64, repeated, tag = "2"),
        switch_next_tids: Vec<i32> = (int32, repeated, tag = "3"),
        names: Vec<Vec<u8>> = (bytes, repeated, tag = "5"),
        switch_next_names: Vec<u32> = (uint32, repeated, tag = "6"),
        waking_deltas: Vec<u64> = (uint64, repeated, tag = "7"),
        waking_tids: Vec<i32> = (int32, repeated, tag = "8"),
        waking_names: Vec<u32> = (uint32, repeated, tag = "11"),
    }
}

pub(super) fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
