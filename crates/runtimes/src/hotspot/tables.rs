//! The tables in which HotSpot describes its own C++ types, for its debugger.

use hashbrown::HashMap;

use crate::{Image, Memory};

/// JDK 17 has the most, with about 900.
const MOST_ENTRIES: u64 = 8192;
const LONGEST_NAME: usize = 128;

/// Each exported variable holds a table's address, the size of its entries, or an offset in them.
#[derive(Clone, Copy)]
pub struct Exports([u64; 11]);

pub struct Tables {
    /// By `Type::_field`.
    fields: HashMap<String, Field>,
    sizes: HashMap<String, u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// A static field has its address here.
    pub offset: u64,
    /// From 1 to 8 bytes.
    size: usize,
}

impl Exports {
    pub fn of(image: &Image<'_>) -> Option<Self> {
        let found = image.symbols([
            "gHotSpotVMTypes",
            "gHotSpotVMTypeEntryArrayStride",
            "gHotSpotVMTypeEntryTypeNameOffset",
            "gHotSpotVMTypeEntrySizeOffset",
            "gHotSpotVMStructs",
            "gHotSpotVMStructEntryArrayStride",
            "gHotSpotVMStructEntryTypeNameOffset",
            "gHotSpotVMStructEntryFieldNameOffset",
            "gHotSpotVMStructEntryTypeStringOffset",
            "gHotSpotVMStructEntryOffsetOffset",
            "gHotSpotVMStructEntryAddressOffset",
        ]);
        let starts: Option<Vec<u64>> = found.into_iter().map(|it| Some(it?.start)).collect();
        Some(Self(starts?.try_into().ok()?))
    }
}

impl Tables {
    /// `None` if they cannot be read. They are incomplete while the library is being loaded.
    pub fn read(memory: &dyn Memory, Exports(variables): Exports) -> Option<Self> {
        let values: Option<Vec<u64>> = variables.iter().map(|&at| memory.u64(at)).collect();
        let values = values?;
        let (&[types, stride, name, size], rest) = values.split_first_chunk()?;
        let mut sizes = HashMap::new();
        for [name, size] in entries(memory, types, stride, [name, size])? {
            sizes.insert(c_string(memory, name)?, size);
        }

        let (&[structs, stride], columns) = rest.split_first_chunk()?;
        let columns: [u64; 5] = columns.try_into().ok()?;
        let mut fields = HashMap::new();
        for [owner, name, kind, offset, address] in entries(memory, structs, stride, columns)? {
            // Most types that have no entry are pointers.
            let size = c_string(memory, kind).and_then(|kind| sizes.get(&kind).copied());
            let size = size.map_or(8, |size| size.clamp(1, 8) as usize);
            let name = format!("{}::{}", c_string(memory, owner)?, c_string(memory, name)?);
            fields
                .insert(name, Field { offset: if address == 0 { offset } else { address }, size });
        }
        Some(Self { fields, sizes })
    }

    /// Versions differ in what they call a field, so `names` lists them, with spaces between.
    pub fn field(&self, names: &str) -> Option<Field> {
        names.split(' ').find_map(|name| self.fields.get(name).copied())
    }

    /// `None` for a size that none of the types of interest has.
    pub fn size_of(&self, name: &str) -> Option<u64> {
        self.sizes.get(name).copied().filter(|size| (1..=1024).contains(size))
    }
}

impl Field {
    /// From a copy of its structure. 0 if it lies outside the copy.
    pub fn of(self, structure: &[u8]) -> u64 {
        let mut word = [0; 8];
        let rest = structure.get(self.offset as usize..).unwrap_or_default();
        if let Some(bytes) = rest.get(..self.size) {
            word[..self.size].copy_from_slice(bytes);
        }
        u64::from_le_bytes(word)
    }

    pub fn signed_of(self, structure: &[u8]) -> i64 {
        let unused = 64 - 8 * self.size as u32;
        ((self.of(structure) << unused) as i64) >> unused
    }

    /// From the structure at `base`.
    pub fn at(self, memory: &dyn Memory, base: u64) -> Option<u64> {
        let mut word = [0; 8];
        let count = memory.read(base.wrapping_add(self.offset), &mut word[..self.size]);
        (count == self.size).then_some(u64::from_le_bytes(word))
    }

    /// Of a static field.
    pub fn value(self, memory: &dyn Memory) -> Option<u64> {
        self.at(memory, 0)
    }

    /// As a field of the structure that holds its own structure in `outer`.
    pub fn within(self, outer: Self) -> Self {
        Self { offset: outer.offset.wrapping_add(self.offset), ..self }
    }
}

/// The words at `columns` in each entry. A table ends where the first of them is null.
fn entries<const N: usize>(
    memory: &dyn Memory,
    start: u64,
    stride: u64,
    columns: [u64; N],
) -> Option<Vec<[u64; N]>> {
    let mut rows = Vec::new();
    let stride = stride.min(256);
    for index in 0..MOST_ENTRIES {
        let entry = memory.bytes(start.wrapping_add(index * stride), stride as usize)?;
        let row = columns.map(|offset| Field { offset, size: 8 }.of(&entry));
        if row[0] == 0 {
            break;
        }
        rows.push(row);
    }
    Some(rows)
}

/// A longer text is cut.
pub fn c_string(memory: &dyn Memory, address: u64) -> Option<String> {
    let mut bytes = [0; LONGEST_NAME];
    let count = memory.read(address, &mut bytes);
    let text = bytes[..count].split(|&byte| byte == 0).next().filter(|_| count > 0)?;
    Some(String::from_utf8_lossy(text).into_owned())
}
