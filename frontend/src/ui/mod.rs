//! The page. Components hold markup and wiring; arithmetic and painting are plain functions.

mod app;
mod browser;
mod canvas;
mod closing;
mod compare;
mod debug_files;
mod dialogs;
mod dropped;
mod focus;
mod footer;
mod header;
mod history;
mod link;
mod notices;
mod output;
mod panels;
mod profile_info;
mod profile_screen;
mod save;
mod sidebar;
mod source;
mod start;
mod state;
mod timeline;
mod uploads;
mod wait_card;
mod warnings;
mod widgets;

#[wasm_bindgen::prelude::wasm_bindgen(start)]
fn start() {
    console_error_panic_hook::set_once();
    leptos::mount::mount_to_body(app::App);
}
