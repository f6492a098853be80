//! One set of functions and stacks for all the runs of a comparison.
//!
//! It keeps the ids of the shown profile's functions, libraries and categories, so a path or a
//! transform means the same in the comparison, the timeline and the source view. The rest
//! follow those, and [`super::Renumbering`] gives them the ids that a view holds.

use std::sync::Arc;

use flamewatch_profile::*;
use hashbrown::HashMap;

use super::matching::{Identity, Side, identities};
use super::names::stable_name;

pub struct Joint {
    /// It has no threads.
    pub tables: Profile,
    /// By profile, then by that profile's function.
    pub functions: Vec<Vec<FunctionId>>,
    /// How many of the libraries are the shown profile's.
    pub own_libraries: usize,
    /// By profile, then by that profile's stack.
    stacks: Vec<Vec<StackId>>,
}

impl Joint {
    /// The shown profile comes first.
    fn new(profiles: &[(&Profile, Side)]) -> Self {
        let shown = profiles[0].0;
        let mut joiner = Joiner {
            tables: Profile {
                strings: shown.strings.clone(),
                libraries: shown.libraries.clone(),
                categories: shown.categories.clone(),
                ..Profile::default()
            },
            functions: Vec::new(),
            function_ids: HashMap::new(),
            library_ids: HashMap::new(),
            file_ids: HashMap::new(),
            frame_ids: HashMap::new(),
            stack_ids: HashMap::new(),
        };
        for (id, library) in shown.libraries.iter().enumerate() {
            joiner.library_ids.entry(library.name.as_str()).or_insert(LibraryId::new(id));
        }
        let mut stacks: Vec<Vec<StackId>> = Vec::new();
        let mut functions: Vec<Vec<FunctionId>> = Vec::new();
        for (run, identities) in identities(profiles).into_iter().enumerate() {
            let profile = profiles[run].0;
            if run > 0 && std::ptr::eq(profile, shown) {
                stacks.push(stacks[0].clone());
                functions.push(functions[0].clone());
                continue;
            }
            functions.push(joiner.add_functions(profile, identities));
            stacks.push(joiner.add_stacks(profile, &functions[run]));
        }
        let tables = Profile { functions: joiner.functions.into_iter().collect(), ..joiner.tables };
        Self { tables, functions, own_libraries: shown.libraries.len(), stacks }
    }

    /// The first `runs_after` profiles are the runs after.
    pub fn of_runs(profiles: &[&Profile], runs_after: usize) -> Self {
        let side = |place| if place < runs_after { Side::After } else { Side::Before };
        Self::new(&Vec::from_iter(profiles.iter().enumerate().map(|(at, &it)| (it, side(at)))))
    }

    /// Weights by a profile's own stacks become weights by joint stacks.
    pub fn gather(&self, profile: usize, weights: &[i64]) -> Vec<i64> {
        let mut gathered = vec![0i64; self.tables.stacks.len()];
        for (stack, &weight) in self.stacks[profile].iter().zip(weights) {
            gathered[stack.index()] = gathered[stack.index()].saturating_add(weight);
        }
        gathered
    }
}

struct Joiner<'a> {
    tables: Profile,
    functions: Vec<Function>,
    function_ids: HashMap<Identity<'a>, FunctionId>,
    library_ids: HashMap<&'a str, LibraryId>,
    file_ids: HashMap<&'a str, StringId>,
    frame_ids: HashMap<Frame, FrameId>,
    stack_ids: HashMap<Stack, StackId>,
}

impl<'a> Joiner<'a> {
    /// Each function gets a row, but stacks use only the first row of each identity.
    fn add_functions(
        &mut self,
        from: &'a Profile,
        identities: Vec<Identity<'a>>,
    ) -> Vec<FunctionId> {
        let rows = from.functions.iter().zip(identities).map(|(function, identity)| {
            let next = FunctionId::new(self.functions.len());
            let known = self.function_ids.get(&identity).copied();
            let row = match known {
                Some(known) => self.functions[known.index()],
                None => self.copy(from, function, &identity),
            };
            self.functions.push(row);
            known.unwrap_or_else(|| *self.function_ids.entry(identity).or_insert(next))
        });
        rows.collect()
    }

    fn copy(&mut self, from: &'a Profile, function: &Function, identity: &Identity) -> Function {
        let Profile { strings, libraries, .. } = &mut self.tables;
        let library = function.library.map(|id| {
            *self.library_ids.entry(from[id].name.as_str()).or_insert_with(|| {
                libraries.push(from.libraries[id.index()].clone());
                LibraryId::new(libraries.len() - 1)
            })
        });
        let (name, unnamed) = match identity {
            // A lambda that is matched on its own keeps the number that tells it apart.
            Identity::Named { rank: Some(_), .. } => {
                (strings.push(&stable_name(&from[function.name])), false)
            }
            Identity::Named { name, .. } => (strings.push(name), false),
            Identity::Unnamed { library: "" } => (strings.push("[unnamed]"), true),
            Identity::Unnamed { library } => {
                (strings.push(&format!("[{}]", library.trim_matches(['[', ']']))), true)
            }
        };
        let file = match &from[function.file] {
            "" => StringId::EMPTY,
            file => *self.file_ids.entry(file).or_insert_with(|| strings.push(file)),
        };
        Function { name, library, file, unnamed, ..*function }
    }

    /// Addresses and lines are left out, and each inline frame becomes a stack of its own.
    fn add_stacks(&mut self, from: &Profile, functions: &[FunctionId]) -> Vec<StackId> {
        let frames: Vec<FrameId> =
            from.frames.iter().map(|frame| self.frame(from, frame, functions)).collect();
        let (mut joint, mut chain) = (vec![StackId::ROOT], Vec::new());
        for stack in from.stacks.iter().skip(1) {
            chain.extend(from.inline_chain(stack.frame));
            let mut parent = joint[stack.parent.index()];
            while let Some(frame) = chain.pop() {
                let stack = Stack { parent, frame: frames[frame.index()] };
                parent = *self.stack_ids.entry(stack).or_insert_with(|| {
                    self.tables.stacks.push(stack);
                    StackId::new(self.tables.stacks.len() - 1)
                });
            }
            joint.push(parent);
        }
        joint
    }

    fn frame(&mut self, from: &Profile, frame: &Frame, functions: &[FunctionId]) -> FrameId {
        let known = &from.categories;
        let category = frame.category.map(|pair| {
            let category = known.category(pair);
            Arc::make_mut(&mut self.tables.categories).pair(
                known.label(category),
                known.color(category),
                known.subcategory_label(pair),
            )
        });
        let function = functions[frame.function.index()];
        let frame = Frame { category, inline_depth: frame.inline_depth, ..Frame::of(function) };
        *self.frame_ids.entry(frame).or_insert_with(|| {
            self.tables.frames.push(frame);
            FrameId::new(self.tables.frames.len() - 1)
        })
    }
}
