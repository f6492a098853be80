//! `--waits`: what the threads waited on, and who kept them waiting.

use flamewatch_profile::{Metric, Profile, Tag, Time};
use flamewatch_protocol::format::{duration, percent};
use flamewatch_protocol::{self as protocol, Party, Query, StackLine, WaitInfo};
use serde::{Serialize, Serializer};

use super::{Context, Queries, ReportOptions, unlisted};
use crate::failure::Failure;
use crate::terminal::document::{Block, Row, Table, Tone, quoted};
use crate::terminal::figures::Shares;
use crate::terminal::shell::option;

/// The locks whose stacks are shown.
const MOST_EXPLAINED: usize = 3;
const MOST_FRAMES: usize = 12;

pub struct Waits(protocol::Waits);

#[derive(Serialize)]
struct Target<'a> {
    waits_on: &'a str,
    waiters: Side<'a>,
    holders: Option<Side<'a>>,
}

#[derive(Serialize)]
struct Side<'a> {
    total: Time,
    threads: &'a str,
    function: &'a str,
    stack: Vec<&'a str>,
}

impl Waits {
    pub fn new(profile: &Profile, options: &ReportOptions) -> Result<Self, Failure> {
        let (profile, filter) = options.selection.as_filter(profile)?;
        let most = options.most_listed().try_into().unwrap_or(u32::MAX);
        Ok(Self(Queries::new(&profile, filter).ask(|filter| Query::Waits { filter, most })))
    }

    pub fn blocks(&self, context: &Context) -> Vec<Block> {
        let protocol::Waits { total, target_count, targets } = &self.0;
        if targets.is_empty() {
            let text = "Nothing in this selection says what it waits on. flamewatch's own \
                        recordings do, with the features off-cpu and waits-on.";
            return vec![Block::Gap, Block::Text(text.into())];
        }
        let shares = Shares { whole: *total as f64, unit: Metric::NANOSECONDS };
        let row = |WaitInfo { target, waiters, .. }: &WaitInfo| Row {
            place: format!("({} in {})", waiters.name, waiters.function),
            ..Row::new([shares.cell(waiters.weight as f64)], target)
        };
        let table = Table::of_names(&["Waited", "On"], targets.iter().map(row));
        let mut blocks = vec![Block::Gap, Block::Table(table)];
        blocks.extend(unlisted(*target_count as usize, targets.len(), "target"));
        let locks = targets.iter().filter(|wait| wait.is_lock || wait.holders.is_some());
        blocks.extend(locks.take(MOST_EXPLAINED).flat_map(|wait| explain(wait, context)));
        blocks
    }
}

fn explain(WaitInfo { target, waiters, holders, .. }: &WaitInfo, context: &Context) -> Vec<Block> {
    let (lock, waited) = (quoted(target), duration(waiters.weight as f64));
    let mut blocks = vec![Block::Gap, Block::Heading(format!("{lock}: {waited} of waiting"))];
    blocks.extend([Block::Text(format!("{} waited in:", quoted(&waiters.name))), stack(waiters)]);
    let Some(holders) = holders else {
        let text = "Its holder is not known. For a lock that names none, record with --wakers.";
        return blocks.into_iter().chain([Block::Text(text.into())]).collect();
    };
    let share = percent(holders.function_weight as f64, holders.weight.max(waiters.weight) as f64);
    let text = format!("{} caused {share} of that in:", quoted(&holders.name));
    // The holders need not be among the selected threads.
    let mut selection = context.options.selection.clone();
    (selection.metric, selection.threads) = (Some(Metric::CAUSED.into()), Vec::new());
    let mut view = Vec::from_iter(option("tag", &format!("{}={target}", Tag::WAITS_ON)));
    view.push("--tree".into());
    blocks.extend([Block::Text(text), stack(holders), context.command(&selection, &view)]);
    blocks
}

fn stack(party: &Party) -> Block {
    let row = |line: &StackLine| Row {
        place: if line.place.is_empty() { String::new() } else { format!("({})", line.place) },
        tone: if line.is_foreign { Tone::Faint } else { Tone::Plain },
        ..Row::new([], &line.name)
    };
    let rows = party.telling_lines().take(MOST_FRAMES).map(row);
    Block::Table(Table::of_names(&["Stack"], rows))
}

impl Serialize for Waits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn side(party: &Party) -> Side<'_> {
            let stack = party.stack.iter().map(|line| &*line.name).collect();
            Side { total: party.weight, threads: &party.name, function: &party.function, stack }
        }
        serializer.collect_seq(self.0.targets.iter().map(|wait| Target {
            waits_on: &wait.target,
            waiters: side(&wait.waiters),
            holders: wait.holders.as_ref().map(side),
        }))
    }
}
