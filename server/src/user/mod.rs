//! The user whom flamewatch works for: their rights under `sudo`, their browser and their dashboards.

pub mod browser;
#[cfg(target_os = "linux")]
pub mod peer;
#[cfg(target_os = "linux")]
pub mod running_dashboards;
#[cfg(target_os = "linux")]
pub mod sudo;
