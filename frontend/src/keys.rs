//! The one table of key bindings, behind both the handlers and the help dialog.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Anywhere,
    Timeline,
    Panel,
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
            &[("1", ShowPanel(0)), ("2", ShowPanel(1)), ("3", ShowPanel(2))],
            "Switch panels",
        ),
        bind(Anywhere, &[("i", Invert)], "Invert the stacks"),
        bind(Anywhere, &[("Escape", Clear)], "Clear the search, zoom or selection"),
        bind(Anywhere, &[("Ctrl+o", Open)], "Open files"),
        bind(Anywhere, &[("?", Help)], "Show this help"),
        bind(Timeline, &[("w", ZoomIn), ("s", ZoomOut)], "Zoom in and out"),
        bind(Timeline, &[("a", Left), ("d", Right)], "Pan"),
        bind(Timeline, &[("z", ZoomToSelection)], "Zoom to the selected range"),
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
        bind(Panel, &[("*", ExpandAll)], "Open all below the selected row"),
        bind(Panel, &[("Ctrl+c", Copy)], "Copy the name"),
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
        "Escape" => "Esc",
        "PageUp" => "PgUp",
        "PageDown" => "PgDn",
        other => other,
    }
}
