//! Reads, inflates and decodes text ahead of its parser, in pieces that change hands uncopied.
//!
//! A parser may also have the pieces scanned before it gets them. That only ever saves it time: it
//! must make the same of a piece that comes unscanned.

use std::any::Any;
use std::cell::Cell;
use std::io::Read;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread::{self, Scope};

use flamewatch_profile::{cores, growth};

use super::Text;
use super::source::{Decoder, Source, Supply};
use crate::error::Result;

/// Large enough that waking another thread costs little beside it.
const PIECE_BYTES: usize = 256 << 10;
const PIECES_AHEAD: usize = 3;

pub(crate) type Scanned = Box<dyn Any + Send>;

/// The part of a parser's work that needs nothing but the text.
pub(crate) trait Prescan: Send + Sync {
    /// Where the last record of `piece` seems to start. The next piece then starts there.
    fn last_start(&self, piece: &str) -> Option<usize>;
    fn scan(&self, piece: &str) -> Scanned;
}

pub(super) struct Piece {
    pub text: String,
    pub scanned: Option<Scanned>,
    pub supply: Result<Supply>,
}

/// The parser's end.
pub(super) struct Pieces {
    /// Each arrives on a channel of its own, so that they keep their order whoever scans them.
    coming: Receiver<Receiver<Piece>>,
    replies: Sender<Reply>,
}

enum Reply {
    /// A piece has been taken, and this is a buffer for another.
    Taken(String),
    Prescan(Arc<dyn Prescan>),
}

/// The reader's end.
struct Reader {
    to_parser: SyncSender<Receiver<Piece>>,
    replies: Receiver<Reply>,
    prescan: Option<Arc<dyn Prescan>>,
    buffers: Vec<String>,
    /// How many pieces the parser has yet to take.
    backlog: usize,
    /// One for each core beyond the reader's and the parser's. They take turns.
    helpers: Vec<Sender<Job>>,
}

type Job = (Piece, Arc<dyn Prescan>, SyncSender<Piece>);

impl Pieces {
    /// `None` after an error, which the caller has had already.
    pub fn next(&self) -> Option<Piece> {
        self.coming.recv().ok()?.recv().ok()
    }

    pub fn give_back(&self, buffer: String) {
        self.replies.send(Reply::Taken(buffer)).ok();
    }

    pub fn prescan(&self, prescan: Arc<dyn Prescan>) {
        self.replies.send(Reply::Prescan(prescan)).ok();
    }
}

/// Runs `parse` on another thread, while this one reads ahead of it. `cut_off` is left as if no
/// more had been read than `parse` took.
pub(crate) fn parse_while_reading<T: Send>(
    input: &mut dyn Read,
    cut_off: &Cell<bool>,
    parse: impl FnOnce(&mut Text) -> Result<T> + Send,
) -> Result<T> {
    let (to_parser, coming) = sync_channel(PIECES_AHEAD + 2 * spare_cores());
    let ((to_reader, replies), was_cut_off) = (channel(), cut_off.get());
    let parser = move || {
        let text = &mut Text::of(Source::Ahead(Pieces { coming, replies: to_reader }));
        (parse(text), text.is_cut_off())
    };
    let (prescan, buffers, backlog, helpers) = Default::default();
    let reader = Reader { to_parser, replies, prescan, buffers, backlog, helpers };
    let read = || thread::scope(|scope| _ = reader.run(scope, Decoder::new(input), cut_off));
    let (parsed, is_cut_off) = growth::on_another_thread(parser, read)?;
    cut_off.set(was_cut_off || is_cut_off);
    parsed
}

fn spare_cores() -> usize {
    cores::count().saturating_sub(2)
}

impl Reader {
    /// Until the end of the text, an error, or the end of the parser.
    fn run<'s>(
        mut self,
        scope: &'s Scope<'s, '_>,
        mut decoder: Decoder,
        cut_off: &Cell<bool>,
    ) -> Option<()> {
        // The first piece goes at once, since it may be all that the parser needs to refuse a file.
        let (mut text, mut goal) = (String::new(), 0);
        loop {
            let mut supply = decoder.append_to(&mut text);
            while matches!(supply, Ok(Supply::GoesOn)) && text.len() < goal {
                supply = decoder.append_to(&mut text);
            }
            self.take_replies(scope);
            let piece = |text, supply| Piece { text, scanned: None, supply };
            match supply {
                Ok(Supply::GoesOn) => {}
                Ok(_) if cut_off.get() => return self.send(piece(text, Ok(Supply::CutOff))),
                Ok(_) => return self.send(piece(text, supply)),
                Err(_) => {
                    self.send(piece(text, Ok(Supply::GoesOn)))?;
                    return self.send(piece(String::new(), supply));
                }
            }
            let mut next = self.buffers.pop().unwrap_or_default();
            if let Some(start) = self.prescan.as_ref().and_then(|it| it.last_start(&text)) {
                next.push_str(&text[start..]);
                text.truncate(start);
            }
            goal = next.len() + PIECE_BYTES;
            self.send(piece(std::mem::replace(&mut text, next), supply))?;
        }
    }

    fn take_replies<'s>(&mut self, scope: &'s Scope<'s, '_>) {
        for reply in self.replies.try_iter() {
            match reply {
                Reply::Taken(mut buffer) => {
                    buffer.clear();
                    // One that has held a very long line would keep its memory.
                    self.buffers.extend(Some(buffer).filter(|it| it.capacity() < 8 * PIECE_BYTES));
                    self.backlog -= 1;
                }
                Reply::Prescan(prescan) => {
                    if self.prescan.replace(prescan).is_none() {
                        self.helpers.extend((0..spare_cores()).map_while(|_| start_helper(scope)));
                    }
                }
            }
        }
    }

    /// With no helper, the piece is scanned here, unless the parser would wait for that.
    fn send(&mut self, piece: Piece) -> Option<()> {
        let (done, coming) = sync_channel(1);
        match (self.prescan.clone(), self.helpers.first()) {
            (Some(prescan), Some(helper)) => {
                helper.send((piece, prescan, done)).ok()?;
                self.helpers.rotate_left(1);
            }
            (Some(prescan), None) if self.backlog > 0 && cores::count() > 1 => {
                scan((piece, prescan, done));
            }
            _ => done.send(piece).ok()?,
        }
        self.backlog += 1;
        self.to_parser.send(coming).ok()
    }
}

fn start_helper<'s>(scope: &'s Scope<'s, '_>) -> Option<Sender<Job>> {
    let (helper, jobs) = channel();
    thread::Builder::new().spawn_scoped(scope, || jobs.into_iter().for_each(scan)).ok()?;
    Some(helper)
}

fn scan((piece, prescan, done): Job) {
    done.send(Piece { scanned: Some(prescan.scan(&piece.text)), ..piece }).ok();
}
