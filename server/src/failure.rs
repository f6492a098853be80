//! Why something was not done, sorted as finely as exit statuses and HTTP statuses need.

use flamewatch_engine::names::NameError;

/// Each message is whole sentences that name the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The request is wrong in itself.
    #[error("{0}")]
    Usage(String),
    /// It is well formed, but its file, target or selection will not do.
    #[error("{0}")]
    Input(String),
    /// A name fits no function, or several.
    #[error("{}", with_nearest(.0))]
    Name(#[from] NameError),
    #[error("{0}")]
    Missing(String),
    /// It makes no sense in the present state.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    System(String),
    /// Whoever read the output has stopped, which is their right.
    #[error("The output was closed.")]
    ClosedPipe,
}

fn with_nearest(NameError { problem, nearest }: &NameError) -> String {
    format!("Cannot select: {problem}. The nearest are {nearest:?}.")
}

impl Failure {
    /// `action` completes "Cannot …".
    pub fn io(action: impl std::fmt::Display, error: &std::io::Error) -> Self {
        use std::io::ErrorKind::*;
        let cure = match error.kind() {
            BrokenPipe => return Self::ClosedPipe,
            NotFound | NotADirectory => " Check the path.",
            IsADirectory => " Name a file, not a folder.",
            PermissionDenied | ReadOnlyFilesystem => {
                " Check its permissions, or name another path."
            }
            StorageFull | QuotaExceeded | FileTooLarge => {
                let cure = "Free some space, or save to another disk.";
                return Self::System(format!("Cannot {action}: {error}. {cure}"));
            }
            _ => return Self::System(format!("Cannot {action}: {error}.")),
        };
        Self::Input(format!("Cannot {action}: {error}.{cure}"))
    }
}
