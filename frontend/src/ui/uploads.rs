//! Opening files, by the picker or by a drop anywhere on the page.

use flamewatch_protocol::control::Opened;
use leptos::prelude::*;
use leptos::task::spawn_local;
use leptos::{ev, html};
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;
use web_sys::{DragEvent, File, FileList, ProgressEvent, XmlHttpRequest};

use super::browser;
use super::dropped::Dropped;
use super::link::Link;
use super::link::http::{self, Failure};
use super::state::Page;
use crate::format;

#[derive(Clone, Copy)]
pub struct Uploads {
    link: Link,
    page: Page,
    picker: NodeRef<html::Input>,
    running: RwSignal<Vec<Upload>, LocalStorage>,
    count: StoredValue<u32>,
}

#[derive(Clone)]
struct Upload {
    number: u32,
    file: File,
    request: XmlHttpRequest,
    sent: ArcRwSignal<f64>,
}

impl Uploads {
    pub fn new(link: Link, page: Page) -> Self {
        Self {
            link,
            page,
            picker: NodeRef::new(),
            running: RwSignal::new_local(Vec::new()),
            count: StoredValue::new(0),
        }
    }

    pub fn choose_files(self) {
        self.picker.get_untracked().inspect(|picker| picker.click());
    }

    fn open_chosen(self, files: Option<FileList>) {
        let files =
            files.iter().flat_map(|files| (0..files.length()).filter_map(|index| files.get(index)));
        self.open(files.map(Dropped::File).collect());
    }

    fn open(self, all: Vec<Dropped>) {
        self.link.errors.write().clear();
        for dropped in all {
            spawn_local(async move {
                let file = match dropped.into_file().await {
                    Ok(file) => file,
                    Err(message) => return self.link.report(message),
                };
                match self.send(&file).await {
                    Ok(Some(Opened { id })) => self.page.show(Some(id)),
                    Ok(None) => {}
                    Err(Failure::Unreachable) => self.link.report(format!(
                        "{} could not be sent. Check that it can be read, and that flamewatch still runs.",
                        file.name()
                    )),
                    Err(failure) => self.link.report(failure.to_string()),
                }
            });
        }
    }

    /// `None` if the user cancelled.
    async fn send(self, file: &File) -> Result<Option<Opened>, Failure> {
        let path = format!("/api/profiles?name={}", js_sys::encode_uri_component(&file.name()));
        let request = self.link.request("POST", &path)?;
        let (number, sent) = (self.count.get_value(), ArcRwSignal::new(0.0));
        self.count.set_value(number + 1);
        self.running.write().push(Upload {
            number,
            file: file.clone(),
            request: request.clone(),
            sent: sent.clone(),
        });
        let on_progress = Closure::<dyn Fn(ProgressEvent)>::new(move |event: ProgressEvent| {
            sent.set(event.loaded())
        });
        if let Ok(upload) = request.upload() {
            upload.set_onprogress(Some(on_progress.into_js_value().unchecked_ref()));
        }
        let result = http::finish(&request, |request| request.send_with_opt_blob(Some(file))).await;
        if self.forget(number) { result.map(Some) } else { Ok(None) }
    }

    /// Whether it was still running.
    fn forget(self, number: u32) -> bool {
        self.running.write().extract_if(.., |upload| upload.number == number).count() > 0
    }
}

#[component]
pub fn DropTarget() -> impl IntoView {
    let uploads = expect_context::<Uploads>();
    // Entering a child comes before leaving its parent, so this reaches 0 only outside the page.
    let entered = RwSignal::new(0u32);
    let has_files = |event: &DragEvent| {
        event.data_transfer().is_some_and(|data| data.types().includes(&"Files".into(), 0))
    };
    browser::on_window(ev::dragenter, move |event| {
        *entered.write() += u32::from(has_files(&event))
    });
    browser::on_window(ev::dragleave, move |_| {
        entered.update(|count| *count = count.saturating_sub(1))
    });
    browser::on_window(ev::dragover, move |event| {
        if has_files(&event) {
            event.prevent_default();
        }
    });
    browser::on_window(ev::drop, move |event| {
        entered.set(0);
        if has_files(&event) {
            event.prevent_default();
            uploads.open(event.data_transfer().iter().flat_map(Dropped::all).collect());
        }
    });
    view! {
        <input type="file" multiple hidden node_ref=uploads.picker on:change:target=move |event| {
            uploads.open_chosen(event.target().files());
            event.target().set_value("");
        } />
        <Show when=move || entered.get() != 0>
            <div class="drop-overlay"><p>"Drop to open"</p></div>
        </Show>
    }
}

#[component]
pub fn UploadList() -> impl IntoView {
    let uploads = expect_context::<Uploads>();
    let notice = move |Upload { number, file, sent, .. }: Upload| {
        let size = file.size();
        let cancel = move |_| {
            let request = uploads
                .running
                .read()
                .iter()
                .find(|u| u.number == number)
                .map(|u| u.request.clone());
            uploads.forget(number);
            _ = request.map(|request| request.abort());
        };
        view! {
            <div class="notice upload" role="status">
                <p>"Reading " <b>{file.name()}</b> <span class="muted">" · " {format::bytes(size)}</span></p>
                <button on:click=cancel>"Cancel"</button>
                <progress max=size.max(1.0) value=move || sent.get()></progress>
            </div>
        }
    };
    view! { <For each=move || uploads.running.get() key=|upload| upload.number children=notice /> }
}
