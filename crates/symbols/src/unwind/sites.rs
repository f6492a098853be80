//! Remembers what was worked out about each code address, since stacks keep passing the same ones.

use gimli::UnwindContext;
use hashbrown::HashMap;

use super::calls::{Origin, is_stub, may_lead_to, origin_of};
use super::registers::LR;
use super::rule::{Cfa, Layout, Rule, Saved};
use super::tables::GoRole;
use crate::{Arch, Binary};

/// With more, all are forgotten. A compiler's stacks pass through about a tenth as many.
const MOST_SITES: usize = 400_000;
const MOST_INTERPRETERS: usize = 32;

#[derive(Default)]
pub(super) struct Sites {
    /// By binary, linked pc, and whether the thread was interrupted there.
    sites: HashMap<(u64, u64, bool), Site>,
    /// Few differ, so they stay in the processor's cache.
    rules: Vec<Rule>,
    rule_ids: HashMap<Rule, u32>,
    /// By binary, target of the call, and function that was running.
    tail_calls: HashMap<(u64, u64, Option<u64>), bool>,
    /// By binary, the few linked addresses at which V8's interpreter has been seen to call.
    interpreters: Vec<(u64, u64)>,
    context: UnwindContext<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Site {
    rule: u32,
    /// The rule was read off the machine code, or there is none.
    pub is_inferred: bool,
    /// `None` for an interrupted thread, and for an address to which nothing returns.
    pub origin: Option<Origin>,
    /// Its linked start.
    pub function: Option<u64>,
}

impl Sites {
    /// Call it between walks only: a [`Site`] does not outlast it.
    pub fn bound(&mut self) {
        if self.sites.len() + self.tail_calls.len() > MOST_SITES {
            *self = Self::default();
        }
    }

    pub fn at(&mut self, binary: &Binary, pc: u64, interrupted: bool) -> Site {
        let key = (binary.tables().id, pc, interrupted);
        if let Some(&site) = self.sites.get(&key) {
            return site;
        }
        let site = self.describe(binary, pc, interrupted);
        self.sites.insert(key, site);
        site
    }

    pub fn rule(&self, site: Site) -> &Rule {
        &self.rules[site.rule as usize]
    }

    pub fn is_interpreter(&self, binary: &Binary, address: u64) -> bool {
        self.interpreters.iter().any(|&(id, known)| known == address && id == binary.tables().id)
    }

    pub fn add_interpreter(&mut self, binary: &Binary, address: u64) {
        if self.interpreters.len() < MOST_INTERPRETERS && !self.is_interpreter(binary, address) {
            self.interpreters.push((binary.tables().id, address));
        }
    }

    /// See [`may_lead_to`].
    pub fn may_lead_to(&mut self, binary: &Binary, target: u64, callee: Option<u64>) -> bool {
        let known = self.tail_calls.entry((binary.tables().id, target, callee));
        *known.or_insert_with(|| may_lead_to(binary, target, callee))
    }

    fn describe(&mut self, binary: &Binary, pc: u64, interrupted: bool) -> Site {
        let (tables, address) = (binary.tables(), pc.wrapping_sub((!interrupted).into()));
        let (go, entry) = (tables.go_function_at(address), tables.cfi.entry_at(address));
        let origin = match go {
            // A new goroutine looks as if the first instruction of `goexit` had called it.
            Some((at, GoRole::Root)) if address < at.start + 4 => Some(Origin::IndirectCall),
            // Only a trampoline without an unwind entry must be known as it starts to run.
            _ if interrupted && entry.is_some() && go.is_none() => None,
            _ => origin_of(binary, pc).filter(|&it| !interrupted || it == Origin::Signal),
        };
        // Go's tables tell neither where the frame pointer is saved, nor that a stack is switched.
        let entry = entry.filter(|_| go.is_none() || binary.arch != Arch::X86_64);
        let mut rule = match (origin, entry) {
            (Some(Origin::Signal), _) => Rule::SignalReturn,
            (Some(Origin::Context), _) => Rule::Root,
            (None, _) if !interrupted => Rule::Unknown,
            _ if tables.is_start_up(address) => Rule::Root,
            (_, Some(entry)) => tables.cfi.rule(entry, address, &mut self.context),
            (_, None) => inferred_rule(binary, address),
        };
        match (go.map(|(_, role)| role), &mut rule) {
            (Some(GoRole::Root), _) => rule = Rule::Root,
            (Some(GoRole::Injected), Rule::Frame(layout)) => layout.interrupts = true,
            // Only on x86-64, and since Go 1.21, does its frame show the way back.
            (Some(GoRole::BorrowsStack), Rule::Unknown) => rule = Rule::Root,
            (Some(GoRole::BorrowsStack), _) if binary.arch != Arch::X86_64 => rule = Rule::Root,
            _ => {}
        }
        let is_code = interrupted || origin.is_some();
        let function = is_code.then(|| tables.extent_at(binary, address)).flatten();
        let rule = *self.rule_ids.entry(rule).or_insert_with_key(|rule| {
            self.rules.push(rule.clone());
            self.rules.len() as u32 - 1
        });
        Site { rule, is_inferred: entry.is_none(), origin, function: function.map(|at| at.start) }
    }
}

fn inferred_rule(binary: &Binary, address: u64) -> Rule {
    // Some linkers give their stubs no entries. A stub that is past its first call only jumps.
    if is_stub(binary, address) {
        let (pushed, return_address) = match binary.arch {
            Arch::X86_64 => (8, Saved::At(-8)),
            Arch::Aarch64 => (0, Saved::Register(LR)),
        };
        return Rule::Frame(Layout {
            cfa: Cfa::Register(binary.arch.stack_pointer(), pushed),
            return_address,
            registers: Vec::new(),
            interrupts: false,
            has_frame_record: false,
        });
    }
    let frames = binary.tables().inferred_around(binary, address);
    frames.map_or(Rule::Unknown, |frames| frames.rule_at(address))
}
