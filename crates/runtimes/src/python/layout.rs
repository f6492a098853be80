//! Where each version of CPython keeps what is read here, in 64-bit builds.
//!
//! The fields are byte offsets, under the names that the C headers give them.

/// What starts the table in which 3.13 and later describe themselves, `_Py_DebugOffsets`.
const COOKIE: u64 = u64::from_le_bytes(*b"xdebugpy");
const RELEASE_CANDIDATE: u64 = 0xc;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The 12 of 3.12.
    pub minor: u8,
    /// The size of `PyObject`, which a free-threaded build doubles.
    pub header: u64,
    /// In `_PyRuntimeState`.
    pub interpreters_head: u64,
    /// In `PyInterpreterState`.
    pub next_interpreter: u64,
    pub threads_head: u64,
    /// Up to 3.11 the GIL lies in `_PyRuntimeState`. Later each interpreter points to its own.
    pub gil: u64,
    /// In `PyThreadState`. In 3.11 and 3.12 it leads to a `_PyCFrame`, which has the frame.
    pub current_frame: u64,
    /// The `pthread_t`. From 3.11 the kernel's id follows it.
    pub thread_id: u64,
    pub frame: FrameLayout,
    pub code: CodeLayout,
    pub ob_item: u64,
    /// From 3.11.
    pub ht_cached_keys: u64,
}

/// `PyFrameObject` up to 3.10, and then `_PyInterpreterFrame`.
#[derive(Clone, Copy, Debug)]
pub struct FrameLayout {
    pub previous: u64,
    pub code: u64,
    /// An index up to 3.10, and then a pointer.
    pub instruction: u64,
    /// The byte that marks an entry frame: `is_entry` in 3.11, and then `owner`.
    pub entry: u64,
    pub localsplus: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct CodeLayout {
    pub flags: u64,
    pub names: u64,
    pub firstlineno: u64,
    /// `co_name` follows it, and from 3.11 `co_qualname`.
    pub filename: u64,
    pub linetable: u64,
    /// Up to 3.10 a pointer to a bytes object, and then the instructions themselves.
    pub bytecode: u64,
    /// Where a free-threaded 3.14 and later list each thread's copy of the instructions, or 0.
    pub tlbc: u64,
}

const V3_8: Layout = Layout {
    minor: 8,
    header: 16,
    interpreters_head: 32,
    next_interpreter: 0,
    threads_head: 8,
    gil: 1152,
    current_frame: 24,
    thread_id: 176,
    frame: FrameLayout { previous: 24, code: 32, instruction: 104, entry: 0, localsplus: 360 },
    code: CodeLayout {
        flags: 36,
        names: 64,
        firstlineno: 40,
        filename: 104,
        linetable: 120,
        bytecode: 48,
        tlbc: 0,
    },
    ob_item: 24,
    ht_cached_keys: 0,
};

const V3_9: Layout = Layout { minor: 9, gil: 352, ..V3_8 };

const V3_10: Layout = Layout {
    minor: 10,
    frame: FrameLayout { instruction: 96, localsplus: 352, ..V3_9.frame },
    ..V3_9
};

const V3_11: Layout = Layout {
    minor: 11,
    interpreters_head: 40,
    threads_head: 16,
    gil: 360,
    current_frame: 56,
    thread_id: 152,
    frame: FrameLayout { previous: 48, code: 32, instruction: 56, entry: 68, localsplus: 72 },
    code: CodeLayout {
        flags: 48,
        names: 32,
        firstlineno: 72,
        filename: 112,
        linetable: 136,
        bytecode: 184,
        tlbc: 0,
    },
    ht_cached_keys: 872,
    ..V3_10
};

const V3_12: Layout = Layout {
    minor: 12,
    threads_head: 72,
    gil: 384,
    thread_id: 136,
    frame: FrameLayout { previous: 8, code: 0, instruction: 56, entry: 70, localsplus: 72 },
    code: CodeLayout { firstlineno: 68, bytecode: 192, ..V3_11.code },
    ht_cached_keys: 880,
    ..V3_11
};

impl Layout {
    /// `described` holds the first words of `_PyRuntime`.
    pub(super) fn of(minor: u8, described: &[u64]) -> Option<Self> {
        match minor {
            8..=12 => [V3_8, V3_9, V3_10, V3_11, V3_12].into_iter().find(|it| it.minor == minor),
            _ => Self::described(minor, described),
        }
    }

    /// `PY_VERSION_HEX`, if these first words of `_PyRuntime` hold it.
    pub(super) fn described_version(words: &[u64]) -> Option<u64> {
        words.get(1).copied().filter(|_| words[0] == COOKIE)
    }

    /// The table itself differs by version, and is fixed from the first release candidate on.
    fn described(minor: u8, words: &[u64]) -> Option<Self> {
        (Self::described_version(words)? >> 4 & 0xf >= RELEASE_CANDIDATE).then_some(())?;
        let ([gil, current_frame, thread_id, frame, code, object, ob_item], cached_keys) =
            match minor {
                13 => ([14, 23, 24, 28, 34, 44, 51], 864),
                14 => ([15, 26, 27, 31, 39, 50, 57], 864),
                15 => ([15, 26, 30, 39, 47, 58, 69], 872),
                _ => return None,
            };
        let at = |index: usize| words.get(index).copied().filter(|&offset| offset < 1 << 20);
        let header = at(object).filter(|size| [16, 32].contains(size))?;
        let layout = Self {
            minor,
            header,
            interpreters_head: at(5)?,
            next_interpreter: at(8)?,
            threads_head: at(9)?,
            gil: at(gil)?,
            current_frame: at(current_frame)?,
            thread_id: at(thread_id)?,
            frame: FrameLayout {
                previous: at(frame + 1)?,
                code: at(frame + 2)?,
                instruction: at(frame + 3)?,
                localsplus: at(frame + 4)?,
                entry: at(frame + 5)?,
            },
            code: CodeLayout {
                flags: header + 32,
                names: header + 16,
                filename: at(code + 1)?,
                linetable: at(code + 4)?,
                firstlineno: at(code + 5)?,
                bytecode: at(code + 9)?,
                tlbc: if minor > 13 { at(code + 10)? } else { 0 },
            },
            ob_item: at(ob_item)?,
            ht_cached_keys: header + cached_keys,
        };
        (layout.code.firstlineno < layout.code.linetable).then_some(layout)
    }

    pub fn is_free_threaded(&self) -> bool {
        self.header > 16
    }

    pub fn ob_type(&self) -> u64 {
        self.header - 8
    }

    /// The size of `PyASCIIObject`, and of `PyCompactUnicodeObject`.
    pub fn string_headers(&self) -> [u64; 2] {
        if self.minor < 12 { [48, 72] } else { [self.header + 24, self.header + 40] }
    }

    /// Where in a string's `state` its `kind` starts.
    pub fn string_kind_bit(&self) -> u32 {
        if self.is_free_threaded() && self.minor > 13 { 8 } else { 2 }
    }

    /// The opcodes that end a frame. Before 3.11 no frame takes the place of another at once.
    pub fn returns(&self) -> &'static [u8] {
        match self.minor {
            11 => &[75, 83],
            12 => &[75, 83, 121],
            13 => &[35, 36, 103],
            14 => &[34, 35],
            15 => &[32, 33],
            _ => &[],
        }
    }

    /// Of a function up to 3.10: `func_code`, `func_closure` and `func_qualname`.
    pub fn function(&self) -> [u64; 3] {
        if self.minor < 10 { [16, 48, 104] } else { [48, 72, 40] }
    }
}
