//! A runtime whose frames lie on the thread's own stack, while one sample is unwound and named.

use std::cell::RefCell;
use std::ops::Range;

use flamewatch_profile::Time;
use flamewatch_symbols::{Code, ManagedCode, ManagedFrame, Stop, Suspended};

use crate::{Memory, NamedFrame, Runtime, Runtimes};

#[derive(Clone, Copy, Debug)]
pub struct Times {
    pub sampled: Time,
    /// No read for this sample is earlier.
    pub read: Time,
}

pub struct Managed {
    base: u64,
    runtime: RefCell<Box<dyn Runtime>>,
    memory: Box<dyn Memory>,
    code: Range<u64>,
}

impl Runtimes {
    /// Takes out the runtime that generates code, if there is one, until [`Self::give_back`].
    pub fn lend(&mut self, memory: Box<dyn Memory>, times: Times) -> Option<Managed> {
        let mut all = self.found.iter_mut().enumerate();
        let (index, code) =
            all.find_map(|(index, it)| Some((index, it.1.managed_code(&*memory, times)?)))?;
        let (base, runtime) = self.found.remove(index);
        self.has_managed_code = true;
        Some(Managed { base, runtime: RefCell::new(runtime), memory, code })
    }

    pub fn give_back(&mut self, managed: Option<Managed>) {
        self.found.extend(managed.map(|it| (it.base, it.runtime.into_inner())));
    }

    /// Such code is only understood while its process lives, so its samples should not wait.
    pub fn has_managed_code(&self) -> bool {
        self.has_managed_code
    }
}

impl Managed {
    pub fn code_at(&self, address: u64) -> Option<Code<'_>> {
        self.code.contains(&address).then_some(Code::Managed(self))
    }

    /// The frames, outermost first, that an address of this sample's walk stands for.
    pub fn frames_at(&self, address: u64) -> Option<Vec<NamedFrame>> {
        self.runtime.borrow_mut().frames_at(&*self.memory, address)
    }
}

impl ManagedCode for Managed {
    fn step(&self, at: Suspended<'_>) -> Result<ManagedFrame, Stop> {
        self.runtime.borrow_mut().step(&*self.memory, at)
    }
}
