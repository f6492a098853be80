//! The WebSocket. Each client has queues of its own, so one that stops reading holds up only itself.

use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use flamewatch_engine::Cancellation;
use flamewatch_protocol::control::{ProfileId, Push};
use flamewatch_protocol::{FromPage, Reply, Request, decode, encode};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use super::exchange::{blocking, parse_json};
use crate::failure::Failure;
use crate::state::App;
use crate::state::transcripts::TranscriptCursor;

const MAX_MESSAGE_MEBIBYTES: usize = 16;
const MAX_MESSAGES_A_SECOND: u32 = 10_000;
/// How many of a client's commands may wait, and how many of its answers be worked on or unsent.
const QUEUE_LENGTH: usize = 16;
/// A chatty program's output is passed on in batches.
const OUTPUT_PAUSE: Duration = Duration::from_millis(100);

pub async fn upgrade(
    State(app): State<App>,
    request: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Failure> {
    let request = request.map_err(|_| Failure::Usage("Connect to this as a WebSocket.".into()))?;
    Ok(request.max_message_size(MAX_MESSAGE_MEBIBYTES << 20).on_upgrade(|socket| async move {
        let (sink, stream) = socket.split();
        let (answers, unsent) = mpsc::channel(QUEUE_LENGTH);
        let (commands, waiting) = mpsc::channel(QUEUE_LENGTH);
        let (follow, followed) = watch::channel(ProfileId::default());
        // A task of its own, so that a client may send a command and leave.
        tokio::spawn(execute(app.clone(), waiting, answers.clone()));
        tokio::spawn(send(app.clone(), sink, unsent, followed));
        if let Err(cause) = receive(&app, stream, commands, &answers, &follow).await {
            _ = answers.send(error_frame(format!("{cause} This socket is now closed."))).await;
        }
    }))
}

/// A query that is being worked on. It is cancelled when dropped, as it is when its client goes.
struct PendingQuery {
    id: u32,
    cancellation: Cancellation,
    task: JoinHandle<()>,
}

impl Drop for PendingQuery {
    fn drop(&mut self) {
        if !self.task.is_finished() {
            self.cancellation.cancel();
        }
    }
}

/// Until the client goes, or passes a limit.
async fn receive(
    app: &App,
    mut stream: SplitStream<WebSocket>,
    commands: mpsc::Sender<String>,
    answers: &mpsc::Sender<Message>,
    follow: &watch::Sender<ProfileId>,
) -> Result<(), String> {
    let mut asked: Vec<PendingQuery> = Vec::new();
    let (mut second, mut count) = (Instant::now(), 0);
    while let Some(message) = stream.next().await {
        let message = message.map_err(|error| {
            format!("Cannot read a message of up to {MAX_MESSAGE_MEBIBYTES} MiB: {error}.")
        })?;
        if second.elapsed() >= Duration::from_secs(1) {
            (second, count) = (Instant::now(), 0);
        }
        count += 1;
        if count > MAX_MESSAGES_A_SECOND {
            return Err(format!("Send at most {MAX_MESSAGES_A_SECOND} messages a second."));
        }
        match message {
            Message::Text(text) => _ = commands.send(text.as_str().into()).await,
            Message::Binary(frame) => match decode(&frame) {
                Ok(FromPage::Ask(request)) => {
                    let Ok(slot) = answers.clone().reserve_owned().await else { continue };
                    let (id, cancellation) = (request.id, Cancellation::default());
                    let answer = answer(app.clone(), *request, cancellation.clone());
                    let task = tokio::spawn(async { _ = slot.send(answer.await) });
                    asked.retain(|query| !query.task.is_finished());
                    asked.push(PendingQuery { id, cancellation, task });
                }
                Ok(FromPage::Cancel(unwanted)) => asked.retain(|query| query.id != unwanted),
                Ok(FromPage::FollowOutput(program)) => _ = follow.send(program),
                Err(_) => {
                    let error = "The page does not match this flamewatch. Reload it.";
                    _ = answers.send(error_frame(error.into())).await;
                }
            },
            _ => {}
        }
    }
    Ok(())
}

/// In order, and beside the queries, which a slow stop must not delay.
async fn execute(app: App, mut commands: mpsc::Receiver<String>, answers: mpsc::Sender<Message>) {
    while let Some(text) = commands.recv().await {
        let recorder = app.recorder.clone();
        if let Err(failure) = blocking(move || recorder.execute(parse_json(text.as_bytes())?)).await
        {
            _ = answers.send(error_frame(failure.to_string())).await;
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
    mut followed: watch::Receiver<ProfileId>,
) -> Result<(), axum::Error> {
    let mut transcripts = app.broadcast.transcripts.subscribe();
    transcripts.mark_changed();
    let (mut cursor, mut next_output) = (TranscriptCursor::default(), Instant::now());
    loop {
        // Subscribing comes first, so that no change falls between the state and the pushes.
        let mut pushes = app.broadcast.subscribe();
        sink.send(text_frame(&Push::Profiles { profiles: app.profiles.list() })).await?;
        sink.send(text_frame(&Push::Status(app.recorder.status().into()))).await?;
        loop {
            let output = async {
                sleep_until(next_output).await;
                transcripts.changed().await
            };
            let message = tokio::select! {
                biased;
                push = pushes.recv() => match push {
                    Ok(push) => text_frame(&push),
                    Err(_fell_behind) => break,
                },
                Ok(()) = followed.changed() => {
                    cursor = TranscriptCursor::of(*followed.borrow());
                    transcripts.mark_changed();
                    continue;
                }
                Ok(()) = output => {
                    let Some(push) = transcripts.borrow().since(&mut cursor) else { continue };
                    next_output = Instant::now() + OUTPUT_PAUSE;
                    text_frame(&push)
                }
                answer = answers.recv() => match answer {
                    Some(answer) => answer,
                    None => return sink.close().await,
                },
            };
            sink.send(message).await?;
        }
    }
}

fn error_frame(error: String) -> Message {
    text_frame(&Push::Error { error })
}

fn text_frame(push: &Push) -> Message {
    Message::text(serde_json::to_string(push).expect("every key of a push is a string"))
}
