//! The parts of a line of the timeline that stand out.

use std::ops::Range;

/// A column stands out if it is this far from the median, as a share of the greater of the two.
const CONTRAST: f64 = 0.4;

/// Neighbouring columns that are all much busier, or all much quieter, than the median.
pub struct Stretch {
    pub columns: Range<usize>,
    pub busy: f64,
    pub usual: f64,
}

impl Stretch {
    pub fn size(&self) -> f64 {
        (self.busy - self.usual).abs() * self.columns.len() as f64
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        (self.busy > self.usual) == (other.busy > other.usual)
            && self.columns.start < other.columns.end
            && other.columns.start < self.columns.end
    }
}

/// Quiet at either end is only a thread that has not started, or has ended.
pub fn stretches(busy: &[f64]) -> impl Iterator<Item = Stretch> {
    let mut sorted = busy.to_vec();
    sorted.sort_by(f64::total_cmp);
    let (usual, mut end) = (sorted[sorted.len() / 2], 0);
    let side = move |busy: f64| {
        ((busy - usual).abs() > CONTRAST * busy.max(usual)).then_some(busy > usual)
    };
    busy.chunk_by(move |&a, &b| side(a) == side(b)).filter_map(move |run| {
        let columns = end..end + run.len();
        end = columns.end;
        let counts = side(run[0])? || (columns.start > 0 && columns.end < busy.len());
        let busy = run.iter().sum::<f64>() / run.len() as f64;
        counts.then_some(Stretch { columns, busy, usual })
    })
}
