//! What the kernel lets this process do, found by trying, and the cure for what it does not.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use super::processes::user_name;
use super::{PerfEvent, proc, ptrace};
use crate::{Capabilities, Error, Feature, Limit, Sampler};

const CAP_SYS_PTRACE: u32 = 19;
/// Only there can the tracer resume a system call that it has cut short.
const PTRACE_IS_HARMLESS: bool = cfg!(target_arch = "x86_64");

pub(crate) struct Access {
    /// Why perf events cannot be opened.
    perf: Option<io::Error>,
    kernel_stacks: bool,
    /// No seccomp filter refuses the call.
    ptrace_call: bool,
    /// As it applies to us: 0 lets us trace our user's processes, 1 our descendants, 2 and 3 none.
    yama: i64,
    paranoid: Option<i64>,
}

/// Tries each thing out, which takes a few milliseconds.
pub fn capabilities() -> Capabilities {
    let access = Access::probe();
    let best = access.best_sampler();
    let sampler = best.unwrap_or(Sampler::Perf);
    let allows =
        |&feature: &Feature| best.is_some() && access.feature_limit(feature, sampler).is_none();
    let works = |event: &&PerfEvent| best.is_some() && access.check_event(event, sampler).is_ok();
    let limits = [
        access.perf_limit(),
        access.ptrace_limit(),
        access.attach_limit(),
        access
            .feature_limit(Feature::Kernel, sampler)
            .filter(|_| sampler == Sampler::Perf && best.is_some()),
        access.kernel_names_limit(),
        other_users_limit(),
    ];
    Capabilities {
        sampler: best,
        features: Feature::ALL.into_iter().filter(allows).collect(),
        events: PerfEvent::ALL.iter().filter(works).map(|event| event.name).collect(),
        attach: best.is_some() && (sampler == Sampler::Perf || access.yama == 0),
        limits: limits.into_iter().flatten().collect(),
    }
}

impl Access {
    pub fn probe() -> Self {
        let yama = proc::sysctl("kernel/yama/ptrace_scope").unwrap_or(0);
        Self {
            perf: PerfEvent::DEFAULT.probe(false).err(),
            kernel_stacks: PerfEvent::DEFAULT.probe(true).is_ok(),
            ptrace_call: ptrace::is_callable(),
            yama: if yama < 3 && may_trace_anyone() { 0 } else { yama },
            paranoid: proc::sysctl("kernel/perf_event_paranoid"),
        }
    }

    pub fn best_sampler(&self) -> Option<Sampler> {
        match self.perf {
            None => Some(Sampler::Perf),
            Some(_) => self.may_fall_back().then_some(Sampler::Ptrace),
        }
    }

    /// Whether ptrace may take over without being asked for.
    pub fn may_fall_back(&self) -> bool {
        PTRACE_IS_HARMLESS && self.ptrace_limit().is_none()
    }

    pub fn check_sampler(&self, sampler: Sampler) -> Result<(), Error> {
        let limit = match sampler {
            Sampler::Perf => {
                let is_optional = !PTRACE_IS_HARMLESS && self.ptrace_limit().is_none();
                let said = |limit| saying("Perf events are refused.", limit);
                self.perf_limit().map(|limit| if is_optional { limit } else { said(limit) })
            }
            Sampler::Ptrace => self.ptrace_limit(),
        };
        refuse(limit)
    }

    pub fn check_event(&self, event: &PerfEvent, sampler: Sampler) -> Result<(), Error> {
        let name = event.name;
        if event.is_clock() {
            return Ok(());
        }
        if sampler == Sampler::Ptrace {
            let effect = format!("The event {name} needs the perf sampler.");
            return refuse(self.perf_limit().map(|limit| saying(&effect, limit)))
                .and(Err(Error::Setting(format!("{effect} Leave out --sampler."))));
        }
        if event.is_in_kernel() && !self.kernel_stacks {
            let effect =
                format!("The event {name} happens in the kernel, which cannot be sampled.");
            return refuse(Some(saying(&effect, self.kernel_limit())));
        }
        event.probe(false).map_err(|_| {
            Error::NotAllowed(format!(
                "This machine cannot sample the event {name}. Virtual machines often have no \
                 hardware counters. Leave out --event, or see `flamewatch doctor` for the others."
            ))
        })
    }

    pub fn feature_limit(&self, feature: Feature, sampler: Sampler) -> Option<Limit> {
        match (feature, sampler) {
            (Feature::Kernel, Sampler::Ptrace) => Some(Limit {
                effect: "Stacks end where the kernel begins.".into(),
                cause: "Only the perf sampler sees into the kernel.".into(),
                command: self.perf_limit().and_then(|limit| limit.command),
            }),
            (Feature::Kernel, _) if !self.kernel_stacks => Some(self.kernel_limit()),
            _ => None,
        }
    }

    pub fn check_process(&self, pid: u32, sampler: Sampler) -> Result<(), Error> {
        let wrong = |problem: String| Err(Error::Target(problem));
        let stat = proc::stat(pid).filter(|stat| !stat.process_is_gone());
        let Some((stat, status)) = stat.zip(proc::Status::of(pid)) else {
            return wrong(format!(
                "No process has the pid {pid}. It may have exited: check with `ps`."
            ));
        };
        let name = format!("Process {pid} ({})", stat.name.escape_debug());
        if let Some(leader) = status.last_number("Tgid").filter(|&leader| leader != pid) {
            return wrong(format!("{pid} is a thread. Give the pid of its process, {leader}."));
        }
        if stat.is_kernel_thread {
            return wrong(format!("{name} is a kernel thread. Pick a program."));
        }
        if pid == std::process::id() {
            return wrong(format!("{name} is this flamewatch. Record it from a second one."));
        }
        let live_thread = proc::tids(pid).pop().unwrap_or(pid);
        let maps = File::open(format!("/proc/{live_thread}/maps"));
        if maps.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
            let why = match status.last_number("Uid") {
                Some(uid) if uid == nix::unistd::geteuid().as_raw() => "is privileged".into(),
                uid => format!("belongs to {}", user_name(uid.unwrap_or(0))),
            };
            return Err(Error::NotAllowed(format!("{name} {why}. {}", privilege_cure())));
        }
        if sampler == Sampler::Perf {
            return Ok(());
        }
        if let Some(tracer @ 1..) = status.last_number("TracerPid") {
            let cure = "Detach that debugger or recorder first.";
            return Err(Error::NotAllowed(format!("{name} is traced by process {tracer}. {cure}")));
        }
        let effect = format!("{name} cannot be traced.");
        refuse(self.attach_limit().filter(|_| !is_descendant(pid)).map(|it| saying(&effect, it)))
    }

    pub fn perf_limit(&self) -> Option<Limit> {
        let error = self.perf.as_ref()?;
        let (cause, command) = match self.paranoid {
            None => (format!("This kernel has no perf events ({error})."), None),
            Some(level @ 3..) if error.raw_os_error() == Some(libc::EACCES) => (
                format!("kernel.perf_event_paranoid is {level}, which keeps perf events for root."),
                Some("sudo sysctl kernel.perf_event_paranoid=1"),
            ),
            Some(_) => (
                format!("A container or sandbox refuses perf_event_open: {error}."),
                Some("docker run --cap-add PERFMON --cap-add SYS_PTRACE IMAGE"),
            ),
        };
        let effect = if self.ptrace_limit().is_some() {
            "Nothing can be recorded."
        } else if PTRACE_IS_HARMLESS {
            "Samples are taken with ptrace, which slows the program more, and gives \
             200 samples a second, rough thread states, no kernel stacks and no other events."
        } else {
            "Only `--sampler ptrace` can record. On this architecture it can cut the program's \
             reads, writes and waits short."
        };
        Some(Limit { effect: effect.into(), cause, command: command.map(Into::into) })
    }

    fn ptrace_limit(&self) -> Option<Limit> {
        let effect = "There is no ptrace sampler, and blocked time has no stacks.";
        let refused = || Limit {
            effect: effect.into(),
            cause: "A container or sandbox refuses ptrace.".into(),
            command: Some("docker run --cap-add SYS_PTRACE IMAGE".into()),
        };
        (!self.ptrace_call)
            .then(refused)
            .or_else(|| (self.yama >= 2).then(|| self.yama_limit(effect)))
    }

    fn attach_limit(&self) -> Option<Limit> {
        let effect = match self.perf {
            None => "Blocked time has stacks only in programs that flamewatch launches.",
            Some(_) => "Only programs that flamewatch launches can be recorded.",
        };
        (self.yama == 1).then(|| self.yama_limit(effect))
    }

    fn yama_limit(&self, effect: &str) -> Limit {
        // Level 3 holds until the next boot.
        let command = (self.yama < 3).then(|| "sudo sysctl kernel.yama.ptrace_scope=0".into());
        let cause = format!("kernel.yama.ptrace_scope is {}.", self.yama);
        Limit { effect: effect.into(), cause, command }
    }

    fn kernel_limit(&self) -> Limit {
        Limit {
            effect: "Stacks end where the kernel begins.".into(),
            cause: format!("kernel.perf_event_paranoid is {}.", self.paranoid.unwrap_or(2)),
            command: Some("sudo sysctl kernel.perf_event_paranoid=1".into()),
        }
    }

    fn kernel_names_limit(&self) -> Option<Limit> {
        let symbols =
            BufReader::new(File::open("/proc/kallsyms").ok().filter(|_| self.kernel_stacks)?);
        let first_code = symbols.lines().map_while(Result::ok).find(|line| line.contains(" T "))?;
        first_code.starts_with("0000000000000000").then(|| Limit {
            effect: "Kernel functions have no names.".into(),
            cause: "kernel.kptr_restrict hides their addresses.".into(),
            command: Some("sudo sysctl kernel.kptr_restrict=0".into()),
        })
    }
}

fn other_users_limit() -> Option<Limit> {
    (!may_trace_anyone()).then(|| Limit {
        effect: "Other users' processes cannot be recorded.".into(),
        cause: "That takes the CAP_SYS_PTRACE capability.".into(),
        command: Some(match nix::unistd::geteuid().is_root() {
            true => "docker run --cap-add SYS_PTRACE IMAGE".into(),
            false => "sudo \"$(command -v flamewatch)\"".into(),
        }),
    })
}

pub(super) fn privilege_cure() -> &'static str {
    match nix::unistd::geteuid().is_root() {
        true => "Recording it takes CAP_SYS_PTRACE: start the container with --cap-add SYS_PTRACE.",
        false => "Run flamewatch with sudo to record it.",
    }
}

fn may_trace_anyone() -> bool {
    let status = proc::Status::of(std::process::id());
    let capabilities = status.and_then(|it| it.mask("CapEff"));
    capabilities.is_some_and(|bits| bits >> CAP_SYS_PTRACE & 1 == 1)
}

fn is_descendant(pid: u32) -> bool {
    let mut line = std::iter::successors(Some(pid), |&pid| Some(proc::stat(pid)?.parent));
    line.any(|ancestor| ancestor == std::process::id())
}

fn saying(effect: &str, limit: Limit) -> Limit {
    Limit { effect: effect.into(), ..limit }
}

fn refuse(limit: Option<Limit>) -> Result<(), Error> {
    limit.map_or(Ok(()), |limit| Err(Error::NotAllowed(limit.to_string())))
}
