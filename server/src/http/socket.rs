//! The WebSocket. Each client has queues of its own, so one that stops reading holds up only itself.

use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use flamewatch_engine::Cancellation;
use flamewatch_protocol::control::Push;
use flamewatch_protocol::{FromPage, Reply, Request, decode, encode};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use super::exchange::{blocking, parse_json};
use crate::app::App;
use crate::failure::Failure;
use crate::feed::Bookmark;

const MAX_FRAME_BYTES: usize = 16 << 20;
/// How many of a client's commands may wait, and how many of its answers be worked on or unsent.
const QUEUE_LENGTH: usize = 16;
/// A chatty program's output is passed on in batches.
const OUTPUT_PAUSE: Duration = Duration::from_millis(100);

pub async fn upgrade(State(app): State<App>, request: WebSocketUpgrade) -> Response {
    request.max_message_size(MAX_FRAME_BYTES).on_upgrade(|socket| async move {
        let (sink, stream) = socket.split();
        let (answers, unsent) = mpsc::channel(QUEUE_LENGTH);
        let (commands, waiting) = mpsc::channel(QUEUE_LENGTH);
        // A task of its own, so that a client may send a command and leave.
        tokio::spawn(obey(app.clone(), waiting, answers.clone()));
        tokio::spawn(send(app.clone(), sink, unsent));
        receive(&app, stream, commands, answers).await;
    })
}

async fn receive(
    app: &App,
    mut stream: SplitStream<WebSocket>,
    commands: mpsc::Sender<String>,
    answers: mpsc::Sender<Message>,
) {
    let mut asked: Vec<(u32, Cancellation, JoinHandle<()>)> = Vec::new();
    while let Some(Ok(message)) = stream.next().await {
        match message {
            Message::Text(text) => _ = commands.send(text.as_str().into()).await,
            Message::Binary(frame) => match decode(&frame) {
                Ok(FromPage::Ask(request)) => {
                    let Ok(slot) = answers.clone().reserve_owned().await else { continue };
                    let (id, cancellation) = (request.id, Cancellation::default());
                    let answer = answer(app.clone(), *request, cancellation.clone());
                    asked.retain(|(.., task)| !task.is_finished());
                    asked.push((
                        id,
                        cancellation,
                        tokio::spawn(async { _ = slot.send(answer.await) }),
                    ));
                }
                Ok(FromPage::Cancel(unwanted)) => {
                    let found = asked.iter().filter(|(id, ..)| *id == unwanted);
                    found.for_each(|(_, cancellation, _)| cancellation.cancel());
                }
                Err(_) => {
                    let error = "The page does not match this flamewatch. Reload it.".into();
                    _ = answers.send(text_frame(&Push::Error { error })).await;
                }
            },
            _ => {}
        }
    }
    asked.iter().for_each(|(_, cancellation, _)| cancellation.cancel());
}

/// In order, and beside the queries, which a slow stop must not delay.
async fn obey(app: App, mut commands: mpsc::Receiver<String>, answers: mpsc::Sender<Message>) {
    while let Some(text) = commands.recv().await {
        let recorder = app.recorder.clone();
        if let Err(failure) = blocking(move || recorder.obey(parse_json(text.as_bytes())?)).await {
            _ = answers.send(text_frame(&Push::Error { error: failure.to_string() })).await;
        }
    }
}

async fn answer(app: App, request: Request, cancellation: Cancellation) -> Message {
    let Request { id, profile, query } = request;
    let reply = move |answer| Message::binary(encode(&Reply { id, answer }));
    let replied =
        blocking(move || Ok(reply(app.profiles.answer(profile, &query, &cancellation)))).await;
    replied.unwrap_or_else(|failure: Failure| reply(Err(failure.to_string())))
}

/// Ends when the client has gone.
async fn send(
    app: App,
    mut sink: SplitSink<WebSocket, Message>,
    mut answers: mpsc::Receiver<Message>,
) -> Result<(), axum::Error> {
    let mut transcript = app.feed.transcript.subscribe();
    transcript.mark_changed();
    let (mut bookmark, mut next_output) = (Bookmark::default(), Instant::now());
    loop {
        // Subscribing comes first, so that no change falls between the state and the pushes.
        let mut pushes = app.feed.subscribe();
        sink.send(text_frame(&Push::Profiles { profiles: app.profiles.list() })).await?;
        sink.send(text_frame(&Push::Status(app.recorder.status().into()))).await?;
        loop {
            let output = async {
                sleep_until(next_output).await;
                transcript.changed().await
            };
            let message = tokio::select! {
                biased;
                push = pushes.recv() => match push {
                    Ok(push) => text_frame(&push),
                    Err(_fell_behind) => break,
                },
                Ok(()) = output => {
                    let Some(push) = transcript.borrow().since(&mut bookmark) else { continue };
                    next_output = Instant::now() + OUTPUT_PAUSE;
                    text_frame(&push)
                }
                answer = answers.recv() => match answer {
                    Some(answer) => answer,
                    None => return Ok(()),
                },
            };
            sink.send(message).await?;
        }
    }
}

fn text_frame(push: &Push) -> Message {
    Message::text(serde_json::to_string(push).expect("every key of a push is a string"))
}
