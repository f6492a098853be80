//! Launched programs: their output, their exit status, and a way to end them.

use flamewatch_protocol::control::{Command, Launched, ProfileId};
use leptos::html;
use leptos::prelude::*;

use super::browser::{self, px};
use super::link::{Link, LinkState};
use super::state::Explorer;
use super::widgets::{Icon, Splitter};
use crate::terminal::Run;

const LEAST_HEIGHT: f64 = 32.0;

/// The program that the shown profile is a recording of.
#[component]
pub fn Output() -> impl IntoView {
    let (link, explorer) = (expect_context::<Link>(), expect_context::<Explorer>());
    let program = Memo::new(move |_| {
        let status = link.status.read();
        // The last recording may have attached to the program that an earlier one launched.
        let last = status.launched.as_ref().filter(|_| status.profile == Some(explorer.profile));
        last.or(status.programs.iter().find(|it| it.profile == explorer.profile))
            .map(|it| it.profile)
    });
    let is_open = RwSignal::new(true);
    // The source pane needs the room more.
    let has_source = Memo::new(move |_| explorer.view.read().source.is_some());
    Effect::new(move || is_open.set(!has_source.get()));
    let (height, frame) =
        (browser::remembered("flamewatch.output-height", None), NodeRef::<html::Div>::new());
    let resize = move |y: f64| {
        let bottom = frame.get().map(|frame| frame.get_bounding_client_rect().bottom());
        height.set(bottom.map(|bottom| (bottom - y).max(LEAST_HEIGHT)));
    };
    move || {
        let program = program.get()?;
        let is_shown =
            Memo::new(move |_| is_open.get() && !link.output.read().runs_of(program).is_empty());
        Some(view! {
            <Show when=move || is_shown.get()>
                <Splitter label="Height of the output" move_to=Callback::new(resize) reset=Callback::new(move |()| height.set(None)) />
            </Show>
            <div class="output-frame" node_ref=frame class:resized=move || height.read().is_some()
                style:height=move || height.get().filter(|_| is_shown.get()).map(px)
            >
                <Program program is_followed=true is_open toggle=Callback::new(move |()| is_open.set(!is_open.get())) />
            </div>
        })
    }
}

/// For the start page: those that run, and those that have ended since it was opened. A program
/// is here also when its profile is closed.
#[component]
pub fn RunningPrograms() -> impl IntoView {
    let link = expect_context::<Link>();
    let listed = Memo::new(move |before: Option<&Vec<ProfileId>>| {
        let was_listed = |it: &Launched| before.is_some_and(|all| all.contains(&it.profile));
        let status = link.status.read();
        status
            .programs
            .iter()
            .filter(|it| it.running || was_listed(it))
            .map(|it| it.profile)
            .collect()
    });
    let opened = RwSignal::new(None::<ProfileId>);
    let entry = move |program: ProfileId| {
        let is_open = Signal::derive(move || opened.get() == Some(program));
        let toggle = Callback::new(move |()| opened.set((!is_open.get()).then_some(program)));
        view! { <Program program is_followed=is_open is_open toggle /> }
    };
    view! {
        <Show when=move || !listed.read().is_empty()>
            <div class="programs">
                <h2>"Launched programs"</h2>
                <div class="card"><For each=move || listed.get() key=|program| *program children=entry /></div>
            </div>
        </Show>
    }
}

/// The page gets the output of one program at a time: the one that `is_followed`.
#[component]
fn Program(
    program: ProfileId,
    #[prop(into)] is_followed: Signal<bool>,
    #[prop(into)] is_open: Signal<bool>,
    toggle: Callback<()>,
) -> impl IntoView {
    let link = expect_context::<Link>();
    let launched = Memo::new(move |_| {
        link.status
            .read()
            .programs
            .iter()
            .find(|it| it.profile == program)
            .cloned()
            .unwrap_or_default()
    });
    Effect::new(move || {
        if is_followed.get() && link.state.get() == LinkState::Online {
            link.follow_output(program);
        }
    });
    let command = move || shlex::try_join(launched.read().command.iter().map(String::as_str)).ok();
    let has_output = Memo::new(move |_| !link.output.read().runs_of(program).is_empty());
    let is_silent = move || is_followed.get() && !has_output.get() || !launched.read().captured;
    let has_failed = move || !launched.read().running && launched.read().exit_code != Some(0);
    let end = move |event| {
        link.send_on_click(&event, Command::Terminate { pid: Some(launched.read().pid) })
    };
    view! {
        <section class="output" aria-label="Program output">
            <div class="output-bar">
                <Icon name="terminal" />
                <code class="clip" title=command>{command}</code>
                <span class="badge" class:failed=has_failed role="status">{move || state(&launched.read())}</span>
                <span class="spacer"></span>
                <Show when=move || launched.read().running>
                    <button class="quiet" on:click=end>"End program"</button>
                </Show>
                <Show when=is_silent>
                    <span class="muted">{move || if launched.read().captured { "No output" } else { "Output goes to the terminal" }}</span>
                </Show>
                <button class="quiet" class:absent=is_silent on:click=move |_| toggle.run(())>
                    {move || if is_open.get() { "Hide output" } else { "Show output" }}
                </button>
            </div>
            <Show when=move || is_open.get() && has_output.get()><Text program /></Show>
        </section>
    }
}

#[component]
fn Text(program: ProfileId) -> impl IntoView {
    let (link, text) = (expect_context::<Link>(), NodeRef::<html::Pre>::new());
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
    let span = |Run { text, color, background, class }| {
        let (color, background) = (color.unwrap_or_default(), background.unwrap_or_default());
        view! { <span class=class style:color=color style:background=background>{text}</span> }
    };
    view! {
        <pre node_ref=text tabindex="0" on:scroll=on_scroll>
            {move || link.output.read().runs_of(program).iter().cloned().map(span).collect_view()}
        </pre>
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
