//! Starts a program in two steps, so that a sampler can get hold of it before its first instruction.

#![allow(unsafe_code)]

mod child;
mod family;
mod hold;
mod node;
pub(super) mod preload;
mod relay;
mod signals;
mod terminal;

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString, c_char};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write, pipe};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use flamewatch_annotate::channel::VARIABLE;
use flamewatch_assemble::{Kind, Trouble};

pub use self::child::Child;
pub(crate) use self::family::Family;
use self::hold::Hold;
pub(super) use self::relay::relay_if_asked;
pub use self::signals::was_ignored_at_start;
pub(super) use self::signals::{keep_exit_statuses, remember_signals};
use super::{OPEN_FILE_LIMIT, privilege, spawn};
use crate::control::Control;
use crate::plan::Plan;
use crate::{Error, Feature, Launch, Sampler, Stdio, User};

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// A forked child that waits to run its program. Dropping it unopened makes the child exit.
pub(crate) struct Gate {
    child: Child,
    launch: Launch,
    /// `None` once opened.
    go: Option<PipeWriter>,
    /// Gets a byte once the child waits, and then the step and the errno of a failure. It is closed
    /// by a successful `exec`.
    failure: PipeReader,
    /// The command's file, if it was found.
    program: Option<PathBuf>,
    /// Why Node.js is left without some of the options that name its code.
    node_trouble: Option<Trouble>,
}

#[derive(Clone, Copy)]
enum Step {
    Streams,
    User,
    Folder,
    Exec,
}

/// All that the child needs, made beforehand: it must not allocate, since another thread may have
/// held the allocator's lock at the fork.
struct Recipe<'a> {
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    cwd: Option<CString>,
    user: Option<&'a User>,
    /// For input and for output.
    streams: Option<[RawFd; 2]>,
    open_file_limit: Option<(u64, u64)>,
    signals: &'static signals::Inherited,
    /// The process whose children may trace it.
    tracers_parent: Option<u32>,
    /// Both ends.
    go: [RawFd; 2],
    failure: RawFd,
}

impl Gate {
    /// `recorder` is the id of whoever takes the program's annotations.
    pub fn fork(launch: &Launch, plan: &Plan, recorder: Option<u64>) -> Result<Self, Error> {
        if launch.command.first().is_none_or(|program| program.is_empty()) {
            return Err(Error::Setting("The command is empty. Name a program to run.".into()));
        }
        let arguments: Vec<_> = launch.command.iter().map(c_string).collect::<Result<_, _>>()?;
        let failed = |cause| Error::system("start the program", cause);
        let mut variables = variables(launch);
        let program = find_program(launch, variables.get(OsStr::new("PATH")));
        if let Some(id) = recorder {
            variables.insert(OsStr::from_bytes(VARIABLE.to_bytes()).into(), id.to_string().into());
        }
        let mut node_trouble = None;
        if plan.has(Feature::Jit) {
            let mut options =
                variables.get(OsStr::new(node::VARIABLE)).cloned().unwrap_or_default();
            node_trouble = node::add_option(launch, program.as_deref(), &mut options);
            variables.extend((!options.is_empty()).then(|| (node::VARIABLE.into(), options)));
        }
        let environment = environment(variables)?;
        let ((wait, go), (mut failure, report)) =
            (pipe().map_err(failed)?, pipe().map_err(failed)?);
        let captured = match launch.stdio {
            Stdio::Inherit => None,
            Stdio::Capture(size) => {
                keep_exit_statuses();
                let (output, writer) =
                    terminal::open(size, launch.run_as.as_ref()).map_err(failed)?;
                let output = relay::start(output).map_err(failed)?;
                Some((File::open("/dev/null").map_err(failed)?, (output, writer)))
            }
        };
        let recipe = Recipe {
            arguments: pointers(&arguments),
            environment: pointers(&environment),
            cwd: launch.cwd.as_ref().map(c_string).transpose()?,
            user: launch.run_as.as_ref(),
            streams: captured
                .as_ref()
                .map(|(input, (_, output))| [input.as_raw_fd(), output.as_raw_fd()]),
            open_file_limit: OPEN_FILE_LIMIT.get().copied().flatten(),
            signals: signals::inherited(),
            tracers_parent: (plan.sampler == Sampler::Ptrace).then(std::process::id),
            go: [wait.as_raw_fd(), go.as_raw_fd()],
            failure: report.as_raw_fd(),
        };
        keep_exit_statuses();
        // SAFETY: the child only runs `Recipe::run`, which is fit for a fork of a threaded process.
        let pid = match unsafe { libc::fork() } {
            // SAFETY: this is the new child, and the recipe's strings and files are still alive.
            0 => unsafe { recipe.run() },
            -1 => return Err(failed(io::Error::last_os_error())),
            pid => pid as u32,
        };
        let child = Child::new(pid, captured.map(|(_, (output, _))| output));
        let reaped = child.clone();
        spawn("reaper", move || reaped.reap())?;
        drop(report);
        failure.read_exact(&mut [0]).ok();
        Ok(Self { child, launch: launch.clone(), go: Some(go), failure, program, node_trouble })
    }

    /// Says what will be missing from the recording, and starts to watch for its end.
    pub fn follow(&self, plan: &Plan, control: &Arc<Control>) -> Result<Family, Error> {
        let complain = |trouble| control.post(0, 0, Kind::Trouble(trouble, 1));
        if let Some(trouble) = self.node_trouble {
            complain(trouble);
        }
        // Its perf events would start at the `exec` that closes them, and so report nothing.
        if plan.sampler == Sampler::Perf && self.is_privileged() {
            complain(Trouble::PrivilegedProgram);
        }
        let has_map = plan.has(Feature::Jit) && self.node_trouble != Some(Trouble::NodeCodeCache);
        let has_logs = has_map && plan.removes_perf_maps;
        let logs = has_logs.then(|| node::Logs::new(&self.launch));
        Family::follow(plan, control, self.child.clone(), logs)
    }

    pub fn pid(&self) -> u32 {
        self.child.pid()
    }

    /// Lets the program start, and waits to hear whether it did. `once_loaded` is told whether the
    /// program is held for it. If it fails, the program is killed.
    pub fn open(
        mut self,
        once_loaded: Option<impl FnOnce(bool) -> Result<(), Error>>,
    ) -> Result<Child, Error> {
        // A program that is traced gains no privileges.
        let is_to_hold = once_loaded.is_some() && !self.is_privileged();
        let (mut hold, mut report) =
            (is_to_hold.then(|| Hold::seize(self.pid())).flatten(), Vec::new());
        self.go.take().and_then(|mut go| go.write_all(&[1]).ok());
        hold.take_if(|hold| !hold.until_loaded());
        self.failure.read_to_end(&mut report).ok();
        let outcome = match report[..] {
            [step, errno] => Err(explain(&self.launch, step, errno.into())),
            _ => once_loaded.map_or(Ok(()), |prepare| prepare(hold.is_some())),
        };
        if outcome.is_err() {
            self.child.signal(libc::SIGKILL);
            self.child.wait();
        }
        outcome.map(|()| self.child.clone())
    }

    fn is_privileged(&self) -> bool {
        let user = self.launch.run_as.as_ref();
        self.program.as_ref().is_some_and(|file| privilege::is_withheld(self.pid(), user, file))
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // Closing would not do: another launch's child may hold a copy of this end.
        if let Some(mut go) = self.go.take() {
            go.write_all(&[0]).ok();
            self.child.wait();
        }
    }
}

impl Recipe<'_> {
    /// # Safety
    /// Only for a child just forked, while all that the recipe points to is alive.
    unsafe fn run(&self) -> ! {
        // SAFETY: as for this function. `report` outlives the write.
        unsafe {
            if let Some(step) = self.try_exec() {
                let report = [step as u8, *libc::__errno_location() as u8];
                libc::write(self.failure, report.as_ptr().cast(), report.len());
            }
            libc::_exit(127)
        }
    }

    /// Gives the step that failed, or `None` if the launch was called off.
    unsafe fn try_exec(&self) -> Option<Step> {
        // SAFETY: none of these calls allocates or locks, and each pointer is to a live value of
        // the right type. With one thread left, nobody else reads `environ`.
        unsafe {
            libc::close(self.go[1]);
            self.signals.restore();
            // Yama lets a process trace only its descendants, and the tracer is our sibling.
            if let Some(parent) = self.tracers_parent {
                libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(parent));
            }
            let mut go = 0u8;
            libc::write(self.failure, (&raw const go).cast(), 1);
            while libc::read(self.go[0], (&raw mut go).cast(), 1) < 0
                && *libc::__errno_location() == libc::EINTR
            {}
            (go == 1).then_some(())?;

            if let Some((rlim_cur, rlim_max)) = self.open_file_limit {
                libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur, rlim_max });
            }
            if let Some([input, output]) = self.streams
                && (libc::dup2(input, 0)
                    | libc::dup2(output, 1)
                    | libc::dup2(output, 2)
                    | libc::setsid())
                    < 0
            {
                return Some(Step::Streams);
            }
            if let Some(User { uid, gid, groups }) = self.user
                && (libc::setgroups(groups.len(), groups.as_ptr()) < 0
                    || libc::setgid(*gid) < 0
                    || libc::setuid(*uid) < 0)
            {
                return Some(Step::User);
            }
            if self.cwd.as_ref().is_some_and(|cwd| libc::chdir(cwd.as_ptr()) < 0) {
                return Some(Step::Folder);
            }
            // Not execvpe, which searches our PATH instead of the program's.
            environ = self.environment.as_ptr();
            libc::execvp(self.arguments[0], self.arguments.as_ptr());
            Some(Step::Exec)
        }
    }
}

/// Whether the user asked for a perf map too, and so would miss the file.
pub(crate) fn wants_own_perf_map(launch: &Launch) -> bool {
    let variables = variables(launch);
    let options = launch.command.iter().chain(variables.get(OsStr::new("NODE_OPTIONS")));
    let mut options = options.map(|word| word.to_string_lossy());
    options.any(|word| word.contains("--perf-basic-prof"))
}

pub(super) fn variables(launch: &Launch) -> BTreeMap<OsString, OsString> {
    let mut variables: BTreeMap<_, _> = std::env::vars_os().collect();
    if let Stdio::Capture(size) = launch.stdio {
        variables.extend(terminal::variables(size).map(|(name, text)| (name.into(), text.into())));
    }
    variables.extend(launch.env.iter().cloned());
    variables
}

/// In the order of our own.
fn environment(mut variables: BTreeMap<OsString, OsString>) -> Result<Vec<CString>, Error> {
    let ours = std::env::vars_os().filter_map(|(name, _)| variables.remove_entry(&name));
    let entry = |(name, value)| c_string([name, value].join(OsStr::new("=")));
    ours.collect::<Vec<_>>().into_iter().chain(variables).map(entry).collect()
}

pub(super) fn find_program(launch: &Launch, path: Option<&OsString>) -> Option<PathBuf> {
    let (program, cwd) = (&launch.command[0], launch.cwd.clone().unwrap_or_default());
    let folders = match path.filter(|_| !program.as_bytes().contains(&b'/')) {
        Some(path) => std::env::split_paths(path).collect(),
        None => vec![PathBuf::new()],
    };
    folders.into_iter().map(|folder| cwd.join(folder).join(program)).find(|file| file.is_file())
}

fn c_string(text: impl AsRef<OsStr>) -> Result<CString, Error> {
    let problem = "A command, folder or variable holds a NUL character. Remove it.";
    CString::new(text.as_ref().as_bytes()).map_err(|_| Error::Setting(problem.into()))
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

fn explain(launch: &Launch, step: u8, errno: i32) -> Error {
    let cause = io::Error::from_raw_os_error(errno);
    let program = &launch.command[0];
    if step == Step::Streams as u8 {
        return Error::system("capture the program's output", cause);
    }
    if step == Step::User as u8 {
        return Error::NotAllowed(format!(
            "Only root can run {program:?} as another user: {cause}."
        ));
    }
    if step == Step::Folder as u8 {
        let folder = launch.cwd.clone().unwrap_or_default();
        return Error::Target(format!(
            "Cannot enter the folder {folder:?}: {cause}. Check its path."
        ));
    }
    let has_path = program.as_bytes().contains(&b'/');
    let is_here = launch.cwd.clone().unwrap_or_default().join(program).is_file();
    Error::Target(match (errno, has_path, is_here) {
        // A folder in PATH that cannot be searched turns "not found" into "permission denied".
        (libc::ENOENT | libc::EACCES, false, true) => {
            format!(
                "The command {program:?} was not found in PATH. Put ./ before it to run the one here."
            )
        }
        (libc::ENOENT | libc::EACCES, false, false) => {
            format!(
                "The command {program:?} was not found in PATH. Check its spelling, or give its path."
            )
        }
        (libc::ENOENT, true, false) => {
            format!("The command {program:?} was not found. Check its path, and that it is built.")
        }
        (libc::ENOENT, true, true) => {
            format!("The interpreter or loader that {program:?} needs was not found. Install it.")
        }
        (libc::EACCES, ..) => {
            format!(
                "Cannot run {program:?}: permission denied. Check that it is executable (chmod +x)."
            )
        }
        _ => format!("Cannot run {program:?}: {cause}."),
    })
}
