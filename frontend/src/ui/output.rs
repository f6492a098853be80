//! The launched program: its output, its exit status, and a way to end it.

use flamewatch_protocol::control::{Command, Launched};
use leptos::html;
use leptos::prelude::*;

use super::link::Link;
use super::state::Explorer;
use super::widgets::Icon;

#[component]
pub fn Output() -> impl IntoView {
    let (link, explorer) = (expect_context::<Link>(), expect_context::<Explorer>());
    let launched = Memo::new(move |_| {
        let status = link.status.read();
        status.launched.clone().filter(|_| status.profile == Some(explorer.profile))
    });
    let is_open = RwSignal::new(true);
    // The source pane needs the room more.
    let has_source = Memo::new(move |_| explorer.view.read().source.is_some());
    Effect::new(move || is_open.set(!has_source.get()));
    let text = NodeRef::<html::Pre>::new();
    // It follows the newest line, unless the user has scrolled up.
    let follows = StoredValue::new(true);
    Effect::new(move || {
        link.output.track();
        if let Some(text) = text.get().filter(|_| follows.get_value()) {
            request_animation_frame(move || text.set_scroll_top(text.scroll_height()));
        }
    });
    let on_scroll = move |_| {
        text.get().inspect(|text| {
            follows.set_value(text.scroll_top() + text.client_height() + 4 >= text.scroll_height())
        });
    };
    let has_output = Memo::new(move |_| !link.output.read().is_empty());
    move || {
        let launched = launched.get()?;
        let command =
            shlex::try_join(launched.command.iter().map(String::as_str)).unwrap_or_default();
        let failed = !launched.running && launched.exit_code != Some(0);
        Some(view! {
            <section class="output" aria-label="Program output">
                <div class="output-bar">
                    <Icon name="terminal" />
                    <code class="clip" title=command.clone()>{command.clone()}</code>
                    <span class="badge" class:failed=failed role="status">{state(&launched)}</span>
                    <span class="spacer"></span>
                    {launched.running.then(|| view! {
                        <button class="quiet" on:click=move |_| link.send(&Command::Terminate)>"End program"</button>
                    })}
                    {move || match has_output.get() {
                        true => view! {
                            <button class="quiet" on:click=move |_| is_open.set(!is_open.get())>
                                {move || if is_open.get() { "Hide output" } else { "Show output" }}
                            </button>
                        }.into_any(),
                        false => view! { <span class="muted">{if launched.captured { "No output" } else { "Output goes to the terminal" }}</span> }.into_any(),
                    }}
                </div>
                <Show when=move || is_open.get() && has_output.get()>
                    <pre node_ref=text tabindex="0" on:scroll=on_scroll>{link.output}</pre>
                </Show>
            </section>
        })
    }
}

fn state(launched: &Launched) -> String {
    match (launched.running, &launched.signal, launched.exit_code) {
        (true, ..) => format!("Running, pid {}", launched.pid),
        (_, Some(signal), _) => format!("Ended by {signal}"),
        (_, _, Some(code)) => format!("Exited with status {code}"),
        _ => "Ended".into(),
    }
}
