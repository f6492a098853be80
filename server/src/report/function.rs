//! `--function`: one function's callers, callees and code.

use flamewatch_engine::Amount;
use flamewatch_engine::names::{self, Names, file_name};
use flamewatch_engine::saving::only_found;
use flamewatch_profile::{FunctionId, FunctionKind, Profile};
use flamewatch_protocol::*;
use serde::Serialize;

use super::assembly::Instructions;
use super::source::{CodeAccess, SourceFile};
use super::{Context, Queries, ReportOptions, unlisted};
use crate::failure::Failure;
use crate::terminal::document::{Block, Row, Table, Tone, quoted};
use crate::terminal::shell::option;

#[derive(Serialize)]
pub struct Function {
    #[serde(flatten)]
    identity: Identity,
    #[serde(rename = "self")]
    own: Amount,
    total: Amount,
    callers: Vec<Neighbour>,
    callees: Vec<Neighbour>,
    lines: Vec<Line>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<Instructions>,
    #[serde(skip)]
    file: SourceFile,
    /// How to type its name, if it is recursive.
    #[serde(skip)]
    recursive: Option<String>,
}

#[derive(Serialize)]
pub struct Identity {
    pub name: String,
    library: Option<String>,
    source: Option<String>,
    #[serde(skip)]
    pub place: String,
}

#[derive(Serialize)]
struct Neighbour {
    #[serde(flatten)]
    identity: Identity,
    weight: Amount,
}

#[derive(Serialize)]
struct Line {
    file: Option<String>,
    line: u32,
    #[serde(rename = "self")]
    own: Amount,
    total: Amount,
    text: Option<String>,
}

impl Identity {
    pub fn new(profile: &Profile, label: &NodeLabel) -> Self {
        let known = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let (library, source) = (known(&label.library), known(&label.source));
        Self { name: label.name.clone(), library, source, place: names::place_of(profile, label) }
    }

    pub fn heading(&self) -> Block {
        let source = self.source.as_deref().map_or("", file_name);
        let place = names::place(self.library.as_deref().unwrap_or_default(), source);
        let known = [&self.name, &place].into_iter().filter(|text| !text.is_empty());
        Block::Heading(known.map(|text| quoted(text)).collect::<Vec<_>>().join("  "))
    }
}

/// The function's outermost calls are the first row, and its callers or callees the others.
/// A script is called by a script, whatever frames of the interpreter lie between them.
pub fn neighbours_query(
    mut filter: Filter,
    id: FunctionId,
    kind: FunctionKind,
    are_callers: bool,
) -> Query {
    filter.transforms.extend(kind.is_script().then_some(Transform::HideInterpreter));
    let focus = if are_callers { Transform::FocusCallers } else { Transform::FocusFunction };
    filter.transforms.push(focus(NodeKey::Function(id.0)));
    Query::Heaviest {
        filter: Filter { unfolded: true, ..filter },
        shape: Shape { inverted: are_callers, ..Shape::default() },
        window: HeaviestWindow { rows: u32::MAX, depth: 2 },
    }
}

/// Whether any stack holds it twice.
fn is_recursive(profile: &Profile, id: FunctionId) -> bool {
    let mut calls = vec![0];
    profile.stacks.iter().skip(1).any(|stack| {
        let here = profile.inline_chain(stack.frame).filter(|&it| profile[it].function == id);
        calls.push(calls[stack.parent.index()] + here.count());
        calls.last() > Some(&1)
    })
}

impl Function {
    pub fn new(
        profile: &Profile,
        name: &str,
        options: &ReportOptions,
        code: &CodeAccess,
    ) -> Result<Self, Failure> {
        let (mut profile, filter) = options.selection.as_filter(profile)?;
        let named = Names::of_functions(&profile).find_one(name)?;
        let id = named.unite(&mut profile);
        // A search must not miss in a stack that the focus on this function has cut.
        let (profile, key) = (&only_found(&profile, &filter), NodeKey::Function(id.0));
        let mut part = Queries::new(profile, Filter { search: String::new(), ..filter });
        let weights: CodeWeights = part.ask(|filter| Query::Code { filter, function: id.0 });
        let [callers, callees] = [true, false].map(|are_callers| {
            part.ask::<Heaviest>(|filter| {
                neighbours_query(filter, id, profile[id].kind, are_callers)
            })
            .tree
            .rows
        });
        let neighbours = |rows: &[TreeRow]| {
            let neighbour = |row: &TreeRow| Neighbour {
                identity: Identity::new(profile, &row.label),
                weight: row.total.into(),
            };
            rows.iter().skip(1).map(neighbour).collect()
        };
        let file = code.source(profile, id)?;
        let line = |&(line, cost): &(u32, Cost)| Line {
            file: file.name.clone(),
            line,
            own: cost.own.into(),
            total: cost.total.into(),
            text: file.line(line).map(String::from),
        };
        let is_collapsed = part.filter.transforms.contains(&Transform::CollapseRecursion(key));
        let instructions = || Instructions::new(profile, id, &weights, code);
        Ok(Self {
            identity: Identity::new(profile, weights.label.as_ref().expect("it was found")),
            own: weights.function.own.into(),
            total: weights.function.total.into(),
            callers: neighbours(&callers),
            callees: neighbours(&callees),
            lines: weights.lines.iter().filter(|it| it.0 > 0).map(line).collect(),
            instructions: options.assembly.then(instructions).transpose()?,
            recursive: (!is_collapsed && is_recursive(profile, id))
                .then(|| Names::of_functions(profile).spelling(id)),
            file,
        })
    }

    pub fn blocks(&self, context: &Context) -> Vec<Block> {
        let Context { shares, options, .. } = context;
        let mut blocks = vec![Block::Gap, self.identity.heading()];
        if self.total.as_f64() == 0.0 {
            blocks.push(Block::Text("It has no weight in this selection.".into()));
            return blocks;
        }
        let [total, own] = [self.total, self.own].map(|weight| shares.phrase(weight.as_f64()));
        blocks.push(Block::Text(format!("Total {total}, self {own}")));
        for (all, heading) in [(&self.callers, "Caller"), (&self.callees, "Callee")] {
            let rows = all.iter().take(options.most_listed()).map(|it| Row {
                place: it.identity.place.clone(),
                ..Row::new([shares.cell(it.weight.as_f64())], &it.identity.name)
            });
            if !all.is_empty() {
                blocks.extend([
                    Block::Gap,
                    Block::Table(Table::of_names(&["Weight", heading], rows)),
                ]);
                blocks.extend(unlisted(all.len(), options.most_listed(), &heading.to_lowercase()));
            }
        }
        if let Some(name) = &self.recursive {
            let collapse = option("transform", &format!("collapse-recursion={name}"));
            let view = [collapse, option("function", name)].concat();
            blocks.push(Block::Text("It is recursive, and these are its outermost calls. For the callees of the innermost:".into()));
            blocks.push(context.command(&options.selection, &view));
        }
        let lines = self.lines.iter().map(|line| {
            let figures = [line.total, line.own].map(|it| shares.sparse_cell(it.as_f64()));
            (line.line, line.total.as_f64(), Row { tone: Tone::Hot, ..Row::new(figures, "") })
        });
        blocks.extend(self.file.blocks(&["Total", "Self"], lines, options.calls.most_lines()));
        blocks.extend(self.instructions.iter().flat_map(|it| it.blocks(context)));
        blocks
    }
}
