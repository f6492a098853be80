//! What each instruction does to the stack pointer and to the registers that a callee must keep.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use crate::unwind::rule::{Cfa, Layout, Rule, Saved};

/// The registers that a function gives back unchanged, with their DWARF numbers.
const KEPT: [(Register, u16); 6] = [
    (Register::RBP, 6),
    (Register::RBX, 3),
    (Register::R12, 12),
    (Register::R13, 13),
    (Register::R14, 14),
    (Register::R15, 15),
];
const RBP: usize = 0;
const RSP_IN_DWARF: u16 = 7;
/// Where the call put the return address.
const RETURN_ADDRESS: i32 = -8;

/// A frame just before an instruction runs. Offsets count from the CFA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct State {
    /// `None` once the stack has been aligned, grown by a variable amount, or switched.
    sp: Option<i32>,
    /// For each of [`KEPT`], the place in the frame that it points to.
    pointers: [Option<i32>; 6],
    callers: [CallersValue; 6],
    thread: Thread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum CallersValue {
    InRegister,
    At(i32),
    Lost,
}

/// A new thread leaves `clone` by clearing the frame pointer, which marks the outermost frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Thread {
    Same,
    AfterSystemCall,
    New,
}

impl State {
    pub const ENTRY: Self = Self {
        sp: Some(RETURN_ADDRESS),
        pointers: [None; 6],
        callers: [CallersValue::InRegister; 6],
        thread: Thread::Same,
    };

    /// Whether the function has put something on the stack that it has not taken off again.
    pub fn has_frame(&self) -> bool {
        self.sp.is_some_and(|sp| sp != RETURN_ADDRESS)
    }

    /// The ABI wants the stack aligned to 16 bytes at a call.
    pub fn is_misaligned(&self) -> bool {
        self.sp.is_some_and(|sp| sp % 16 != 0)
    }

    pub fn has_popped_return_address(&self) -> bool {
        self.sp.is_some_and(|sp| sp > RETURN_ADDRESS)
    }

    /// What holds on both paths. `None` if no compiler would let them meet.
    pub fn join(&self, other: &Self) -> Option<Self> {
        let agreed = |own: Option<i32>, other| own.filter(|_| own == other);
        let joined = Self {
            sp: agreed(self.sp, other.sp),
            pointers: std::array::from_fn(|it| agreed(self.pointers[it], other.pointers[it])),
            callers: std::array::from_fn(|it| match self.callers[it] {
                own if own == other.callers[it] => own,
                _ => CallersValue::Lost,
            }),
            thread: self.thread.min(other.thread),
        };
        let differ = self.sp.zip(other.sp).is_some_and(|(own, other)| own != other);
        (!differ || joined.pointers[RBP].is_some()).then_some(joined)
    }

    pub fn rule(&self) -> Rule {
        if self.thread == Thread::New {
            return Rule::Root;
        }
        let kept = KEPT.iter().map(|&(_, number)| number);
        let mut bases =
            [(RSP_IN_DWARF, self.sp)].into_iter().chain(kept.clone().zip(self.pointers));
        let Some((base, offset)) = bases.find_map(|(base, offset)| Some((base, offset?))) else {
            return Rule::Unknown;
        };
        let saved = |(number, value)| match value {
            CallersValue::InRegister => None,
            CallersValue::At(offset) => Some((number, Saved::At(offset.into()))),
            CallersValue::Lost => Some((number, Saved::Lost)),
        };
        Rule::Frame(Layout {
            cfa: Cfa::Register(base, -i64::from(offset)),
            return_address: Saved::At(RETURN_ADDRESS.into()),
            registers: kept.zip(self.callers).filter_map(saved).collect(),
            interrupts: false,
            has_frame_record: self.pointers[RBP] == Some(-16)
                && self.callers[RBP] == CallersValue::At(-16),
        })
    }

    pub fn after(mut self, instruction: &Instruction) -> Self {
        use Mnemonic::*;
        let (first, second) = (instruction.op0_register(), instruction.op1_register());
        let moved = |from: Option<i32>, by: i64| from?.checked_add(by.try_into().ok()?);
        let operand = (instruction.memory_index() == Register::None)
            .then(|| self.offset_in(instruction.memory_base()))
            .and_then(|base| moved(base, instruction.memory_displacement64() as i64));
        let constant = instruction.try_immediate(1).ok().map(|value| value as i64);
        match instruction.mnemonic() {
            Push | Pushfq => {
                self.sp = moved(self.sp, -8);
                self.save(first, self.sp);
            }
            Pop | Popfq => self.pop(first),
            Leave => {
                self.write(Register::RSP, self.pointers[RBP]);
                self.pop(Register::RBP);
            }
            Add if first == Register::RSP => {
                self.write(first, constant.and_then(|by| moved(self.sp, by)));
            }
            Sub if first == Register::RSP => {
                self.write(first, constant.and_then(|by| moved(self.sp, by.wrapping_neg())));
            }
            Lea => self.write(first, operand),
            Mov if instruction.op0_kind() == OpKind::Memory => self.save(second, operand),
            Mov if instruction.op1_kind() == OpKind::Memory => self.load(first, operand),
            Mov => self.write(first, self.offset_in(second)),
            Xor if first == second && self.starts_thread_by_clearing(first) => {
                self = Self { sp: None, thread: Thread::New, ..Self::ENTRY };
            }
            Syscall => self.thread = self.thread.max(Thread::AfterSystemCall),
            Call if self.thread == Thread::AfterSystemCall => self.thread = Thread::Same,
            Call | Jmp | Cmp | Test | Bt | Nop | Mul | Div | Idiv => {}
            Xchg | Xadd | Mulx => [first, second].into_iter().for_each(|it| self.write(it, None)),
            Cpuid => self.write(Register::RBX, None),
            Enter => self.sp = None,
            _ => self.write(first, None),
        }
        self
    }

    fn starts_thread_by_clearing(&self, register: Register) -> bool {
        matches!(register, Register::EBP | Register::RBP)
            && self.thread == Thread::AfterSystemCall
            && self.callers[RBP] == CallersValue::InRegister
    }

    fn offset_in(&self, register: Register) -> Option<i32> {
        if register == Register::RSP { self.sp } else { self.pointers[kept(register)?] }
    }

    fn save(&mut self, register: Register, at: Option<i32>) {
        // A sample's copy of the stack starts at the stack pointer.
        if let Some((index, at)) = kept(register).zip(at)
            && self.callers[index] == CallersValue::InRegister
            && self.sp.is_some_and(|sp| sp <= at)
        {
            self.callers[index] = CallersValue::At(at);
        }
    }

    fn load(&mut self, register: Register, from: Option<i32>) {
        self.write(register, None);
        if let Some((index, from)) = kept(register).zip(from)
            && self.callers[index] == CallersValue::At(from)
        {
            self.callers[index] = CallersValue::InRegister;
        }
    }

    fn pop(&mut self, register: Register) {
        let top = self.sp;
        self.sp = top.and_then(|top| top.checked_add(8));
        self.load(register, top);
    }

    /// `offset` is where in the frame the new value points.
    fn write(&mut self, register: Register, offset: Option<i32>) {
        if register == Register::RSP {
            self.sp = offset;
        } else if let Some(index) = KEPT.iter().position(|&(kept, _)| kept == widened(register)) {
            self.pointers[index] = offset.filter(|_| register == widened(register));
            if self.callers[index] == CallersValue::InRegister {
                self.callers[index] = CallersValue::Lost;
            }
        }
    }
}

fn kept(register: Register) -> Option<usize> {
    KEPT.iter().position(|&(kept, _)| kept == register)
}

/// The 64-bit register that a write to this one changes.
fn widened(register: Register) -> Register {
    match register {
        Register::EBP => Register::RBP,
        Register::EBX => Register::RBX,
        Register::R12D => Register::R12,
        Register::R13D => Register::R13,
        Register::R14D => Register::R14,
        Register::R15D => Register::R15,
        other => other,
    }
}
