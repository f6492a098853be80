//! Turns a comparison round, with its selection and transforms.

use flamewatch_profile::{CategoryId, Profile};
use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::{ComparedPart, Comparison, Filter, NodePath, Swapped, Transform};

use super::joint::Joint;
use super::parts;
use super::renumbering::Renumbering;

/// `profiles` are those of `joint`: the shown one, the others after, and those before.
pub fn swapped(
    shown: ProfileId,
    (joint, profiles): (&Joint, &[&Profile]),
    (comparison, filter): (&Comparison, &Filter),
    paths: &[NodePath],
) -> Swapped {
    let Comparison { before, more_after, part, .. } = comparison;
    let runs_after = 1 + more_after.len();
    let turned = [&profiles[runs_after..], &profiles[..runs_after]].concat();
    let new = Joint::of_runs(&turned, before.len());

    let after = ComparedPart { threads: filter.threads.clone(), range: filter.range.clone() };
    let carried = || parts::carried(&after, profiles[0], turned[0]).unwrap_or_default();
    let ComparedPart { threads, range } = part.clone().unwrap_or_else(carried);
    let compare = Some(Comparison {
        before: [&[shown][..], more_after].concat(),
        more_after: before[1..].into(),
        part: part.is_some().then_some(after),
        ..*comparison
    });
    let (mut filter, mut paths) =
        (Filter { threads, range, compare, ..filter.clone() }, paths.to_vec());

    let ids = Renumbering::between(joint, &new, |place| (place + before.len()) % profiles.len());
    ids.filter(&mut filter);
    ids.keys(paths.iter_mut().flatten());
    let focused = filter.transforms.iter_mut().filter_map(|transform| match transform {
        Transform::FocusCategory(id) => Some(id),
        _ => None,
    });
    for id in focused.chain(&mut filter.hidden_categories) {
        *id = same_category(*id, &joint.tables, &new.tables).unwrap_or(u16::MAX);
    }
    Swapped { profile: Some(before[0]), filter, paths }
}

fn same_category(id: u16, from: &Profile, to: &Profile) -> Option<u16> {
    let id = Some(id).filter(|&id| usize::from(id) < from.categories.count())?;
    let label = from.categories.label(CategoryId(id));
    (0..to.categories.count() as u16).find(|&id| to.categories.label(CategoryId(id)) == label)
}
