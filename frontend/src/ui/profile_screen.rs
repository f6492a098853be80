//! The screen of one profile: its timeline, panels, source and footer.

use flamewatch_protocol::control::ProfileId;
use leptos::html;
use leptos::prelude::*;

use super::browser::px;
use super::footer::Footer;
use super::output::Output;
use super::panels::Panels;
use super::source::SourceView;
use super::state::Explorer;
use super::timeline::Timeline;
use super::widgets::Splitter;
use crate::tracks;

#[component]
pub fn ProfileScreen(profile: ProfileId) -> impl IntoView {
    let explorer = Explorer::new(profile);
    provide_context(explorer);
    let is_timed = Memo::new(move |_| {
        explorer.summary.get().map(|summary| summary.bounds.is_some() || explorer.is_live.get())
    });
    let (screen, timeline_height) = (NodeRef::<html::Main>::new(), RwSignal::new(None::<f64>));
    let is_trace = Memo::new(move |_| {
        explorer.summary.get().is_some_and(|summary| tracks::is_trace(&summary))
    });
    let resize = move |y: f64| {
        timeline_height
            .set(screen.get().map(|screen| (y - screen.get_bounding_client_rect().top()).max(0.0)))
    };
    view! {
        <main class="explorer" node_ref=screen aria-busy=move || is_timed.read().is_none().to_string()>
            <Show when=move || is_timed.get() == Some(true)>
                <div class="timeline-frame" class:tall=is_trace class:resized=move || timeline_height.read().is_some() style:height=move || timeline_height.get().map(px)>
                    <Timeline />
                </div>
                <Splitter label="Height of the timeline" move_to=Callback::new(resize) reset=Callback::new(move |()| timeline_height.set(None)) />
            </Show>
            <Show when=move || is_timed.get().is_some()>
                <Panels />
                <SourceView />
                <Output />
                <Footer />
            </Show>
        </main>
    }
}
