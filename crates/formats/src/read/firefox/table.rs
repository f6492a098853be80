//! A table of either Firefox format, held as columns.
//!
//! Gecko writes `{"schema": {"name": 0}, "data": [[7], [8]]}`, and the processed format
//! `{"name": [7, 8], "length": 2}`.

use hashbrown::HashMap;
use serde_json::value::RawValue;

use crate::error::Result;
use crate::input::{Elements, Json, Number, Numbers, Scanner};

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
    numbers: Numbers,
    /// The text of the cells that are objects or strings, by row.
    texts: Vec<(usize, Box<str>)>,
    /// Counts trailing nulls too.
    len: usize,
}

impl Table {
    pub fn read(json: &mut Json) -> Result<Self> {
        let mut table = Self::default();
        let mut schema: std::collections::HashMap<String, usize> = Default::default();
        let mut rows = Rows::default();
        json.object(|json, key| match json.peek()? {
            _ if key == "schema" => {
                table.in_rows = true;
                json.value().map(|value| schema = value)
            }
            Some(b'[') => {
                let mut column = Column::default();
                json.split_array(
                    &mut (&mut rows, &mut column),
                    |(rows, column), run: Run| {
                        rows.append(run.rows);
                        column.append(column.len, &run.cells);
                    },
                    |(rows, column), json| match json.peek()? {
                        Some(b'[') => rows.read(json),
                        _ => column.read_cell(json, column.len),
                    },
                )?;
                table.columns.insert(key.into(), column);
                Ok(())
            }
            Some(b'"') => json.value().map(|value| drop(table.settings.insert(key.into(), value))),
            _ => json.skip(),
        })?;
        for (name, index) in schema {
            let column = rows.columns.get_mut(index).map(std::mem::take).unwrap_or_default();
            table.columns.insert(name, Column { len: rows.count, ..column });
        }
        Ok(table)
    }

    /// Newer tables have a `flags` column in place of nulls. Its lowest bit was a column too.
    pub fn unpack_flags(&mut self, lowest_bit: &str, presence: &[(&str, usize)]) {
        let Some(mut flags) = self.columns.remove("flags") else { return };
        for &(name, bit) in presence {
            let Some(Column { numbers, .. }) = self.columns.get_mut(name) else { continue };
            let is_present = |row| flags.index(row).unwrap_or(0) & bit != 0;
            *numbers = (0..numbers.len())
                .map(|row| numbers.get(row).filter(|_| is_present(row)))
                .collect();
        }
        flags.numbers = (0..flags.len).map(|row| Some(flags.number(row)? % 2.0)).collect();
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
        static EMPTY: Column = Column { numbers: Numbers::EMPTY, texts: Vec::new(), len: 0 };
        self.columns.get(name).unwrap_or(&EMPTY)
    }
}

/// Gecko's `data`, whose columns have no names until the schema has been read.
#[derive(Default)]
struct Rows {
    columns: Vec<Column>,
    count: usize,
    /// The row that is being scanned.
    cells: [Option<Number>; MAX_COLUMNS],
}

/// Part of an array in either layout.
#[derive(Default)]
struct Run {
    rows: Rows,
    cells: Column,
}

impl Elements for Run {
    #[inline(always)]
    fn scan(&mut self, scanner: &mut Scanner) -> Option<()> {
        match scanner.peek()? {
            b'[' => self.rows.scan(scanner),
            _ => scan_cell(scanner).map(|cell| self.cells.set(self.cells.len, cell)),
        }
    }
}

impl Rows {
    /// Takes a row of nothing but numbers, flags and nulls.
    #[inline(always)]
    fn scan(&mut self, scanner: &mut Scanner) -> Option<()> {
        let mut width = 0;
        scanner.array(|scanner| {
            *self.cells.get_mut(width)? = scan_cell(scanner)?;
            width += 1;
            Some(())
        })?;
        self.widen(width);
        for (column, &cell) in self.columns.iter_mut().zip(&self.cells[..width]) {
            column.set(self.count, cell);
        }
        self.count += 1;
        Some(())
    }

    #[inline(always)]
    fn widen(&mut self, width: usize) {
        if self.columns.len() < width {
            self.columns.resize_with(width, Column::default);
        }
    }

    fn append(&mut self, more: Self) {
        self.widen(more.columns.len());
        self.columns.iter_mut().zip(&more.columns).for_each(|(own, it)| own.append(self.count, it));
        self.count += more.count;
    }

    fn read(&mut self, json: &mut Json) -> Result<()> {
        self.widen(MAX_COLUMNS);
        let (mut columns, row) = (self.columns.iter_mut(), self.count);
        self.count += 1;
        json.array(|json| match columns.next() {
            Some(column) => column.read_cell(json, row),
            None => json.skip(),
        })
    }
}

#[inline(always)]
fn scan_cell(scanner: &mut Scanner) -> Option<Option<Number>> {
    if scanner.null() { Some(None) } else { scanner.cell().map(Some) }
}

impl Column {
    #[inline(always)]
    fn set(&mut self, row: usize, cell: Option<Number>) {
        self.len = row + 1;
        if let Some(number) = cell {
            self.numbers.pad(row);
            self.numbers.push_cell(number);
        }
    }

    /// `more` has only numbers, and starts at `row`.
    fn append(&mut self, row: usize, more: &Self) {
        if !more.numbers.is_empty() {
            self.numbers.pad(row);
            self.numbers.append(&more.numbers);
        }
        if more.len > 0 {
            self.len = row + more.len;
        }
    }

    fn read_cell(&mut self, json: &mut Json, row: usize) -> Result<()> {
        let number = json.number()?;
        self.set(row, number.map(Number::Any));
        match json.peek()? {
            _ if number.is_some() => {}
            Some(b'{' | b'"') => self.texts.push((row, json.value::<Box<RawValue>>()?.into())),
            _ => json.skip()?,
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn number(&self, row: usize) -> Option<f64> {
        self.numbers.get(row)
    }

    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.numbers.iter()
    }

    /// Some columns say "none" with -1.
    #[inline]
    pub fn index(&self, row: usize) -> Option<usize> {
        self.numbers.index(row)
    }

    /// Counted from 1; 0 if unknown.
    pub fn line(&self, row: usize) -> u32 {
        self.number(row).map_or(0, |line| line as u32)
    }

    pub fn flag(&self, row: usize) -> bool {
        self.number(row) == Some(1.0)
    }

    pub fn json(&self, row: usize) -> Option<&str> {
        let found = self.texts.binary_search_by_key(&row, |text| text.0).ok()?;
        Some(&self.texts[found].1)
    }
}
