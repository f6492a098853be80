//! The memory of a process that may be running.

/// Two reads can see different instants, and so can the two ends of one read.
pub trait Memory {
    /// Fills the start of `bytes` from `address` on, and says how many bytes could be read.
    fn read(&self, address: u64, bytes: &mut [u8]) -> usize;

    /// The bytes at each of these addresses, with their lengths, up to the first byte that cannot
    /// be read. They are read in order, and as close together in time as can be.
    fn gather(&self, pieces: &[(u64, usize)]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for &(address, len) in pieces {
            let start = bytes.len();
            bytes.resize(start + len, 0);
            let count = self.read(address, &mut bytes[start..]);
            if count < len {
                bytes.truncate(start + count);
                break;
            }
        }
        bytes
    }
}

/// Reads the fields of a copied structure.
pub(crate) trait Fields {
    fn u32_at(&self, offset: u64) -> Option<u32>;
    fn u64_at(&self, offset: u64) -> Option<u64>;
}

impl Fields for [u8] {
    fn u32_at(&self, offset: u64) -> Option<u32> {
        self.get(usize::try_from(offset).ok()?..)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    fn u64_at(&self, offset: u64) -> Option<u64> {
        self.get(usize::try_from(offset).ok()?..)?.first_chunk().copied().map(u64::from_le_bytes)
    }
}

impl dyn Memory + '_ {
    pub fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.read(address, &mut bytes) == N).then_some(bytes)
    }

    pub fn u32(&self, address: u64) -> Option<u32> {
        self.array(address).map(u32::from_le_bytes)
    }

    pub fn u64(&self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_le_bytes)
    }

    /// The caller bounds `len`, since that much is allocated.
    pub fn bytes(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        (self.read(address, &mut bytes) == len).then_some(bytes)
    }
}

/// Two ways to the same memory, such as two threads of which one may have exited.
impl Memory for [Box<dyn Memory>; 2] {
    fn read(&self, address: u64, bytes: &mut [u8]) -> usize {
        self.iter().map(|way| way.read(address, bytes)).find(|&count| count > 0).unwrap_or(0)
    }
}

/// A copy of one stretch of memory.
impl Memory for flamewatch_symbols::Memory<'_> {
    fn read(&self, address: u64, bytes: &mut [u8]) -> usize {
        let offset = usize::try_from(address.wrapping_sub(self.start)).unwrap_or(usize::MAX);
        let rest = self.bytes.get(offset..).unwrap_or_default();
        let len = rest.len().min(bytes.len());
        bytes[..len].copy_from_slice(&rest[..len]);
        len
    }
}
