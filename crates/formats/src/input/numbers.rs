//! A list of a file's numbers, which takes half the room for as long as they are small and whole.

/// Stands for a gap among the whole numbers, as NaN does among the rest.
const GAP: i32 = i32::MIN;

#[derive(Clone, Copy)]
pub(crate) enum Number {
    /// It is not negative.
    Small(i32),
    Any(f64),
}

impl From<Number> for f64 {
    #[inline]
    fn from(number: Number) -> Self {
        match number {
            Number::Small(small) => small.into(),
            Number::Any(any) => any,
        }
    }
}

#[derive(Default)]
pub(crate) struct Numbers {
    whole: Vec<i32>,
    /// All from the first number that is not small and whole.
    rest: Vec<f64>,
}

impl Numbers {
    pub const EMPTY: Self = Self { whole: Vec::new(), rest: Vec::new() };

    /// Counts gaps too.
    #[inline]
    pub fn len(&self) -> usize {
        self.whole.len() + self.rest.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn push(&mut self, number: f64) {
        self.push_cell(Number::Any(number));
    }

    #[inline(always)]
    pub fn push_cell(&mut self, number: Number) {
        match number {
            _ if !self.rest.is_empty() => self.rest.push(number.into()),
            Number::Small(small) => self.whole.push(small),
            Number::Any(any) if f64::from(any as i32) == any && any as i32 != GAP => {
                self.whole.push(any as i32);
            }
            Number::Any(any) => self.rest.push(any),
        }
    }

    pub fn append(&mut self, more: &Self) {
        match self.rest.is_empty() {
            true => self.whole.extend(&more.whole),
            false => {
                self.rest.extend((0..more.whole.len()).map(|row| more.get(row).unwrap_or(f64::NAN)))
            }
        }
        self.rest.extend(&more.rest);
    }

    /// Appends gaps until there are `len` rows.
    #[inline]
    pub fn pad(&mut self, len: usize) {
        match len.saturating_sub(self.len()) {
            0 => {}
            _ if self.rest.is_empty() => self.whole.resize(len, GAP),
            missing => self.rest.resize(self.rest.len() + missing, f64::NAN),
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<f64> {
        match self.whole.get(row) {
            Some(&whole) => (whole != GAP).then_some(whole.into()),
            None => self.rest.get(row - self.whole.len()).copied().filter(|it| !it.is_nan()),
        }
    }

    /// The number as a row of another table. Some files say "none" with -1.
    #[inline]
    pub fn index(&self, row: usize) -> Option<usize> {
        match self.whole.get(row) {
            Some(&whole) => whole.try_into().ok(),
            None => self.get(row).filter(|&number| number >= 0.0).map(|number| number as usize),
        }
    }

    /// Without the gaps.
    pub fn iter(&self) -> impl Iterator<Item = f64> + Clone {
        (0..self.len()).filter_map(|row| self.get(row))
    }
}

impl FromIterator<Option<f64>> for Numbers {
    fn from_iter<I: IntoIterator<Item = Option<f64>>>(cells: I) -> Self {
        let mut numbers = Self::default();
        for cell in cells {
            match cell {
                Some(number) => numbers.push(number),
                None => numbers.pad(numbers.len() + 1),
            }
        }
        numbers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_what_a_plain_list_holds() {
        let cells = [None, Some(7.0), Some(-1.0), Some(0.5), Some(3e9), Some(GAP.into())];
        for choice in 0..cells.len().pow(4) {
            let list: Vec<_> = (0..4).map(|n| cells[choice / cells.len().pow(n) % 6]).collect();
            let numbers: Numbers = list.iter().copied().collect();
            for row in 0..5 {
                let cell = list.get(row).copied().flatten();
                let index = cell.filter(|&cell| cell >= 0.0).map(|cell| cell as usize);
                assert_eq!((numbers.get(row), numbers.index(row)), (cell, index), "{list:?}");
            }
        }
    }
}
