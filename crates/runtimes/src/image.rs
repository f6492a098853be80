//! A binary at its place in a process.

use std::ops::Range;

use flamewatch_symbols::Binary;

pub struct Image<'a> {
    pub binary: &'a Binary,
    /// The name of its file, without the folder.
    pub name: &'a str,
    /// The address of its first byte.
    pub base: u64,
    /// It is the program itself, and no library.
    pub is_program: bool,
}

impl<'a> Image<'a> {
    /// For an executable mapping of the file at `path`, from `offset` on.
    pub fn mapped(
        binary: &'a Binary,
        path: &'a str,
        (addresses, offset): (Range<u64>, u64),
        is_program: bool,
    ) -> Option<Self> {
        let len = addresses.end.checked_sub(addresses.start)?;
        let start = binary.relative_start(offset..offset.checked_add(len)?)?;
        let name = path.rsplit('/').next()?;
        Some(Self { binary, name, base: addresses.start.wrapping_sub(start), is_program })
    }

    /// Where each of these exported functions and variables is in the process. Each call reads
    /// the binary's table anew.
    pub fn symbols<const N: usize>(&self, names: [&str; N]) -> [Option<Range<u64>>; N] {
        self.binary.exports(names).map(|found| found.map(|relative| self.absolute(relative)))
    }

    pub fn section(&self, name: &str) -> Option<Range<u64>> {
        self.binary.section(name).map(|relative| self.absolute(relative))
    }

    /// From the start of its machine code to the end.
    pub fn code(&self) -> Range<u64> {
        self.absolute(self.binary.code())
    }

    /// A function, and the parts of it that the compiler has moved away as seldom run.
    pub fn parts_of(&self, function: Range<u64>) -> Vec<Range<u64>> {
        let parts = self.binary.moved_parts(self.relative(function.clone())).into_iter();
        parts.map(|part| self.absolute(part)).chain([function]).collect()
    }

    /// What the file holds for these addresses. Pointers in it are not relocated.
    pub fn bytes(&self, addresses: Range<u64>) -> Option<Vec<u8>> {
        self.binary.initial_bytes(self.relative(addresses))
    }

    fn relative(&self, addresses: Range<u64>) -> Range<u64> {
        addresses.start.wrapping_sub(self.base)..addresses.end.wrapping_sub(self.base)
    }

    fn absolute(&self, relative: Range<u64>) -> Range<u64> {
        self.base.wrapping_add(relative.start)..self.base.wrapping_add(relative.end)
    }
}
