//! The one table of key bindings, behind both the handlers and the help dialog.

use crate::transforms::Operation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Anywhere,
    Timeline,
    Panel,
    /// In a panel, with something selected. These make the context menu too.
    Selection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Search,
    Help,
    Clear,
    Open,
    ShowPanel(usize),
    Invert,
    ZoomIn,
    ZoomOut,
    ZoomToSelection,
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    First,
    Last,
    ExpandAll,
    Copy,
    Source,
    Transform(Operation),
}

pub struct Binding {
    pub place: Place,
    /// As `KeyboardEvent.key` names them, with `Ctrl+` before those that need it.
    pub keys: &'static [(&'static str, Action)],
    pub help: &'static str,
}

const fn bind(
    place: Place,
    keys: &'static [(&'static str, Action)],
    help: &'static str,
) -> Binding {
    Binding { place, keys, help }
}

pub const BINDINGS: &[Binding] = {
    use Action::*;
    use Place::*;
    &[
        bind(Anywhere, &[("/", Search)], "Search"),
        bind(
            Anywhere,
            &[
                ("1", ShowPanel(0)),
                ("2", ShowPanel(1)),
                ("3", ShowPanel(2)),
                ("4", ShowPanel(3)),
                ("5", ShowPanel(4)),
                ("6", ShowPanel(5)),
            ],
            "Switch panels",
        ),
        bind(Anywhere, &[("i", Invert)], "Invert the stacks"),
        bind(Anywhere, &[("Escape", Clear)], "Clear the search, source, zoom or selection"),
        bind(Anywhere, &[("Ctrl+o", Open)], "Open files"),
        bind(Anywhere, &[("?", Help)], "Show this help"),
        bind(Timeline, &[("w", ZoomIn), ("s", ZoomOut)], "Zoom in and out"),
        bind(Timeline, &[("a", Left), ("d", Right)], "Pan"),
        bind(Timeline, &[("z", ZoomToSelection)], "Zoom to the selection, else to what is in view"),
        bind(
            Panel,
            &[("ArrowUp", Up), ("ArrowDown", Down), ("ArrowLeft", Left), ("ArrowRight", Right)],
            "Move, open and close",
        ),
        bind(
            Panel,
            &[("PageUp", PageUp), ("PageDown", PageDown), ("Home", First), ("End", Last)],
            "Move far in a table",
        ),
        bind(Panel, &[("z", ZoomToSelection)], "Zoom to the selected box or slice"),
        bind(
            Panel,
            &[("*", ExpandAll)],
            "Open all below the selected row, or a box of folded frames",
        ),
        bind(Selection, &[("Enter", Source)], "Show source and assembly"),
        bind(Selection, &[("Ctrl+c", Copy)], "Copy the name"),
        bind(Selection, &[("f", Transform(Operation::FocusFunction))], "Focus on the function"),
        bind(Selection, &[("F", Transform(Operation::FocusSubtree))], "Focus on this subtree"),
        bind(Selection, &[("S", Transform(Operation::FocusSelf))], "Focus on its self time"),
        bind(Selection, &[("g", Transform(Operation::FocusCategory))], "Focus on its category"),
        bind(
            Selection,
            &[("m", Transform(Operation::MergeFunction))],
            "Merge the function into its callers",
        ),
        bind(Selection, &[("M", Transform(Operation::MergeNode))], "Merge this node only"),
        bind(Selection, &[("c", Transform(Operation::CollapseFunction))], "Collapse the function"),
        bind(Selection, &[("C", Transform(Operation::CollapseLibrary))], "Collapse its library"),
        bind(
            Selection,
            &[("r", Transform(Operation::CollapseRecursion))],
            "Collapse its recursion",
        ),
        bind(
            Selection,
            &[("R", Transform(Operation::CollapseDirectRecursion))],
            "Collapse direct recursion only",
        ),
        bind(
            Selection,
            &[("d", Transform(Operation::Drop)), ("Delete", Transform(Operation::Drop))],
            "Drop samples that hold it",
        ),
        bind(
            Selection,
            &[("k", Transform(Operation::WithinSlices))],
            "Keep samples inside these slices",
        ),
    ]
};

pub fn action(place: Place, key: &str, with_control: bool) -> Option<Action> {
    let pressed = if with_control { format!("Ctrl+{key}") } else { key.into() };
    let mut keys =
        BINDINGS.iter().filter(|binding| binding.place == place).flat_map(|binding| binding.keys);
    keys.find(|(key, _)| *key == pressed).map(|&(_, action)| action)
}

/// As printed on the key.
pub fn caption(key: &str) -> &str {
    match key {
        "ArrowUp" => "↑",
        "ArrowDown" => "↓",
        "ArrowLeft" => "←",
        "ArrowRight" => "→",
        "Ctrl+c" => "Ctrl+C",
        "Ctrl+o" => "Ctrl+O",
        "Delete" => "Del",
        "Escape" => "Esc",
        "PageUp" => "PgUp",
        "PageDown" => "PgDn",
        other => other,
    }
}
