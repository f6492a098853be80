//! Where one build of HotSpot keeps each thing that a walk reads.

use super::streams::Coding;
use super::tables::{Field, Tables};

pub struct Layout {
    pub coding: Coding,
    pub cache: CacheLayout,
    pub blob: BlobLayout,
    pub nmethod: NmethodLayout,
    pub method: MethodLayout,
    pub interpreter: InterpreterLayout,
    /// Where Java code returns to the stub through which the VM called it.
    pub call_stub_return: Field,
    /// Points to the counters that `jstat` shows.
    pub counters: Option<Field>,
}

pub struct CacheLayout {
    pub low_bound: Field,
    pub high_bound: Field,
    pub heaps: Field,
    pub heap_count: Field,
    pub heap_list: Field,
    pub heap_start: Field,
    pub heap_end: Field,
    pub segment_map: Field,
    pub segment_shift: Field,
    pub block_size: u64,
    pub block_is_used: Field,
}

pub struct BlobLayout {
    pub name: Field,
    pub size: Field,
    pub code: Place,
    pub code_end: Place,
    pub frame_complete: Field,
    /// In words, with the return address.
    pub frame_size: Field,
}

pub struct NmethodLayout {
    /// Of the header, which no other blob's exceeds.
    pub size: u64,
    pub compile_id: Field,
    pub method: Field,
    pub entry: Place,
    pub stubs: Place,
    pub deopt_handlers: [Place; 2],
    pub original_pc: Field,
    /// The starts and ends of three tables.
    pub metadata: [Place; 2],
    pub pcs: [Place; 2],
    pub scopes: [Place; 2],
    pub pc_size: u64,
    pub pc_offset: Field,
    pub pc_scope: Field,
}

pub struct MethodLayout {
    pub const_method: Field,
    /// Of a `ConstMethod`, after which its bytecode starts.
    pub const_size: u64,
    pub const_words: Field,
    pub flags: Field,
    pub code_size: Field,
    pub name_index: Field,
    pub pool: Field,
    /// Of a `ConstantPool`, after which its entries start.
    pub pool_size: u64,
    pub pool_length: Field,
    pub pool_cache: Field,
    pub pool_holder: Field,
    pub class_name: Field,
    pub file_index: Field,
    /// The file's index moved from the class to its pool in JDK 15.
    pub is_file_in_pool: bool,
    pub symbol_length: Field,
    pub symbol_body: u64,
}

pub struct InterpreterLayout {
    pub queue: Field,
    pub queue_start: Field,
    pub queue_length: Field,
    pub codelet_header: u64,
    pub codelet_size: Field,
    pub codelet_description: Field,
}

/// An address, as a blob's header gives it: the sum of some fields, and perhaps of its own address.
pub struct Place {
    is_relative: bool,
    fields: Vec<Field>,
}

impl Place {
    pub fn of(&self, header: &[u8], blob: u64) -> u64 {
        let start = if self.is_relative { blob } else { 0 };
        self.fields.iter().fold(start, |sum, field| sum.wrapping_add(field.of(header)))
    }
}

impl Layout {
    /// `None` if the tables lack something.
    pub fn new(tables: &Tables, version: u64) -> Option<Self> {
        let field = |names| tables.field(names);
        let (low, high) = (field("VirtualSpace::_low")?, field("VirtualSpace::_high")?);
        let heap = field("CodeHeap::_memory")?;
        let cache = CacheLayout {
            low_bound: field("CodeCache::_low_bound")?,
            high_bound: field("CodeCache::_high_bound")?,
            heaps: field("CodeCache::_heaps")?,
            heap_count: field("GrowableArrayBase::_len GenericGrowableArray::_len")?,
            heap_list: field("GrowableArray<int>::_data")?,
            heap_start: low.within(heap),
            heap_end: high.within(heap),
            segment_map: low.within(field("CodeHeap::_segmap")?),
            segment_shift: field("CodeHeap::_log2_segment_size")?,
            block_size: tables.size_of("HeapBlock")?,
            block_is_used: field("HeapBlock::Header::_used")?,
        };
        let blob = BlobLayout {
            name: field("CodeBlob::_name")?,
            size: field("CodeBlob::_size")?,
            code: place(tables, &["_code_begin", "blob + _code_offset"])?,
            code_end: place(tables, &["_code_end", "blob + _data_offset"])?,
            frame_complete: field("CodeBlob::_frame_complete_offset")?,
            frame_size: field("CodeBlob::_frame_size")?,
        };
        let interpreter = InterpreterLayout {
            queue: field("AbstractInterpreter::_code")?,
            queue_start: field("StubQueue::_stub_buffer")?,
            queue_length: field("StubQueue::_queue_end")?,
            codelet_header: tables.size_of("InterpreterCodelet")?,
            codelet_size: field("InterpreterCodelet::_size")?,
            codelet_description: field("InterpreterCodelet::_description")?,
        };
        Some(Self {
            coding: if version >= 20 { Coding::WithoutZero } else { Coding::Plain },
            cache,
            blob,
            nmethod: NmethodLayout::new(tables, version)?,
            method: MethodLayout::new(tables)?,
            interpreter,
            counters: tables.field("PerfMemory::_start"),
            call_stub_return: field("StubRoutines::_call_stub_return_address")?,
        })
    }
}

impl NmethodLayout {
    /// JDK 23 moved the scopes out of the code cache, and JDK 25 the metadata.
    fn new(tables: &Tables, version: u64) -> Option<Self> {
        let span = |start, end| Some([place(tables, &[start])?, place(tables, &[end])?]);
        let (pcs, scopes) = match version {
            ..=22 => (
                span("blob + _scopes_pcs_offset", "blob + _dependencies_offset")?,
                span("_scopes_data_begin", "blob + _scopes_pcs_offset")?,
            ),
            _ => {
                let scopes = "_immutable_data + _scopes_data_offset";
                (
                    span("_immutable_data + _scopes_pcs_offset", scopes)?,
                    span(scopes, "_immutable_data + _immutable_data_size")?,
                )
            }
        };
        let metadata = match version {
            ..=22 => span("blob + _metadata_offset", "_scopes_data_begin")?,
            23 | 24 => span("blob + _data_offset + _metadata_offset", "blob + _size")?,
            _ => span("_mutable_data + _relocation_size", "_mutable_data + _mutable_data_size")?,
        };
        let entry = ["_verified_entry_point", "blob + _code_offset + _verified_entry_offset"];
        Some(Self {
            size: tables.size_of("nmethod")?,
            compile_id: tables.field("nmethod::_compile_id")?,
            method: tables.field("nmethod::_method CompiledMethod::_method")?,
            entry: place(tables, &entry)?,
            stubs: place(tables, &["blob + _stub_offset"])?,
            deopt_handlers: [
                place(tables, &["_deopt_handler_begin", "blob + _deopt_handler_offset"])?,
                place(tables, &["_deopt_mh_handler_begin", "blob + _deopt_mh_handler_offset"])?,
            ],
            original_pc: tables.field("nmethod::_orig_pc_offset")?,
            metadata,
            pcs,
            scopes,
            pc_size: tables.size_of("PcDesc")?,
            pc_offset: tables.field("PcDesc::_pc_offset")?,
            pc_scope: tables.field("PcDesc::_scope_decode_offset")?,
        })
    }
}

impl MethodLayout {
    fn new(tables: &Tables) -> Option<Self> {
        let field = |names| tables.field(names);
        let file_in_pool = field("ConstantPool::_source_file_name_index");
        Some(Self {
            const_method: field("Method::_constMethod")?,
            const_size: tables.size_of("ConstMethod")?,
            const_words: field("ConstMethod::_constMethod_size")?,
            flags: field("ConstMethod::_flags ConstMethod::_flags._flags")?,
            code_size: field("ConstMethod::_code_size")?,
            name_index: field("ConstMethod::_name_index")?,
            pool: field("ConstMethod::_constants")?,
            pool_size: tables.size_of("ConstantPool")?,
            pool_length: field("ConstantPool::_length")?,
            pool_cache: field("ConstantPool::_cache")?,
            pool_holder: field("ConstantPool::_pool_holder")?,
            class_name: field("Klass::_name")?,
            file_index: file_in_pool.or(field("InstanceKlass::_source_file_name_index"))?,
            is_file_in_pool: file_in_pool.is_some(),
            symbol_length: field("Symbol::_length")?,
            symbol_body: field("Symbol::_body")?.offset,
        })
    }
}

/// The first of the sums whose fields all exist.
fn place(tables: &Tables, sums: &[&str]) -> Option<Place> {
    let field =
        |name| tables.field(&format!("nmethod::{name} CompiledMethod::{name} CodeBlob::{name}"));
    sums.iter().find_map(|sum| {
        let relative = sum.strip_prefix("blob + ");
        let fields: Option<_> = relative.unwrap_or(sum).split(" + ").map(field).collect();
        Some(Place { is_relative: relative.is_some(), fields: fields? })
    })
}
