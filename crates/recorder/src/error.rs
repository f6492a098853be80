//! Why a recording could not start.

/// Each message is whole sentences that name the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A value that no machine takes: wrong usage.
    #[error("{0}")]
    Setting(String),
    /// A missing command or folder, or a dead pid.
    #[error("{0}")]
    Target(String),
    /// This machine does not let this user do it.
    #[error("{0}")]
    NotAllowed(String),
    /// The system failed or ran out of something.
    #[error("{0}")]
    System(String),
}

impl Error {
    /// `action` completes "Cannot …".
    pub(crate) fn system(action: &str, cause: impl Into<std::io::Error>) -> Self {
        let cause = cause.into();
        let cure = match cause.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE) => " Raise the open-file limit (ulimit -Hn).",
            Some(libc::EAGAIN) => " Raise the process limit (ulimit -u).",
            _ => "",
        };
        Self::System(format!("Cannot {action}: {cause}.{cure}"))
    }
}
