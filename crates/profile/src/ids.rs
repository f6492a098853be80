//! Row numbers, one type per table.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub const fn new(index: usize) -> Self {
                Self(index as u32)
            }

            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids!(
    StringId,
    LibraryId,
    FunctionId,
    FrameId,
    StackId,
    /// A set of tags.
    TagsId,
    MetricId,
    ProcessId,
    /// A thread's identity. Tids are not: the kernel reuses them, and `exec` keeps them.
    ThreadId,
    CounterId,
);

impl StringId {
    pub const EMPTY: Self = Self(0);
}

impl StackId {
    /// The stack with no frames. Its row is a placeholder.
    pub const ROOT: Self = Self(0);
}

impl TagsId {
    pub const NONE: Self = Self(0);
}
