//! Changes to a few rows of a large table, gathered in any order and taken out last row first.
//!
//! Parents come before their children, so that order carries each change to the root in one pass
//! that visits only the rows on its way.

#[derive(Default)]
pub struct Deltas {
    sums: Vec<i64>,
    /// A bit for each row.
    touched: Vec<u64>,
}

impl Deltas {
    pub fn make_room(&mut self, rows: usize) {
        if self.sums.len() < rows {
            // Made afresh, since the system hands out zeros without touching them.
            let words = (rows + rows / 4).div_ceil(64);
            *self = Self { sums: vec![0; words * 64], touched: vec![0; words] };
        }
    }

    #[inline]
    pub fn add(&mut self, row: usize, change: i64) {
        self.sums[row] = self.sums[row].saturating_add(change);
        self.touched[row / 64] |= 1 << (row % 64);
    }

    /// Empties it. `take` may name an earlier row, to which the change is then added too.
    pub fn drain(&mut self, mut take: impl FnMut(usize, i64) -> Option<usize>) {
        for word in (0..self.touched.len()).rev() {
            while let Some(bit) = self.touched[word].checked_ilog2() {
                self.touched[word] ^= 1 << bit;
                let row = word * 64 + bit as usize;
                let change = std::mem::take(&mut self.sums[row]);
                if change != 0
                    && let Some(parent) = take(row, change)
                {
                    self.add(parent, change);
                }
            }
        }
    }
}
