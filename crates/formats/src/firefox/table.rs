//! A table of either Firefox format, held as columns.
//!
//! Gecko writes `{"schema": {"name": 0}, "data": [[7], [8]]}`, and the processed format
//! `{"name": [7, 8], "length": 2}`.

use hashbrown::HashMap;

use crate::error::Result;
use crate::input::Json;

/// More than any schema has. It keeps one long row from padding countless columns.
const MAX_COLUMNS: usize = 32;

#[derive(Default)]
pub(super) struct Table {
    columns: HashMap<String, Column>,
    /// The members that are strings, such as `weightType`.
    settings: HashMap<String, String>,
    /// Whether it had Gecko's layout.
    pub in_rows: bool,
}

/// A cell that is past the end, null or not a number reads as `None`.
#[derive(Default)]
pub(super) struct Column {
    numbers: Vec<f64>,
    /// The text of the cells that are objects, by row.
    objects: Vec<(usize, Box<str>)>,
    /// Counts trailing nulls too.
    len: usize,
}

impl Table {
    pub fn read(json: &mut Json) -> Result<Self> {
        let mut table = Self::default();
        let mut schema: std::collections::HashMap<String, usize> = Default::default();
        let mut by_index: [Column; MAX_COLUMNS] = Default::default();
        let mut rows = 0;
        json.object(|json, key| match json.peek()? {
            _ if key == "schema" => {
                table.in_rows = true;
                json.value().map(|value| schema = value)
            }
            Some(b'[') => {
                let mut column = Column::default();
                json.array(|json| {
                    if json.peek()? != Some(b'[') {
                        return column.read_cell(json, column.len);
                    }
                    let mut cells = by_index.iter_mut();
                    rows += 1;
                    json.array(|json| match cells.next() {
                        Some(column) => column.read_cell(json, rows - 1),
                        None => json.skip(),
                    })
                })?;
                table.columns.insert(key.into(), column);
                Ok(())
            }
            Some(b'"') => json.value().map(|value| drop(table.settings.insert(key.into(), value))),
            _ => json.skip(),
        })?;
        for (name, index) in schema {
            let column = by_index.get_mut(index).map(std::mem::take).unwrap_or_default();
            table.columns.insert(name, Column { len: rows, ..column });
        }
        Ok(table)
    }

    /// Newer tables have a `flags` column in place of nulls. Its lowest bit was a column too.
    pub fn unpack_flags(&mut self, lowest_bit: &str, presence: &[(&str, usize)]) {
        let Some(mut flags) = self.columns.remove("flags") else { return };
        for &(name, bit) in presence {
            let cells = self.columns.get_mut(name).into_iter().flat_map(|c| &mut c.numbers);
            let absent =
                cells.enumerate().filter(|&(row, _)| flags.index(row).unwrap_or(0) & bit == 0);
            absent.for_each(|(_, cell)| *cell = f64::NAN);
        }
        flags.numbers.iter_mut().for_each(|flags| *flags %= 2.0);
        self.columns.insert(lowest_bit.into(), flags);
    }

    pub fn has(&self, name: &str) -> bool {
        self.columns.contains_key(name)
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }
}

impl std::ops::Index<&str> for Table {
    type Output = Column;

    /// A column that the table lacks is empty.
    fn index(&self, name: &str) -> &Column {
        static EMPTY: Column = Column { numbers: Vec::new(), objects: Vec::new(), len: 0 };
        self.columns.get(name).unwrap_or(&EMPTY)
    }
}

impl Column {
    #[inline]
    fn read_cell(&mut self, json: &mut Json, row: usize) -> Result<()> {
        self.len = row + 1;
        if let Some(number) = json.number()? {
            if self.numbers.len() < row {
                self.numbers.resize(row, f64::NAN);
            }
            self.numbers.push(number);
        } else if json.peek()? == Some(b'{') {
            self.objects.push((row, json.value::<Box<serde_json::value::RawValue>>()?.into()));
        } else {
            json.skip()?;
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn number(&self, row: usize) -> Option<f64> {
        self.numbers.get(row).copied().filter(|number| !number.is_nan())
    }

    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.numbers.iter().copied().filter(|number| !number.is_nan())
    }

    /// Some columns say "none" with -1.
    #[inline]
    pub fn index(&self, row: usize) -> Option<usize> {
        self.number(row).filter(|&number| number >= 0.0).map(|number| number as usize)
    }

    /// Counted from 1; 0 if unknown.
    pub fn line(&self, row: usize) -> u32 {
        self.number(row).map_or(0, |line| line as u32)
    }

    pub fn flag(&self, row: usize) -> bool {
        self.number(row) == Some(1.0)
    }

    pub fn object(&self, row: usize) -> Option<&str> {
        let found = self.objects.binary_search_by_key(&row, |object| object.0).ok()?;
        Some(&self.objects[found].1)
    }
}
