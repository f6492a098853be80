//! Asks a process's runtimes about their code and their threads.

use flamewatch_profile::Time;
use flamewatch_runtimes::{Capture, Managed, Memory, NameQuery, Times};

use crate::tasks::{LONGEST_NAME, Process};
use crate::{Assembler, Host, UserStack};

/// It must be given back.
pub(crate) fn borrow_machine(
    host: &dyn Host,
    process: &mut Process,
    tid: u32,
    sampled: Time,
) -> Option<Managed> {
    let (memory, times) = access(host, process, tid, sampled)?;
    process.runtimes.lend(memory, times)
}

/// The thread may have exited since its sample, so another one is asked first.
fn access(
    host: &dyn Host,
    process: &Process,
    tid: u32,
    sampled: Time,
) -> Option<(Box<dyn Memory>, Times)> {
    let oldest = *process.tids.first().filter(|_| !process.runtimes.is_empty())?;
    let times = Times { sampled, read: host.now().max(sampled) };
    Some((Box::new([host.memory(oldest)?, host.memory(tid)?]), times))
}

impl<H: Host> Assembler<H> {
    /// A process goes by its main thread, which therefore keeps the kernel's name.
    pub(crate) fn take_thread_name(
        &mut self,
        tid: u32,
        user: Option<&UserStack>,
        capture: Option<&Capture>,
    ) -> Option<()> {
        let thread = self.threads.get_mut(&tid).filter(|thread| thread.pid != tid)?;
        let process = self.processes.get_mut(&thread.pid)?;
        let (memory, times) = access(&self.host, process, tid, self.rows.now())?;
        let cut_name = thread.name.get(..LONGEST_NAME).filter(|_| thread.is_name_cut);
        let query = NameQuery { sp: user?.registers.sp, cut_name, capture, times };
        let name = process.runtimes.iter_mut().find_map(|it| it.thread_name(&*memory, &query))?;
        thread.is_name_cut = false;
        (name != thread.name).then(|| self.rename(tid, name))
    }
}
