//! Little-endian fields, one after another. Each read gives `None` past the end.

#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// The fields from `offset` on.
    pub fn at(self, offset: usize) -> Self {
        Self(self.0.get(offset..).unwrap_or_default())
    }

    pub fn bytes(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    pub fn u16(&mut self) -> Option<u16> {
        Some(u16::from_le_bytes(self.bytes(2)?.try_into().ok()?))
    }

    pub fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.bytes(4)?.try_into().ok()?))
    }

    pub fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.bytes(8)?.try_into().ok()?))
    }

    /// The next `count` 64-bit words.
    pub fn words(&mut self, count: u64) -> Option<Self> {
        self.bytes(count.checked_mul(8)?).map(Self)
    }

    pub fn each_u64(self) -> impl Iterator<Item = u64> + 'a {
        self.0.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))
    }

    /// Up to the first NUL.
    pub fn text(self) -> String {
        String::from_utf8_lossy(&self.0[..memchr::memchr(0, self.0).unwrap_or(self.0.len())]).into()
    }
}
