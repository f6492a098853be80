//! The function of the program that weighs most with its library calls, and its hottest line.

use flamewatch_profile::{Category, CategoryId, FoldRole, FunctionId, FunctionKind, StackId};
use flamewatch_protocol::{FindingPanel, FindingView};

use super::evidence::{Evidence, Weights, sum};
use super::sites::heaviest;
use super::{Found, percent};

/// Even in a flat profile, it comes before the findings that are only worth a note.
const LEAST_IMPORTANCE: f64 = 0.3;
/// With less than this, calling it the hottest would send the user to the wrong place.
const STANDS_OUT: f64 = 0.05;

pub fn find(evidence: &Evidence) -> Option<Found> {
    let (profile, sites) = (evidence.profile, &evidence.sites);
    let work = without_runtime(evidence);
    let (hottest, most) = sites.heaviest(&work).or_else(|| sites.heaviest(&evidence.work))?;
    // In a flat profile, a library that a runtime's own threads call says nothing of the program.
    let is_aside = (most as f64) < STANDS_OUT * evidence.total && sites.rules.of(hottest).is_some();
    let is_own = |stack| sites.function(stack).is_some_and(|it| sites.rules.of(it).is_none());
    let own = || sites.heaviest(&work.into_iter().filter(|it| is_own(it.0)).collect());
    let function = is_aside.then(own).flatten().map_or(hottest, |(own, _)| own);
    let part = sites.part(&evidence.work, function);
    let weight = sum(&part);
    let lines = part.iter().filter_map(|&(stack, weight)| Some((sites.frame(stack)?.line, weight)));
    let line = heaviest(lines).map(|(line, _)| line).filter(|&line| line > 0);
    let file = profile[profile[function].file].rsplit(['/', '\\']).next().unwrap_or_default();
    let place = match line {
        _ if file.is_empty() => String::new(),
        Some(line) => format!(" ({file}:{line})"),
        None => format!(" ({file})"),
    };
    let noun = if profile[function].kind == FunctionKind::Label { "slice" } else { "function" };
    let (subject, share) = (evidence.name(function), weight / evidence.total);
    let (measure, calls) = (evidence.measure(), calls(evidence, function, &part, weight));
    let lead = match share < STANDS_OUT {
        true if function != hottest => format!("No {noun} stands out. The program's hottest is"),
        true => format!("No {noun} stands out. The hottest is"),
        false => format!("Hottest {noun}:"),
    };
    Some(Found {
        kind: "hot-function",
        importance: share.max(LEAST_IMPORTANCE),
        text: format!("{lead} {subject}{place}, {} of {measure}{calls}", percent(share)),
        subject,
        view: FindingView {
            panel: FindingPanel::Function,
            line,
            ..evidence.view(&[], Some(function))
        },
    })
}

/// A runtime's compiler and collector are not the program, and have findings of their own.
fn without_runtime(evidence: &Evidence) -> Weights {
    let runtime = [Category::JITCompilation, Category::GCCC].map(CategoryId::from);
    let work = evidence.work.iter().copied();
    work.filter(|&(stack, _)| !runtime.contains(&evidence.category(stack))).collect()
}

/// Says so if the weight is more than the function's own, and names a callee that has much of it.
fn calls(evidence: &Evidence, function: FunctionId, part: &Weights, weight: f64) -> String {
    let profile = evidence.profile;
    let leaf = |stack: StackId| profile[profile[stack].frame].function;
    let own: f64 = part.iter().filter(|it| leaf(it.0) == function).map(|it| it.1 as f64).sum();
    if percent(own / evidence.total) == percent(weight / evidence.total) {
        return String::new();
    }
    let is_worth_naming = |&(callee, _): &(FunctionId, i64)| {
        let role = evidence.sites.rules.of(callee).map(|rule| rule.role());
        callee != function && !profile[callee].unnamed && role != Some(FoldRole::Glue)
    };
    let called = part.iter().filter(|&&(stack, _)| profile[profile[stack].frame].inline_depth == 0);
    match heaviest(called.map(|&(stack, weight)| (leaf(stack), weight)).filter(is_worth_naming)) {
        Some((callee, most))
            if most as f64 > own.max((0.3 * weight).min(0.05 * evidence.total)) =>
        {
            let share = percent(most as f64 / evidence.total);
            format!(" with its library calls, {share} in {}", evidence.name(callee))
        }
        _ => " with its library calls".into(),
    }
}
