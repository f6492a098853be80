//! `--assembly`: a function's instructions with their weights.

use flamewatch_engine::Amount;
use flamewatch_profile::{FunctionId, Profile};
use flamewatch_protocol::{Assembly, CodeWeights, Instruction};
use serde::Serialize;

use super::Context;
use super::excerpt::excerpt;
use super::source::CodeAccess;
use crate::code::Subject;
use crate::failure::Failure;
use crate::terminal::document::{Block, Row, Tone, quoted};

#[derive(Serialize)]
#[serde(transparent)]
pub struct Instructions {
    all: Vec<Weighed>,
    /// Whose they are, or why there are none.
    #[serde(skip)]
    remark: String,
}

#[derive(Serialize)]
struct Weighed {
    #[serde(flatten)]
    instruction: Instruction,
    #[serde(rename = "self")]
    own: Amount,
    total: Amount,
}

impl Instructions {
    /// Of an inlined function's copies, the one with the hottest instruction.
    pub fn new(
        profile: &Profile,
        id: FunctionId,
        weights: &CodeWeights,
        code: &CodeAccess,
    ) -> Result<Self, Failure> {
        let addresses = &weights.addresses;
        let hottest = addresses.iter().max_by(|a, b| a.1.total.total_cmp(&b.1.total));
        let subject = Subject::new(profile, code.trust, id.0)?;
        let (symbol, instructions) = match code.finder.assembly(&subject, hottest.map(|it| it.0))? {
            Assembly::Found { symbol, instructions } => (symbol, instructions),
            Assembly::Unavailable { reason } => {
                return Ok(Self { all: Vec::new(), remark: reason });
            }
        };
        let weigh = |instruction: Instruction| {
            let from = |address: u64| addresses.partition_point(|it| it.0 < address);
            let end = instruction.address.saturating_add(instruction.size.into());
            let costs = addresses[from(instruction.address)..from(end)].iter().map(|it| it.1);
            let own: f64 = costs.clone().map(|cost| cost.own).sum();
            let total: f64 = costs.map(|cost| cost.total).sum();
            Weighed { instruction, own: own.into(), total: total.into() }
        };
        let all = instructions.into_iter().map(weigh).collect();
        Ok(Self { all, remark: format!("Instructions of {}", quoted(&symbol)) })
    }

    pub fn blocks(&self, Context { shares, options, .. }: &Context) -> Vec<Block> {
        let mut blocks = vec![Block::Gap, Block::Text(self.remark.clone())];
        let (count, most) = (self.all.len(), options.calls.most_lines());
        let weights = self.all.iter().map(|it| it.total.as_f64()).enumerate();
        let weights = weights.filter(|&(_, weight)| weight != 0.0 || count <= most).collect();
        let row = |nth: usize| {
            let Weighed { instruction, own, total } = &self.all[nth];
            let [total, own] = [total, own].map(|weight| shares.sparse_cell(weight.as_f64()));
            let tone = if total.is_empty() { Tone::Plain } else { Tone::Hot };
            let line = Some(instruction.line).filter(|&line| line > 0).map(|it| it.to_string());
            let figures =
                [total, own, format!("{:x}", instruction.address), line.unwrap_or_default()];
            let origin = Some(&instruction.origin).filter(|origin| !origin.is_empty());
            let place = origin.map(|origin| format!("; {origin}")).unwrap_or_default();
            Row { tone, place, ..Row::new(figures, &instruction.text) }
        };
        if count > 0 {
            let headings = ["Total", "Self", "Address", "Line", "Instruction"];
            blocks.extend(excerpt(&headings, weights, 0..count, most, row));
        }
        blocks
    }
}
