//! Much of the running time is in system calls and page faults.

use flamewatch_profile::{FunctionKind, StackId};

use super::evidence::{Evidence, Weights, sum};
use super::sites::heaviest;
use super::{Found, percent};

const LEAST_SHARE: f64 = 0.3;

pub fn find(evidence: &Evidence) -> Option<Found> {
    let profile = evidence.profile;
    let is_kernel = |&(stack, _): &(StackId, i64)| {
        stack != StackId::ROOT
            && profile[profile[profile[stack].frame].function].kind == FunctionKind::Kernel
    };
    let in_kernel: Weights = evidence.work.iter().copied().filter(is_kernel).collect();
    let share = sum(&in_kernel) / evidence.total;
    if !evidence.weighs_running() || share < LEAST_SHARE {
        return None;
    }
    let (mut place, site) = evidence.mostly_in(&in_kernel, "under");
    if site.is_none() && profile.warnings.iter().any(|it| it.kind == "hidden_kernel_callers") {
        place = "; record with --sampler ptrace to find the callers".into();
    }
    let leaves = in_kernel.iter().map(|&(stack, it)| (profile[profile[stack].frame].function, it));
    let function = site.or_else(|| heaviest(leaves).map(|(function, _)| function));
    Some(Found {
        kind: "kernel-time",
        importance: share,
        text: format!("The kernel takes {} of {}{place}", percent(share), evidence.measure()),
        subject: "kernel".into(),
        view: evidence.view(&[], function),
    })
}
