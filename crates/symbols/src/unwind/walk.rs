//! One walk up a stack.

use super::calls::Origin;
use super::registers::{Memory, Registers, word_in};
use super::rule::{Cfa, Position, Rule, Step, Stop};
use super::sites::{Site, Sites};
use super::{Chain, Code, Edge, MOST_FRAMES, ManagedFrame, StackFrame, Suspended, WalkEnd, v8};
use crate::{Arch, Binary};

/// A function that calls nothing may use this many bytes below the stack pointer.
const RED_ZONE: u64 = 128;
const SEARCHED_WORDS: usize = 256;

pub(super) struct Walk<'a, 'b> {
    arch: Arch,
    sites: &'a mut Sites,
    memory: &'a [Memory<'a>],
    code_at: &'a dyn Fn(u64) -> Option<Code<'b>>,
    frames: &'a mut Vec<StackFrame>,
    /// The least that any step must show.
    proof: Proof,
}

/// The kind of call that a return address must follow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Proof {
    Any,
    /// One that can lead to the callee, perhaps through a pointer or through tail calls.
    Possible,
    /// One that names the callee, or a function that jumps to it.
    Direct,
}

#[derive(Clone, Copy)]
enum Place<'b> {
    /// With the linked address of the running instruction.
    In(&'b Binary, u64, Site),
    Opaque,
    PythonTrampoline,
    Managed(ManagedFrame),
}

type Found<'b> = Result<(Position, Place<'b>), Stop>;

impl<'a, 'b> Walk<'a, 'b> {
    pub fn new(
        arch: Arch,
        sites: &'a mut Sites,
        memory: &'a [Memory<'a>],
        code_at: &'a dyn Fn(u64) -> Option<Code<'b>>,
        frames: &'a mut Vec<StackFrame>,
    ) -> Self {
        Self { arch, sites, memory, code_at, frames, proof: Proof::Any }
    }

    pub fn up_from_leaf(mut self, registers: &Registers) -> WalkEnd {
        let at = Position::interrupted(*registers);
        let place = self.place_of(&at);
        self.record(&at, place.unwrap_or(Place::Opaque));
        place.map_or(WalkEnd::Lost, |place| self.run(at, place))
    }

    pub fn up_from_edge(mut self, at: &Position, needs_direct_call: bool) -> WalkEnd {
        self.proof = if needs_direct_call { Proof::Direct } else { Proof::Possible };
        self.place_of(at).map_or(WalkEnd::Lost, |place| self.run(*at, place))
    }

    /// `None` unless it reaches the root.
    pub fn along_chain(
        mut self,
        at: &Position,
        leaf: &Registers,
        mut chain: &[u64],
    ) -> Option<Chain> {
        // The records that the copy holds tell which part of the chain lies beyond it.
        let (mut record, wanted) = (leaf.frame_pointer(self.arch)?, at.registers);
        while record != wanted.frame_pointer(self.arch)? {
            let word = |address| word_in(self.memory, address);
            let (&return_address, rest) = chain.split_first()?;
            (word(record.wrapping_add(8))? == return_address).then_some(())?;
            (record, chain) = (word(record)?, rest);
        }
        let (mut place, mut told) = (self.place_of(at).ok()?, Chain::Named);
        for &return_address in chain {
            match (place, self.rule_of(place)) {
                (_, Rule::Frame(layout)) if layout.has_frame_record && !layout.interrupts => {}
                (Place::Opaque, _) => {}
                _ => return None,
            }
            let caller = Position::returning_to(self.arch, return_address, 0);
            (_, place) = self.check(Ok(caller), place, Proof::Possible).ok()?;
            self.record(&caller, place);
            if self.is_interpreter(place) {
                told = Chain::Interpreted;
            }
            if *self.rule_of(place) == Rule::Root {
                return Some(told);
            }
        }
        None
    }

    fn run(&mut self, mut at: Position, mut place: Place<'b>) -> WalkEnd {
        // Every frame but an interrupted one takes stack, so a longer walk is going round.
        let words: usize = self.memory.iter().map(|copy| copy.bytes.len() / 8).sum();
        let most = MOST_FRAMES.min(self.frames.len() + words + 1);
        while *self.rule_of(place) != Rule::Root {
            match self.caller_of(&at, place).and_then(|caller| self.if_nameable(caller)) {
                Ok(caller) if self.frames.len() < most => {
                    self.record_frame_of_handler(&at, place, &caller.0);
                    (at, place) = caller;
                }
                Err(Stop::Outside(address)) => {
                    return WalkEnd::Outside(Box::new(Edge { address, position: at }));
                }
                _ => return WalkEnd::Lost,
            }
            self.record(&at, place);
            self.proof = self.proof.min(Proof::Possible);
        }
        WalkEnd::Root
    }

    /// An interpreter's frame that the copy ends in is left to a copy that holds its function.
    fn if_nameable(&self, (at, place): (Position, Place<'b>)) -> Found<'b> {
        let fp = at.registers.frame_pointer(self.arch).filter(|_| self.is_interpreter(place));
        match fp
            .map(v8::lowest_word)
            .filter(|&low| word_in(self.memory, low.wrapping_add(8)).is_none())
        {
            Some(low) => Err(Stop::Outside(low)),
            None => Ok((at, place)),
        }
    }

    /// A bytecode's handler runs in its function's frame, which a step by the frame pointer passes.
    fn record_frame_of_handler(&mut self, at: &Position, place: Place<'b>, caller: &Position) {
        if let (Place::In(..), true) = (place, at.interrupted)
            && let Some(fp) = at.registers.frame_pointer(self.arch)
            && caller.registers.sp > fp
        {
            self.frames.extend(v8::interpreted_frame(fp, self.memory, self.code_at));
        }
    }

    fn is_interpreter(&self, place: Place<'b>) -> bool {
        matches!(place, Place::In(binary, address, _) if self.sites.is_interpreter(binary, address))
    }

    fn record(&mut self, at: &Position, place: Place<'b>) {
        if let (Place::In(binary, address, _), false) = (place, at.interrupted)
            && let Some(fp) = at.registers.frame_pointer(self.arch)
            && let Some(frame) = v8::interpreted_frame(fp, self.memory, self.code_at)
        {
            self.sites.add_interpreter(binary, address);
            return self.frames.push(frame);
        }
        let (address, slot) = match place {
            // Nothing called a trampoline: its first instruction is the return address.
            Place::In(.., Site { origin: Some(Origin::Signal | Origin::Context), .. }) => {
                (at.registers.pc, at.slot)
            }
            Place::Managed(frame) => (frame.address, frame.slot.or(at.slot)),
            _ => (at.address(), at.slot),
        };
        self.frames.push(StackFrame { address, slot });
    }

    fn caller_of(&mut self, at: &Position, place: Place<'b>) -> Found<'b> {
        let step = Step { arch: self.arch, at, memory: self.memory };
        let (binary, address, site) = match place {
            Place::In(binary, address, site) => (binary, address, site),
            Place::PythonTrampoline if self.arch == Arch::X86_64 => {
                return self.leave_python_trampoline(&step);
            }
            Place::Managed(frame) => {
                let caller = frame.caller.map(|caller| caller.position(self.arch));
                return self.check(caller, place, Proof::Possible);
            }
            _ => return self.check(step.by_frame_pointer(), place, Proof::Possible),
        };
        let caller = match self.sites.rule(site) {
            Rule::Frame(layout) => step.by_layout(layout),
            Rule::SignalReturn => step.by_signal_context(),
            Rule::Root | Rule::Unknown => Err(Stop::Lost),
        };
        // Hand-written tables are often wrong between calls, where no exception tests them.
        let is_doubtful = site.is_inferred || at.interrupted;
        let proof = if is_doubtful { Proof::Possible } else { Proof::Any };
        let stop = match self.check(caller, place, proof) {
            Err(stop @ (Stop::Lost | Stop::UnknownRegister)) => stop,
            Err(Stop::Outside(wanted)) if is_in_red_zone(at, wanted) => {
                return self.search_for_saved_sp(at, place, wanted);
            }
            outcome => return outcome,
        };

        let frames = (!site.is_inferred).then(|| binary.tables().inferred_around(binary, address));
        if let Some(Rule::Frame(layout)) = frames.flatten().map(|frames| frames.rule_at(address))
            && self.agrees_on_frame_record(site, layout.has_frame_record)
            && let outcome @ (Ok(_) | Err(Stop::Outside(_))) =
                self.check(step.by_layout(&layout), place, Proof::Possible)
        {
            return outcome;
        }
        match stop {
            Stop::UnknownRegister => self.search_for_frame_record(&step, place),
            _ if site.is_inferred => self.check(step.by_frame_pointer(), place, proof),
            _ => Err(stop),
        }
    }

    /// The cold part of a function starts with its frame in place, which its code does not show.
    fn agrees_on_frame_record(&self, site: Site, has_frame_record: bool) -> bool {
        match self.sites.rule(site) {
            Rule::Frame(layout) if layout.has_frame_record => has_frame_record,
            Rule::Frame(layout) => matches!(layout.cfa, Cfa::Register(..)) || has_frame_record,
            _ => true,
        }
    }

    /// A trampoline pushes one word: padding in CPython 3.12, and later the frame pointer.
    fn leave_python_trampoline(&mut self, step: &Step<'_>) -> Found<'b> {
        let (registers, place) = (step.at.registers, Place::PythonTrampoline);
        if step.at.interrupted
            && let found @ Ok((_, Place::In(..))) =
                self.check(step.by_return_address_at(registers.sp), place, Proof::Possible)
        {
            return found;
        }
        let caller = match registers.frame_pointer(self.arch) {
            Some(fp) if fp == registers.sp => step.by_frame_record(fp),
            _ => step.by_return_address_at(registers.sp.wrapping_add(8)),
        };
        self.check(caller, place, Proof::Possible)
    }

    /// For a frame of variable size in a blocked thread, whose frame pointer the kernel keeps to
    /// itself. A function's variables may hold stale return addresses, so only a direct call counts.
    fn search_for_frame_record(&mut self, step: &Step<'_>, place: Place<'b>) -> Found<'b> {
        if !matches!(self.rule_of(place), Rule::Frame(layout) if layout.has_frame_record) {
            return Err(Stop::Lost);
        }
        let mut record = step.at.registers.sp;
        loop {
            let caller = step.by_frame_record(record).map_err(|_| Stop::Lost)?;
            if let found @ Ok(_) = self.check(Ok(caller), place, Proof::Direct) {
                return found;
            }
            record = record.checked_add(8).ok_or(Stop::Lost)?;
        }
    }

    /// No sample holds what lies below the stack pointer, where OpenSSL's SHA-2 keeps its caller's
    /// stack pointer. But its frame has the same word too, and only that one leads to its caller.
    fn search_for_saved_sp(&mut self, at: &Position, place: Place<'b>, wanted: u64) -> Found<'b> {
        let Rule::Frame(layout) = self.rule_of(place).clone() else { return Err(Stop::Lost) };
        let own = *self.memory.first().ok_or(Stop::Lost)?;
        for bytes in own.bytes.chunks_exact(8).take(SEARCHED_WORDS) {
            let memory = [Memory { start: wanted, bytes }, own];
            let caller = Step { arch: self.arch, at, memory: &memory }.by_layout(&layout);
            if let found @ Ok(_) = self.check(caller, place, Proof::Direct) {
                return found;
            }
        }
        Err(Stop::Lost)
    }

    /// Lets a caller pass if its code shows that it can have called `callee`.
    fn check(
        &mut self,
        caller: Result<Position, Stop>,
        callee: Place<'b>,
        proof: Proof,
    ) -> Found<'b> {
        let (caller, proof) = (caller?, proof.max(self.proof));
        let place = self.place_of(&caller)?;
        let passes = match place {
            _ if caller.interrupted => true,
            Place::In(binary, _, site) => match site.origin {
                None => false,
                Some(Origin::CallTo(_)) if proof == Proof::Any => true,
                Some(Origin::CallTo(target)) => self.leads_to(binary, target, callee, proof),
                Some(_) => proof < Proof::Direct,
            },
            Place::Opaque | Place::PythonTrampoline | Place::Managed(_) => proof < Proof::Direct,
        };
        if passes { Ok((caller, place)) } else { Err(Stop::Lost) }
    }

    fn leads_to(&mut self, binary: &Binary, target: u64, callee: Place<'b>, proof: Proof) -> bool {
        let callee = match callee {
            Place::In(own, _, Site { function, .. }) if std::ptr::eq(own, binary) => match function
            {
                Some(start) if start == target => return true,
                Some(start) => Some(start),
                None => return proof < Proof::Direct,
            },
            _ => None,
        };
        // A function that can jump anywhere proves nothing about this callee.
        self.sites.may_lead_to(binary, target, callee)
            && (proof < Proof::Direct || !self.sites.may_lead_to(binary, target, None))
    }

    fn place_of(&mut self, at: &Position) -> Result<Place<'b>, Stop> {
        Ok(match (self.code_at)(at.address()).ok_or(Stop::Lost)? {
            Code::In(binary, relative) => {
                let address = binary.linked(relative);
                let pc = address.wrapping_add((!at.interrupted).into());
                Place::In(binary, address, self.sites.at(binary, pc, at.interrupted))
            }
            Code::Opaque | Code::Bytecode(_) => Place::Opaque,
            Code::PythonTrampoline => Place::PythonTrampoline,
            Code::Managed(code) => Place::Managed(code.step(Suspended {
                registers: &at.registers,
                is_interrupted: at.interrupted,
                stack: self.memory,
            })?),
        })
    }

    fn rule_of(&self, place: Place<'b>) -> &Rule {
        match place {
            Place::In(.., site) => self.sites.rule(site),
            Place::Opaque | Place::PythonTrampoline | Place::Managed(_) => &Rule::Unknown,
        }
    }
}

fn is_in_red_zone(at: &Position, address: u64) -> bool {
    at.interrupted && (1..=RED_ZONE).contains(&at.registers.sp.wrapping_sub(address))
}
