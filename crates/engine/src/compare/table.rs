//! Changes by function, library, source file or category.

use flamewatch_profile::Classifier;
use flamewatch_protocol::*;
use hashbrown::HashMap;

use super::statistics::Significance;
use super::weighed::Weighed;
use crate::calls::functions::{groups, label};
use crate::calls::nodes::CallNodes;
use crate::calls::tree::CallTree;
use crate::scope::Scope;

/// The weights of each group in each run.
pub struct Table {
    rows: Vec<Row>,
    totals: Vec<f64>,
}

struct Row {
    label: NodeLabel,
    category: u16,
    own: Vec<f64>,
    total: Vec<f64>,
}

/// The rows with their significance, sorted by the change in self weight, largest first.
pub struct TestedTable {
    pub rows: Vec<(FunctionRow, Changes)>,
    pub total: Change,
    /// Corrected for this many rows.
    pub significance: Significance,
}

impl Table {
    /// `scope` and `nodes` are of the blend.
    pub fn new(
        weighed: &Weighed,
        scope: &Scope,
        classifier: &Classifier,
        nodes: &CallNodes,
        grouping: Grouping,
    ) -> Self {
        let (mut rows, mut places, mut totals) = (Vec::new(), HashMap::new(), Vec::new());
        for (run, (weights, metric)) in weighed.weights.iter().zip(&weighed.metrics).enumerate() {
            let tree = CallTree::new(scope, classifier, nodes, weights, Roots::Merged);
            totals.push(metric.value(tree.total[0]));
            for (group, sums, category) in groups(scope, &tree, grouping) {
                let place = *places.entry(group).or_insert_with(|| {
                    let (label, zeros) = (label(scope, group), vec![0.0; weighed.weights.len()]);
                    rows.push(Row { label, category: 0, own: zeros.clone(), total: zeros });
                    rows.len() - 1
                });
                let row = &mut rows[place];
                row.category = category.0;
                (row.own[run], row.total[run]) = (metric.value(sums.own), metric.value(sums.total));
            }
        }
        Self { rows, totals }
    }

    pub fn tested(&self, weighed: &Weighed) -> TestedTable {
        let mut significance = weighed.significance.clone();
        // The whole is always 100% of itself.
        let total = (!significance.normalize).then_some(&self.totals[..]);
        significance.correct_for(self.rows.iter().map(|row| &row.own[..]).chain(total));
        let tested = |row: &Row| {
            let (own, total) = (significance.blend(&row.own), significance.blend(&row.total));
            let label = row.label.clone();
            let changes = Changes {
                own: significance.change(&row.own),
                total: significance.change(&row.total),
            };
            (FunctionRow { label, category: row.category, own, total }, changes)
        };
        let mut rows: Vec<_> = self.rows.iter().map(tested).collect();
        rows.sort_by(|(a, of_a), (b, of_b)| {
            let by_size = |of: fn(&Changes) -> Change| size(of(of_b)).total_cmp(&size(of(of_a)));
            (by_size(|changes| changes.own))
                .then(b.own.total_cmp(&a.own))
                .then(by_size(|changes| changes.total))
                .then_with(|| a.label.name.cmp(&b.label.name))
        });
        TestedTable { rows, total: significance.change(&self.totals), significance }
    }
}

impl TestedTable {
    pub fn window(&self, scope: &Scope, window: &FunctionWindow) -> Functions {
        let search = scope.search;
        // The other groups hold only what the search matches.
        let is_found = |label: &NodeLabel| {
            window.group != Grouping::Function
                || !search.is_active()
                || search.matches_node(label.key)
        };
        let mut rows: Vec<_> = self.rows.iter().filter(|(row, _)| is_found(&row.label)).collect();
        match window.sort {
            FunctionColumn::Own => {}
            FunctionColumn::Total => {
                rows.sort_by(|a, b| size(b.1.total).total_cmp(&size(a.1.total)))
            }
            FunctionColumn::Name => {
                rows.sort_by_cached_key(|(row, _)| row.label.name.to_lowercase())
            }
        }
        if window.reversed {
            rows.reverse();
        }
        let shown = crate::window_of(&window.rows, rows.len());
        let (first_row, row_count) = (shown.start as u32, rows.len() as u32);
        let place = rows.iter().position(|(row, _)| Some(row.label.key) == window.selected);
        let selected = place.map(|place| (place as u32, rows[place].0.clone()));
        let (rows, changes) = rows[shown].iter().map(|&row| row.clone()).unzip();
        let total = self.total.before.midpoint(self.total.after);
        Functions { total, row_count, first_row, rows, selected, changes }
    }
}

fn size(change: Change) -> f64 {
    change.amount().abs()
}
