//! Line icons on a 16 by 16 grid.

use leptos::prelude::*;

const PATHS: &[(&str, &str)] = &[
    ("close", "M4.5 4.5l7 7M11.5 4.5l-7 7"),
    ("compare", "M5 2v6M2 5h6M8.5 12h5.5M12.5 2.5l-9 11"),
    ("down", "M5 6.5l3 3 3-3"),
    ("filter", "M2.5 3.5h11L9.5 8.5v4l-3 1.2V8.5z"),
    ("flag", "M4 14V2.5M4 3h8l-2 2.7 2 2.8H4"),
    ("folder", "M2 3.5h4l1.5 1.7H14v7.3H2z"),
    (
        "help",
        "M8 1.8a6.2 6.2 0 100 12.4A6.2 6.2 0 008 1.8M6.2 6.4a1.8 1.8 0 113 1.3c-.7.6-1.2.8-1.2 1.6M8 11.3v.1",
    ),
    ("hide", "M1.8 8S4 4 8 4s6.2 4 6.2 4S12 12 8 12 1.8 8 1.8 8M3 13L13 3"),
    ("merge", "M2 4h3l4 4h5M2 12h3l4-4M11.5 5.5L14 8l-2.5 2.5"),
    ("pause", "M5.5 3.5v9M10.5 3.5v9"),
    ("pin", "M5 2.5h6M6 2.5v4L4 9.5h8l-2-3v-4M8 9.5V14"),
    ("play", "M5 3.2v9.6L12.5 8z"),
    ("plus", "M8 3.5v9M3.5 8h9"),
    ("record", "M8 3.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9M8 7a1 1 0 100 2 1 1 0 000-2"),
    ("right", "M6.5 5l3 3-3 3"),
    ("save", "M8 2.5v7.5M5 7l3 3 3-3M3 11v2.5h10V11"),
    ("search", "M7 2.8a4.2 4.2 0 100 8.4 4.2 4.2 0 000-8.4M10.2 10.2l3.3 3.3"),
    ("sidebar", "M2 3h12v10H2zM10 3v10"),
    ("stop", "M4.5 4.5h7v7h-7z"),
    ("swap", "M3 5.5h10L10.5 3M13 10.5H3L5.5 13"),
    ("terminal", "M3 4.5L6.5 8 3 11.5M8.5 12H13"),
    ("theme", "M13.5 9.6A5.8 5.8 0 016.4 2.5a5.8 5.8 0 107.1 7.1"),
    ("tracks", "M2.5 4h11M2.5 8h7M2.5 12h9"),
    ("up", "M5 9.5l3-3 3 3"),
    ("upload", "M8 10.5V3M5 6l3-3 3 3M3 11v2.5h10V11"),
    ("warning", "M8 2.3l6.2 11H1.8zM8 6.5v3M8 11.4v.1"),
    ("zoom", "M7 2.8a4.2 4.2 0 100 8.4 4.2 4.2 0 000-8.4M10.2 10.2l3.3 3.3M5.2 7h3.6M7 5.2v3.6"),
];

#[component]
pub fn Icon(name: &'static str) -> impl IntoView {
    let path = PATHS.iter().find(|(known, _)| *known == name).map(|(_, path)| *path);
    view! { <svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=path /></svg> }
}
