//! A script's text, indexed as engines and source maps count: by line and by UTF-16 unit.

pub(crate) struct Text {
    units: Vec<u16>,
    line_starts: Vec<usize>,
}

/// No function's header is longer.
const HEADER: usize = 400;

impl Text {
    pub fn new(text: &str) -> Self {
        let units: Vec<u16> = text.encode_utf16().collect();
        let ends =
            units.iter().enumerate().filter(|(_, unit)| matches!(unit, 0x0a | 0x2028 | 0x2029));
        let line_starts = [0].into_iter().chain(ends.map(|(at, _)| at + 1)).collect();
        Self { units, line_starts }
    }

    /// The text just before a position and the text from it on. Both numbers count from 0.
    pub fn around(&self, line: u32, column: u32) -> Option<(String, String)> {
        let at = self.offset(line, column)?;
        let after = &self.units[at..self.units.len().min(at + HEADER)];
        Some((self.before(line, column, HEADER)?, String::from_utf16_lossy(after)))
    }

    pub fn before(&self, line: u32, column: u32, length: usize) -> Option<String> {
        let at = self.offset(line, column)?;
        Some(String::from_utf16_lossy(&self.units[at.saturating_sub(length)..at]))
    }

    /// False for a position that the text does not have.
    pub fn is_between_words(&self, line: u32, column: u32) -> bool {
        let is_letter =
            |at: usize| u8::try_from(self.units[at]).is_ok_and(|it| it.is_ascii_alphabetic());
        column == 0
            || self.offset(line, column).is_some_and(|at| !is_letter(at) || !is_letter(at - 1))
    }

    fn offset(&self, line: u32, column: u32) -> Option<usize> {
        let at = self.line_starts.get(line as usize)? + column as usize;
        (at < self.line_starts.get(line as usize + 1).map_or(self.units.len(), |&end| end))
            .then_some(at)
    }
}
