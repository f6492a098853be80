//! Comparing: choosing the sides, the bar with the verdict, and changes in tables and cards.

mod bar;
mod choice;
mod figures;

pub use bar::{ComparisonBar, PinnedRange};
pub use choice::{CompareMenu, RecordAgain, RunsDialog};
pub use figures::{ChangeFigures, FlameLegend, change_cells, change_headings, paint_change};
