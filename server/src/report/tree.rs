//! `--tree`: the heaviest nodes of the call tree.

use flamewatch_engine::{Amount, names};
use flamewatch_profile::Profile;
use flamewatch_protocol::{Heaviest, TreeRow};
use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::{CallViews, Context, Queries};
use crate::terminal::document::{Block, Row, Subjects, Table, Tone};
use crate::terminal::figures::counted;

/// A row with at least this self weight, in percent, is highlighted.
const HOT_PERCENT: f64 = 5.0;
/// No screen has room for more, and a copy for each row would be quadratic.
const MOST_BRANCHES_DRAWN: usize = 200;

/// `W` is a node's weights: of one profile, or of both sides of a comparison.
pub struct CallTree<W = Weights> {
    /// Depth first, from the root.
    nodes: Vec<Node<W>>,
    heaviest_left_out: f64,
}

#[derive(Serialize)]
struct Node<W> {
    name: String,
    library: Option<String>,
    source: Option<String>,
    #[serde(flatten)]
    weights: W,
    /// How many of its children have no row.
    left_out: u32,
    /// How many frames a fold holds, or are folded away above any other node.
    folded: u8,
    #[serde(skip)]
    place: String,
    #[serde(skip)]
    depth: usize,
}

#[derive(Serialize)]
pub struct Weights {
    #[serde(rename = "self")]
    own: Amount,
    total: Amount,
}

impl CallTree {
    pub fn new(part: &mut Queries, options: &CallViews) -> Self {
        let answer: Heaviest = part.ask(|filter| options.tree_query(&filter));
        let weights = |own: f64, total: f64| Weights { own: own.into(), total: total.into() };
        let root = weights(answer.own, answer.tree.total);
        Self::of(part.profile, &answer, root, |_, row| weights(row.own, row.total))
    }

    pub fn blocks(&self, Context { shares, options, .. }: &Context) -> Vec<Block> {
        let rows = self.rows(|Weights { own, total }| {
            let is_hot = shares.percent(own.as_f64()) >= HOT_PERCENT;
            let figures = vec![shares.cell(total.as_f64()), shares.sparse_cell(own.as_f64())];
            (figures, if is_hot { Tone::Hot } else { Tone::Plain })
        });
        let headings = ["Total", "Self", subject_heading(&options.calls)];
        let table = Table { kind: Subjects::Tree, ..Table::of_names(&headings, rows) };
        let left_out = self.left_out(|weight| shares.phrase(weight));
        [Block::Gap, Block::Table(table)].into_iter().chain(left_out).collect()
    }
}

pub fn subject_heading(options: &CallViews) -> &'static str {
    if options.invert { "Function, then its callers" } else { "Function, then its callees" }
}

impl<W> CallTree<W> {
    pub fn of(
        profile: &Profile,
        answer: &Heaviest,
        root: W,
        weights: impl Fn(usize, &TreeRow) -> W,
    ) -> Self {
        let known = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let rows = answer.tree.rows.iter().enumerate().map(|(nth, row)| Node {
            name: row.label.name.clone(),
            library: known(&row.label.library),
            source: known(&row.label.source),
            weights: weights(nth, row),
            left_out: answer.left_out[nth + 1],
            folded: row.folded,
            place: match row.label.key.is_box() {
                true => format!("[{}]", counted(row.folded.into(), "folded frame")),
                false => names::place_of(profile, &row.label),
            },
            depth: row.depth as usize + 1,
        });
        let root = Node {
            name: "All".into(),
            library: None,
            source: None,
            weights: root,
            left_out: answer.left_out[0],
            folded: 0,
            place: String::new(),
            depth: 0,
        };
        let nodes = [root].into_iter().chain(rows).collect();
        Self { nodes, heaviest_left_out: answer.heaviest_left_out }
    }

    /// Only a fork indents, since real stacks are deeper than a terminal is wide.
    pub fn rows(&self, cells: impl Fn(&W) -> (Vec<String>, Tone)) -> Vec<Row> {
        let (mut has_next, mut is_seen) = (vec![false; self.nodes.len()], Vec::new());
        for (nth, node) in self.nodes.iter().enumerate().rev() {
            is_seen.resize(node.depth + 1, false);
            has_next[nth] = std::mem::replace(&mut is_seen[node.depth], true);
        }
        // The forks above a row: the depth of each, and whether more branches follow there.
        let mut forks: Vec<(usize, bool)> = Vec::new();
        let row = |(node, has_next): (&Node<W>, bool)| {
            let above = forks.partition_point(|fork| fork.0 < node.depth);
            let has_sibling = has_next || forks.get(above).is_some_and(|it| it.0 == node.depth);
            forks.truncate(above);
            let drawn = forks[above.saturating_sub(MOST_BRANCHES_DRAWN)..].iter();
            let mut branches: String = drawn.map(|it| if it.1 { "│ " } else { "  " }).collect();
            if has_sibling {
                branches += if has_next { "├ " } else { "└ " };
                forks.push((node.depth, has_next));
            }
            let suffix = if node.left_out > 0 { format!(" +{}", node.left_out) } else { "".into() };
            let ((figures, tone), place) = (cells(&node.weights), node.place.clone());
            Row { branches, place, suffix, tone, ..Row::new(figures, &node.name) }
        };
        self.nodes.iter().zip(has_next).map(row).collect()
    }

    pub fn left_out(&self, phrase: impl Fn(f64) -> String) -> Option<Block> {
        let count: f64 = self.nodes.iter().map(|node| f64::from(node.left_out)).sum();
        (count > 0.0).then(|| {
            Block::Text(format!(
                "Left out: {}, marked +N. The heaviest has {}. --lines 0 shows all.",
                counted(count, "branch"),
                phrase(self.heaviest_left_out),
            ))
        })
    }
}

/// Nested, but written by a loop and on one line, since stacks can be 100,000 deep.
impl<W: Serialize> Serialize for CallTree<W> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut json = String::new();
        let next_depths = self.nodes.iter().skip(1).map(|node| node.depth).chain([0]);
        for (node, next_depth) in self.nodes.iter().zip(next_depths) {
            json += &serde_json::to_string(node).map_err(S::Error::custom)?;
            json.pop();
            json += ",\"children\":[";
            json += &"]}".repeat(node.depth + 1 - next_depth);
            json += if (1..=node.depth).contains(&next_depth) { "," } else { "" };
        }
        RawValue::from_string(json).map_err(S::Error::custom)?.serialize(serializer)
    }
}
