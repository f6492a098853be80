//! One step up from a frame in the code cache, on x86-64.
//!
//! Compiled code keeps no frame pointer, but its frames have a fixed size. An interpreted frame goes
//! by the address of its bytecode, since the interpreter's own code is the same for all methods.

use flamewatch_profile::Time;
use flamewatch_symbols::{
    Arch, Caller, ManagedFrame, Memory as Copy, Registers, Slot, Stop, Suspended, word_in,
};
use hashbrown::HashMap;
use iced_x86::Register;

use super::Vm;
use super::code_cache::{CodeCache, Kind, Role};
use super::emulator::{Code, Ending, Machine};
use super::interpreter::{self as slots, Edge, is_top_of_monitors};
use super::methods::Methods;
use super::x86::Depth;
use crate::NamedFrame;

/// By DWARF number, where the interpreter keeps the method that it enters, and its bytecode pointer.
/// Until there is a frame, the latter holds the caller's stack pointer.
const RBX: u16 = 3;
const R13: u16 = 13;
/// Between a stack pointer and its interpreted frame lie only operands and arguments.
const SEARCHED_WORDS: u64 = 512;

/// What has been read of a running JVM.
#[derive(Default)]
pub struct Walker {
    cache: CodeCache,
    methods: Methods,
    /// By the address of the bytecode, for one sample.
    interpreted: HashMap<u64, NamedFrame>,
    /// 0 until that stub has been generated.
    call_stub_return: u64,
}

#[derive(Clone, Copy)]
struct Frame<'a> {
    vm: Vm<'a>,
    registers: &'a Registers,
    is_interrupted: bool,
    stack: &'a [Copy<'a>],
}

/// What a caller must be able to have called.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Callee {
    Java,
    Stub(Role),
}

impl Walker {
    pub fn start_sample(&mut self, vm: Vm<'_>) {
        self.interpreted.clear();
        if self.call_stub_return == 0 {
            self.call_stub_return = vm.layout.call_stub_return.value(vm.memory).unwrap_or(0);
        }
    }

    pub fn unloaded(&self) -> Option<Time> {
        self.methods.unloading.noticed()
    }

    pub fn step(&mut self, vm: Vm<'_>, at: Suspended<'_>) -> Result<ManagedFrame, Stop> {
        let Suspended { registers, is_interrupted, stack } = at;
        let (at, pc) = (Frame { vm, registers, is_interrupted, stack }, registers.pc);
        let plain = |caller| ManagedFrame { address: at.address(pc), slot: None, caller };
        if pc == self.call_stub_return {
            return Ok(plain(at.fp().ok_or(Stop::Lost).and_then(|fp| at.by_record(fp))));
        }
        let blob = self.cache.at(vm, pc).ok_or(Stop::Lost)?;
        let (code, frame_size) = (Code::new(vm.memory, blob.code.clone()), blob.frame_size);
        let (mut frame, callee) = match &blob.kind {
            Kind::Interpreter(interpreter) => match interpreter.edge_at(pc) {
                Some(Edge::Entry) => (self.entering(at, at.by_entry(code))?, Callee::Java),
                Some(Edge::Exit) => (plain(at.by_exit(code)), Callee::Java),
                None => (self.interpreted(at)?, Callee::Java),
            },
            // The adapters of method handles are compiled methods that have no frame.
            Kind::Compiled(_) if frame_size == 0 => {
                (plain(at.by_stub(code, Role::Other)), Callee::Java)
            }
            Kind::Compiled(_) => (self.compiled(at)?, Callee::Java),
            &Kind::Stub(role) => {
                let caller = match role {
                    Role::Deoptimizes if is_interrupted => Err(Stop::Lost),
                    _ if is_interrupted || frame_size == 0 => at.by_stub(code, role),
                    _ => at.by_depth(Depth { bytes: frame_size - 8, has_saved_fp: true }),
                };
                (plain(caller), Callee::Stub(role))
            }
        };
        if frame.caller.is_ok_and(|caller| !self.can_call(vm, caller.pc, callee)) {
            frame.caller = Err(Stop::Lost);
        }
        Ok(frame)
    }

    /// Outermost first. Code that only passes a call on has none.
    pub fn frames_at(&mut self, vm: Vm<'_>, address: u64) -> Option<Vec<NamedFrame>> {
        if !vm.code.contains(&address) {
            return self.interpreted.get(&address).map(|frame| vec![frame.clone()]);
        }
        if address.wrapping_add(1) == self.call_stub_return {
            return Some(Vec::new());
        }
        let blob = self.cache.at(vm, address)?;
        match &mut blob.kind {
            Kind::Compiled(nmethod) => {
                nmethod.frames_at(vm, &mut self.methods, address).map(Vec::from)
            }
            _ => {
                Some(vec![NamedFrame { function: blob.function.clone(), line: 0, inline_depth: 0 }])
            }
        }
    }

    fn can_call(&mut self, vm: Vm<'_>, pc: u64, callee: Callee) -> bool {
        if pc == self.call_stub_return {
            return true;
        }
        if !vm.code.contains(&pc) {
            return callee != Callee::Java;
        }
        self.cache.at(vm, pc).is_some_and(|blob| match &blob.kind {
            Kind::Compiled(nmethod) => {
                callee != Callee::Java
                    || nmethod.has_scope_at(pc)
                    || nmethod.deopt_handlers.contains(&pc)
                    || nmethod.enters_continuation(vm, &mut self.methods)
            }
            // The frames that replace a compiled one are filled in last.
            Kind::Interpreter(_) => callee != Callee::Stub(Role::Deoptimizes),
            // A virtual thread returns to a stub where its outer frames are still in the heap.
            &Kind::Stub(role) => callee != Callee::Java || role == Role::Upcall,
        })
    }

    fn compiled(&mut self, at: Frame<'_>) -> Result<ManagedFrame, Stop> {
        let (Frame { vm, is_interrupted, .. }, mut pc) = (at, at.registers.pc);
        let blob = self.cache.at(vm, pc).ok_or(Stop::Lost)?;
        let Kind::Compiled(nmethod) = &mut blob.kind else { return Err(Stop::Lost) };
        let mut slot = None;
        if !is_interrupted && nmethod.deopt_handlers.contains(&pc) {
            let original = at.slot(at.registers.sp.wrapping_add(nmethod.original_pc))?;
            (pc, slot) = (original.word, Some(original));
            nmethod.has_scope_at(pc).then_some(()).ok_or(Stop::Lost)?;
        }
        if is_interrupted && pc >= nmethod.stubs && nmethod.has_scopes() {
            // The method has called its own stub, which jumps to the callee.
            let caller = at.by_depth(Depth::NONE).ok().filter(|it| nmethod.has_scope_at(it.pc));
            return Ok(ManagedFrame { address: pc, slot, caller: caller.ok_or(Stop::Lost) });
        }
        let depth = nmethod.depth_at(pc, blob.frame_size, !is_interrupted).ok_or(Stop::Lost)?;
        // A thread can also stop for a safepoint as it returns.
        let can_stop = nmethod.has_scope_at(pc) || nmethod.follows_call(pc) || depth == Depth::NONE;
        (is_interrupted || can_stop).then_some(()).ok_or(Stop::Lost)?;
        // The scope after an epilogue belongs to whatever code lies there.
        let has_frame = depth.bytes + 8 >= blob.frame_size;
        let address = if has_frame { at.address(pc) } else { nmethod.start };
        nmethod.frames_at(vm, &mut self.methods, address).ok_or(Stop::Lost)?;
        Ok(ManagedFrame { address, slot, caller: at.by_depth(depth) })
    }

    fn interpreted(&mut self, at: Frame<'_>) -> Result<ManagedFrame, Stop> {
        let (sp, Some(fp)) = (at.registers.sp, at.fp()) else { return self.search_for_frame(at) };
        match fp.checked_sub(sp).ok_or(Stop::Lost)? {
            slots::MONITORS.. => self.interpreted_at(at, fp),
            0 => self.entering(at, at.by_record(fp).and_then(|caller| at.with_sp_in_r13(caller))),
            _ => self.entering(at, at.by_interpreted(fp)),
        }
    }

    /// The kernel keeps a blocked thread's frame pointer to itself, and C code need not save it.
    fn search_for_frame(&mut self, at: Frame<'_>) -> Result<ManagedFrame, Stop> {
        for index in 0..SEARCHED_WORDS {
            let top = at.slot(at.registers.sp.wrapping_add(8 * index)).map_err(|_| Stop::Lost)?;
            let fp = top.address.wrapping_add(slots::MONITORS);
            if is_top_of_monitors(top.word, fp)
                && let found @ Ok(_) = self.interpreted_at(at, fp)
            {
                return found;
            }
        }
        Err(Stop::Lost)
    }

    fn interpreted_at(&mut self, at: Frame<'_>, fp: u64) -> Result<ManagedFrame, Stop> {
        let slot = |offset| at.slot(fp.wrapping_sub(offset));
        let (saved, owner) = (slot(slots::BYTECODE)?, slot(slots::METHOD)?);
        let pool_cache = slot(slots::POOL_CACHE)?.word;
        let method = self.methods.at(at.vm, owner.word).filter(|it| it.pool_cache() == pool_cache);
        let method = method.ok_or(Stop::Lost)?;
        // The frame only learns the bytecode pointer at a call.
        let pointers = at.registers.get(Arch::X86_64, R13).into_iter().chain([saved.word]);
        let (address, slot) = match pointers.into_iter().find(|it| method.bytecode.contains(it)) {
            Some(address) => (address, saved),
            None if method.bytecode.is_empty() => (method.bytecode.start, owner),
            None => return Err(Stop::Lost),
        };
        let bci = (address - method.bytecode.start) as u32;
        self.interpreted.insert(address, method.frame(Some(bci), 0));
        Ok(ManagedFrame { address, slot: Some(slot), caller: at.by_interpreted(fp) })
    }

    /// A method whose interpreted frame is not complete yet.
    fn entering(
        &mut self,
        at: Frame<'_>,
        caller: Result<Caller, Stop>,
    ) -> Result<ManagedFrame, Stop> {
        let method = at.registers.get(Arch::X86_64, RBX).ok_or(Stop::Lost)?;
        // An entry that needs no frame may use the register for other things.
        let address =
            self.methods.at(at.vm, method).map_or(at.address(at.registers.pc), |method| {
                self.interpreted.insert(method.bytecode.start, method.frame(Some(0), 0));
                method.bytecode.start
            });
        Ok(ManagedFrame { address, slot: None, caller })
    }
}

impl Frame<'_> {
    /// Inside the instruction that is running.
    fn address(&self, pc: u64) -> u64 {
        pc.wrapping_sub((!self.is_interrupted).into())
    }

    fn fp(&self) -> Option<u64> {
        self.registers.frame_pointer(Arch::X86_64)
    }

    fn slot(&self, address: u64) -> Result<Slot, Stop> {
        Ok(Slot { address, word: word_in(self.stack, address).ok_or(Stop::Outside(address))? })
    }

    fn by_depth(&self, Depth { bytes, has_saved_fp }: Depth) -> Result<Caller, Stop> {
        let slot = self.slot(self.registers.sp.wrapping_add(bytes))?;
        let saved_fp = || self.slot(slot.address.wrapping_sub(8)).map(|saved| Some(saved.word));
        let fp = if has_saved_fp { saved_fp()? } else { self.fp() };
        Ok(Caller { pc: slot.word, slot: Some(slot), sp: slot.address.wrapping_add(8), fp })
    }

    fn by_record(&self, fp: u64) -> Result<Caller, Stop> {
        let bytes = fp.checked_sub(self.registers.sp).ok_or(Stop::Lost)?.wrapping_add(8);
        self.by_depth(Depth { bytes, has_saved_fp: true })
    }

    /// The interpreter puts local variables between its caller's frame and its own.
    fn by_interpreted(&self, fp: u64) -> Result<Caller, Stop> {
        let caller = self.by_record(fp)?;
        let sp = self.slot(fp.wrapping_sub(slots::CALLER_SP))?.word;
        (sp > fp).then_some(Caller { sp, ..caller }).ok_or(Stop::Lost)
    }

    fn with_sp_in_r13(&self, caller: Caller) -> Result<Caller, Stop> {
        Ok(Caller { sp: self.registers.get(Arch::X86_64, R13).ok_or(Stop::Lost)?, ..caller })
    }

    fn run(&self, mut code: Code<'_>, is_entry: bool) -> Result<(Ending, Machine<'_>), Stop> {
        Machine::new(self.registers, self.stack).run(&mut code, is_entry).ok_or(Stop::Lost)
    }

    fn by_stub(&self, code: Code<'_>, role: Role) -> Result<Caller, Stop> {
        let (ending, machine) = self.run(code, false)?;
        match (role, ending) {
            // On its way to the interpreter, an adapter has added arguments to its caller's frame.
            (Role::Adapter, Ending::Jump(Some(Register::RCX))) => {
                let sp = machine.get(Register::R13).ok_or(Stop::Lost)?;
                Ok(Caller { sp, ..returning(machine)? })
            }
            (_, Ending::Jump(Some(Register::RBX | Register::R8))) => throwing(&machine),
            _ => returning(machine),
        }
    }

    fn by_entry(&self, code: Code<'_>) -> Result<Caller, Stop> {
        match self.run(code, true)? {
            (Ending::NewFrame, mut machine) => {
                machine.pop().ok();
                self.with_sp_in_r13(returning(machine)?)
            }
            (ending, machine) => leaving_interpreter(ending, machine),
        }
    }

    fn by_exit(&self, code: Code<'_>) -> Result<Caller, Stop> {
        self.run(code, false).and_then(|(ending, machine)| leaving_interpreter(ending, machine))
    }
}

/// The caller of code whose return address is on top of the stack.
fn returning(mut machine: Machine<'_>) -> Result<Caller, Stop> {
    let (pc, slot) = machine.pop()?;
    let sp = machine.get(Register::RSP).ok_or(Stop::Lost)?;
    Ok(Caller { pc, slot, sp, fp: machine.get(Register::RBP) })
}

/// The caller of code that jumps to the handler of an exception, which expects its pc in `rdx`.
fn throwing(machine: &Machine<'_>) -> Result<Caller, Stop> {
    with_pc_in(Register::RDX, machine)
}

/// The interpreter may also return by a jump through a register.
fn leaving_interpreter(ending: Ending, machine: Machine<'_>) -> Result<Caller, Stop> {
    match ending {
        Ending::Jump(Some(Register::RBX)) => throwing(&machine),
        Ending::Jump(Some(register)) => with_pc_in(register, &machine),
        _ => returning(machine),
    }
}

fn with_pc_in(register: Register, machine: &Machine<'_>) -> Result<Caller, Stop> {
    let (pc, sp) = machine.get(register).zip(machine.get(Register::RSP)).ok_or(Stop::Lost)?;
    Ok(Caller { pc, slot: None, sp, fp: machine.get(Register::RBP) })
}
