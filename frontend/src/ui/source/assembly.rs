//! The assembly side of the pane.

use std::collections::BTreeMap;
use std::sync::Arc;

use flamewatch_protocol::{Assembly, Cost, Instruction};
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::listing::{Listing, Rows};
use super::pane::{Choice, Pane, hottest, note};
use crate::ui::link::Link;

/// Operands start in this column.
const MNEMONIC_WIDTH: usize = 7;
/// Room for an instruction before its origin.
const TEXT_WIDTH: usize = 36;

#[component]
pub(super) fn AssemblySide(pane: Pane) -> impl IntoView {
    let (link, assembly) = (expect_context::<Link>(), RwSignal::new(None::<Assembly>));
    // An inlined function has many copies. The one on screen stays for as long as it has weight.
    let around = Memo::new(move |before: Option<&Option<u64>>| {
        let (before, weights) = (before.copied().flatten(), pane.weights.get()?);
        let stays = match &*assembly.read_untracked() {
            Some(Assembly::Found { instructions, .. }) => {
                weights.addresses.iter().any(|it| row_at(instructions, it.0).is_some())
            }
            _ => true,
        };
        before.filter(|_| stays).or(hottest(weights.addresses.iter().copied())).or(before)
    });
    Effect::new(move || {
        let (label @ Some(_), address) = (pane.label.get(), around.get()) else { return };
        let query = address.map(|address| format!("?address={address}")).unwrap_or_default();
        let route = pane.route("assembly") + &query;
        spawn_local(async move {
            let refused = |failure| Assembly::Unavailable { reason: format!("{failure}") };
            let answer = link.get(&route).await.unwrap_or_else(refused);
            if pane.label.try_get_untracked() == Some(label) && around.get_untracked() == address {
                pane.chosen.update(|chosen| chosen.iter_mut().for_each(|it| it.instruction = None));
                assembly.set(Some(answer));
            }
        });
    });
    let content = move || match assembly.get() {
        None => note("Looking for the machine code…".into()),
        Some(Assembly::Unavailable { reason }) => note(reason),
        Some(Assembly::Found { symbol, instructions }) => {
            listing(pane, symbol, instructions.into())
        }
    };
    let is_absent = move || matches!(*assembly.read(), Some(Assembly::Unavailable { .. }));
    view! { <div class="code-side" class:absent=is_absent>{content}</div> }
}

/// A caller's address lies within its call instruction, not at its start.
fn row_at(instructions: &[Instruction], address: u64) -> Option<u32> {
    let row = instructions.partition_point(|it| it.address <= address).checked_sub(1)?;
    (address - instructions[row].address < instructions[row].size.into()).then_some(row as u32)
}

fn listing(pane: Pane, symbol: String, instructions: Arc<[Instruction]>) -> AnyView {
    let listed = instructions.clone();
    let costs = Memo::new(move |_| {
        let mut costs: BTreeMap<u32, Cost> = BTreeMap::new();
        for &(address, cost) in pane.weights.get().iter().flat_map(|weights| &weights.addresses) {
            if let Some(sum) = row_at(&listed, address).map(|row| costs.entry(row).or_default()) {
                *sum = Cost { total: sum.total + cost.total, own: sum.own + cost.own };
            }
        }
        costs
    });
    let listed = instructions.clone();
    let cursor = Memo::new(move |_| {
        let (Choice { line, instruction }, costs) = (pane.choice.get(), costs.get_untracked());
        let rows =
            (0..listed.len() as u32).filter(|&row| line == 0 || listed[row as usize].line == line);
        instruction.or(hottest(rows.map(|row| (row, costs.get(&row).copied().unwrap_or_default()))))
    });
    let is_own = pane.label.get_untracked().is_some_and(|label| label.name == symbol);
    let width = |it: &Instruction| {
        (MNEMONIC_WIDTH + it.text.len()).max(TEXT_WIDTH)
            + it.origin.len().max("line 99999".len())
            + 2
    };
    let last_address = instructions.last().map_or(0, |last| last.address);
    Listing {
        name: "Assembly",
        place_heading: "Address",
        title: if is_own { "Instruction".into() } else { format!("Inlined in {symbol}") },
        row_count: instructions.len() as u32,
        widths: (
            format!("{last_address:x}").len(),
            instructions.iter().map(width).max().unwrap_or(0),
        ),
        costs,
        cursor,
        rows: Arc::new(Instructions { pane, instructions }),
    }
    .show(pane)
}

struct Instructions {
    pane: Pane,
    instructions: Arc<[Instruction]>,
}

impl Rows for Instructions {
    fn place(&self, row: u32) -> String {
        format!("{:x}", self.instructions[row as usize].address)
    }

    fn code(&self, row: u32) -> AnyView {
        let Instruction { text, origin, line, .. } = &self.instructions[row as usize];
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
        let room = TEXT_WIDTH.saturating_sub(mnemonic.len().max(MNEMONIC_WIDTH));
        let origin = match (origin.as_str(), line) {
            ("", 0) => String::new(),
            ("", line) => format!("line {line}"),
            (origin, _) => origin.into(),
        };
        view! {
            <span class="keyword">{format!("{mnemonic:MNEMONIC_WIDTH$} ")}</span>
            <span>{format!("{operands:room$} ")}</span>
            <span class="comment">{origin}</span>
        }
        .into_any()
    }

    fn is_marked(&self, row: u32) -> bool {
        let Choice { line, instruction } = self.pane.choice.get();
        instruction == Some(row) || (line > 0 && self.instructions[row as usize].line == line)
    }

    fn choose(&self, row: u32) {
        let line = self.instructions[row as usize].line;
        self.pane.chosen.set(Some(Choice { line, instruction: Some(row) }));
    }
}
