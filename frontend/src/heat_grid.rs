//! Where the heat map's cells are, in pixels and in time.

use std::ops::Range;

use flamewatch_protocol::HeatMap;

/// Room for the labels, and margins on the other sides.
const LEFT: f64 = 76.0;
const TOP: f64 = 24.0;
const MARGIN: f64 = 12.0;
const COLUMN_WIDTHS: (f64, f64) = (2.0, 56.0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub column_width: f64,
    pub row_height: f64,
    columns: usize,
    start: i64,
    cell: i64,
}

/// `None` until there is room for one.
pub fn most_columns(width: f64) -> Option<u32> {
    Some(((width - LEFT - MARGIN) / COLUMN_WIDTHS.0) as u32).filter(|&columns| columns > 0)
}

impl Grid {
    /// `None` if the map is blank.
    pub fn new(map: &HeatMap, (width, height): (f64, f64)) -> Option<Self> {
        let columns = map.cells.len() / HeatMap::ROWS;
        map.cells.iter().any(|&weight| weight > 0.0).then(|| Self {
            column_width: ((width - LEFT - MARGIN) / columns as f64)
                .clamp(COLUMN_WIDTHS.0, COLUMN_WIDTHS.1),
            row_height: ((height - TOP - MARGIN) / HeatMap::ROWS as f64).max(1.0),
            columns,
            start: map.start,
            cell: map.cell,
        })
    }

    pub fn corner(&self, cell: usize) -> (f64, f64) {
        let (column, row) = (cell / HeatMap::ROWS, cell % HeatMap::ROWS);
        (LEFT + column as f64 * self.column_width, TOP + row as f64 * self.row_height)
    }

    /// The nearest, for a point outside.
    pub fn cell_at(&self, (x, y): (f64, f64)) -> usize {
        let column = (((x - LEFT) / self.column_width) as usize).min(self.columns - 1);
        column * HeatMap::ROWS + (((y - TOP) / self.row_height) as usize).min(HeatMap::ROWS - 1)
    }

    pub fn time_of(&self, cells: Range<usize>) -> Range<i64> {
        let time = |cell: usize| self.start.saturating_add(self.cell.saturating_mul(cell as i64));
        time(cells.start)..time(cells.end)
    }

    pub fn cells_of(&self, time: &Range<i64>) -> Range<usize> {
        let cell = |time: i64| time.saturating_sub(self.start) as f64 / self.cell as f64;
        cell(time.start) as usize..cell(time.end).ceil() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_its_place_and_its_time_lead_to_each_other() {
        let map = HeatMap { start: 1_000, cell: 20, cells: vec![1.0; 3 * HeatMap::ROWS] };
        let grid = Grid::new(&map, (400.0, 300.0)).unwrap();
        let (x, y) = grid.corner(57);
        assert_eq!(
            [(x + 1.0, y + 1.0), (-5.0, -5.0), (9e3, 9e3)].map(|point| grid.cell_at(point)),
            [57, 0, 149]
        );
        assert_eq!(grid.time_of(57..59), 2_140..2_180);
        assert_eq!(grid.cells_of(&(2_140..2_161)), 57..59);
    }
}
