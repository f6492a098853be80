//! Where the calls of a function begin and end, read from its x86-64 code.
//!
//! Results hold relative addresses. The private functions take and give linked ones.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};

use super::Names;
use super::symbol_table::is_resolver;
use crate::Binary;
use crate::binary::instructions::{displaced, jump_targets};

const LARGEST_PART: u64 = 1 << 20;
/// The cold parts and tail callees that are followed.
const MOST_PARTS: usize = 32;

/// A function, with all the copies of it that have its name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Boundaries {
    pub entries: Vec<u64>,
    /// Its own `ret` instructions. No other function reaches them.
    pub returns: Vec<u64>,
    /// Those of the functions that it ends by jumping to. Their other callers reach them too.
    pub tail_returns: Vec<u64>,
    /// Some call may end elsewhere than at one of its own returns.
    pub has_tail_calls: bool,
    /// Where its direct calls in this binary return to. Not sought if it has only one exit.
    pub direct_sites: Vec<u64>,
}

/// Why the calls of a function cannot be told by its instructions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Untimable {
    /// The names of several functions end as the given one does.
    Ambiguous(Vec<String>),
    /// Its stack pointer changes as its stack grows.
    Go,
    /// An indirect function, which only picks the code to run.
    Resolver,
    /// Its first instruction runs again in each round of a loop.
    StartsWithLoop,
    NeverReturns,
    /// Only a piece that the compiler split off has the name.
    Fragment,
}

impl Names {
    /// `name` is a function's whole name, its last parts, or `LIBRARY+0xADDRESS`. `None` if the
    /// binary has no such function.
    pub fn boundaries(&self, name: &str, library: &str) -> Option<Result<Boundaries, Untimable>> {
        let binary = self.binary.as_deref()?;
        let address = name.split(" via ").next()?.strip_prefix(library);
        let entries = match address.and_then(|rest| rest.strip_prefix("+0x")) {
            Some(hex) => {
                let entry = binary.linked(u64::from_str_radix(hex, 16).ok()?);
                let is_start = self.part_at(binary, entry)?.start == entry
                    && binary.tables().has_frame_at(entry) != Some(true);
                if is_start { Ok(vec![entry]) } else { Err(Untimable::Fragment) }
            }
            None => self.entries_named(name)?,
        };
        Some(entries.and_then(|entries| self.read_exits(binary, &entries)))
    }

    /// For an address to which the function `callee` returns, the instructions by which a thread can
    /// get there without having entered that function. `None` if the caller's code cannot be read.
    pub fn other_ways_to(&self, site: u64, callee: &str, is_direct: bool) -> Option<Vec<u64>> {
        let binary = self.binary.as_deref()?;
        let site = binary.linked(site);
        let caller = self.part_at(binary, site.checked_sub(1)?)?;
        let code = decoded(binary, &caller)?;
        let call =
            code.iter().find(|it| it.next_ip() == site && it.mnemonic() == Mnemonic::Call)?;
        let stub = self.symbols.at(call.near_branch_target()).map(|symbol| symbol.name);
        let is_stub =
            stub.is_some_and(|it| self.symbols.function_name(it) == format!("{callee}@plt"));
        let may_jump_there = |it: &&Instruction| match jump_of(it) {
            Some(Jump::To(target)) => target == site,
            Some(Jump::Computed) => true,
            None => false,
        };
        let mut ways: Vec<u64> = code.iter().filter(may_jump_there).map(Instruction::ip).collect();
        ways.extend((!is_direct && !is_stub).then_some(call.ip()));
        // Exception handlers lie in the caller's cold part, and jump back from there.
        scan(binary, |at, bytes| {
            let is_far_jump = matches!(bytes, [0xe9, ..] | [0x0f, 0x80..=0x8f, ..]);
            if is_far_jump && !caller.contains(&at) {
                ways.extend(
                    (jump_targets(binary.arch, bytes, at).next() == Some(site)).then_some(at),
                );
            }
        });
        Some(ways.into_iter().map(|way| way.wrapping_sub(binary.base)).collect())
    }

    fn entries_named(&self, name: &str) -> Option<Result<Vec<u64>, Untimable>> {
        // Demangling every symbol of a large program would take seconds.
        let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let words: Vec<&str> = words.collect();
        let is_operator = name.contains("operator");
        let likely = self
            .symbols
            .all()
            .filter(|symbol| is_operator || words.iter().any(|word| symbol.name.contains(word)));
        let mut found: Vec<_> =
            likely.map(|it| (self.symbols.function_name(it.name), it)).collect();
        let is_last_part =
            |whole: &str| whole.strip_suffix(name).is_some_and(|it| it.ends_with([':', '.']));
        let has_whole = found.iter().any(|(whole, _)| whole == name);
        found.retain(|(whole, _)| if has_whole { whole == name } else { is_last_part(whole) });
        let mut wholes: Vec<String> = found.iter().map(|(whole, _)| whole.clone()).collect();
        wholes.sort_unstable();
        wholes.dedup();
        let is_go = self.symbols.is_go && wholes.first()?.contains('.');
        found.retain(|(_, symbol)| !is_cold(symbol.name) && !symbol.name.contains(".part."));
        Some(match wholes.len() {
            0 => return None,
            _ if is_go => Err(Untimable::Go),
            2.. => Err(Untimable::Ambiguous(wholes)),
            _ if found.is_empty() => Err(Untimable::Fragment),
            _ => Ok(found.iter().map(|(_, symbol)| symbol.addresses.start).collect()),
        })
    }

    fn read_exits(&self, binary: &Binary, entries: &[u64]) -> Result<Boundaries, Untimable> {
        if entries.iter().any(|&entry| is_resolver(&binary.elf, entry)) {
            return Err(Untimable::Resolver);
        }
        let mut found = Boundaries { entries: entries.into(), ..Boundaries::default() };
        // Each with the entry whose own code it is, unless it is a tail callee's.
        let own = entries.iter().filter_map(|&it| Some((self.part_at(binary, it)?, Some(it))));
        let (mut parts, mut next): (Vec<_>, usize) = (own.collect(), 0);
        while let Some((part, owner)) = parts.get(next).filter(|_| next < MOST_PARTS).cloned() {
            next += 1;
            for instruction in decoded(binary, &part).unwrap_or_default() {
                let at = instruction.ip();
                let has_frame = || binary.tables().has_frame_at(at) == Some(true);
                match jump_of(&instruction) {
                    None if instruction.mnemonic() != Mnemonic::Ret => {}
                    None if owner.is_some() => found.returns.push(at),
                    None => found.tail_returns.push(at),
                    // With its frame in place, it is a `switch`.
                    Some(Jump::Computed) => found.has_tail_calls |= !has_frame(),
                    Some(Jump::To(target)) if Some(target) == owner => {
                        return Err(Untimable::StartsWithLoop);
                    }
                    Some(Jump::To(target)) if parts.iter().any(|it| it.0.contains(&target)) => {}
                    Some(Jump::To(target)) => {
                        let symbol = self.symbols.at(target);
                        let is_own = symbol.map_or_else(has_frame, |it| is_cold(it.name));
                        found.has_tail_calls |= !is_own;
                        parts.extend(
                            self.part_at(binary, target).map(|it| (it, owner.filter(|_| is_own))),
                        );
                    }
                }
            }
        }
        if found.returns.is_empty() && !found.has_tail_calls {
            return Err(Untimable::NeverReturns);
        }
        if found.has_tail_calls || found.returns.len() > 1 {
            scan(binary, |at, bytes| {
                if let &[0xe8, a, b, c, d, _] = bytes
                    && entries
                        .contains(&displaced(at.wrapping_add(5), u32::from_le_bytes([a, b, c, d])))
                {
                    found.direct_sites.push(at.wrapping_add(5));
                }
            });
        }
        let Boundaries { entries, returns, tail_returns, direct_sites, .. } = &mut found;
        let all = [entries, returns, tail_returns, direct_sites].into_iter().flatten();
        all.for_each(|address| *address = address.wrapping_sub(binary.base));
        Ok(found)
    }

    /// A function, or a piece of one that the compiler has moved away.
    fn part_at(&self, binary: &Binary, address: u64) -> Option<Range<u64>> {
        let unwound = || Some(binary.tables().function_at(address)?.addresses.clone());
        self.symbols.at(address).map(|symbol| symbol.addresses).or_else(unwound)
    }
}

enum Jump {
    To(u64),
    Computed,
}

fn jump_of(instruction: &Instruction) -> Option<Jump> {
    match (instruction.mnemonic(), instruction.near_branch_target()) {
        (Mnemonic::Jmp, 0) => Some(Jump::Computed),
        (Mnemonic::Call, _) | (_, 0) => None,
        (_, target) => Some(Jump::To(target)),
    }
}

fn is_cold(symbol: &str) -> bool {
    symbol.ends_with(".cold") || symbol.contains(".cold.")
}

fn decoded(binary: &Binary, part: &Range<u64>) -> Option<Vec<Instruction>> {
    let part = Some(part.clone()).filter(|it| it.end.saturating_sub(it.start) <= LARGEST_PART)?;
    let code = binary.elf.bytes_at(part.clone())?;
    Some(Decoder::with_ip(64, &code, part.start, DecoderOptions::NONE).into_iter().collect())
}

/// Shows the six bytes at every address of the code, whether an instruction starts there or not.
fn scan(binary: &Binary, mut look: impl FnMut(u64, &[u8])) {
    let code = binary.code();
    let code = binary.linked(code.start)..binary.linked(code.end);
    let bytes = binary.elf.bytes_at(code.clone()).unwrap_or_default();
    code.zip(bytes.windows(6)).for_each(|(address, bytes)| look(address, bytes));
}
