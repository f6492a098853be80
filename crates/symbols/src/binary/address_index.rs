//! Finds an address among a large library's functions with two cache misses instead of ten.

/// For rows in order of their start. The addresses are cut into equal spans of a few rows each.
#[derive(Default)]
pub(crate) struct AddressIndex {
    first: u64,
    span_bits: u32,
    /// For each span, how many rows start before it.
    rows_before: Vec<usize>,
}

const ROWS_PER_SPAN: u64 = 4;

impl AddressIndex {
    pub fn new<Row>(rows: &[Row], start: impl Fn(&Row) -> u64) -> Self {
        let (Some(first), Some(last)) = (rows.first().map(&start), rows.last().map(&start)) else {
            return Self::default();
        };
        let span = ((last - first) / rows.len() as u64).saturating_mul(ROWS_PER_SPAN);
        let (span_bits, mut rows_before) = (span.max(1).ilog2(), Vec::new());
        for (index, row) in rows.iter().enumerate() {
            rows_before.resize(((start(row) - first) >> span_bits) as usize + 1, index);
        }
        Self { first, span_bits, rows_before }
    }

    /// The last row that starts at or before `address`. `rows` are those that it was made for.
    pub fn find<'a, Row>(
        &self,
        rows: &'a [Row],
        start: impl Fn(&Row) -> u64,
        address: u64,
    ) -> Option<&'a Row> {
        let span = (address.checked_sub(self.first)? >> self.span_bits) as usize;
        let before = |span: usize| self.rows_before.get(span).copied().unwrap_or(rows.len());
        let (from, to) = (before(span), before(span.saturating_add(1)));
        rows[..from + rows[from..to].partition_point(|row| start(row) <= address)].last()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_plain_search_does() {
        let squares: Vec<u64> = (3..200).map(|n| n * n).collect();
        for rows in [&[][..], &[7], &[5, 5, 5, 6], &[0, 1, 2, 900, u64::MAX], &squares] {
            let index = AddressIndex::new(rows, |&row| row);
            for address in (0..41_000).chain([u64::MAX - 1, u64::MAX]) {
                let expected = rows.iter().rfind(|&&row| row <= address);
                assert_eq!(index.find(rows, |&row| row, address), expected);
            }
        }
    }
}
