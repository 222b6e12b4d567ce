//! Writes a running match's trace from another thread, so that its ticks wait for no disk.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use super::writer::Writer;
use super::{Event, Header};

/// Ticks that may wait to be written. Beyond that the match waits, so that the trace stays whole.
const MAX_WAITING_TICKS: usize = 256;

enum Message {
    Header(Box<Header>),
    Tick(Vec<Event>),
    End,
}

/// The match's end of a recording.
#[derive(Clone, Debug)]
pub struct Recorder(SyncSender<Message>);

impl Recorder {
    /// Begins the trace.
    pub fn begin(&self, header: Header) {
        self.send(Message::Header(Box::new(header)));
    }

    /// Adds what one tick met, in order.
    pub fn add(&self, events: Vec<Event>) {
        self.send(Message::Tick(events));
    }

    fn send(&self, message: Message) {
        // The writer has gone only if it failed or was finished, and `finish` reports that.
        let _ = self.0.send(message);
    }
}

/// The writing end of a recording.
#[derive(Debug)]
pub struct Recording {
    sender: SyncSender<Message>,
    thread: JoinHandle<io::Result<u64>>,
}

impl Recording {
    /// Starts a thread that writes to `output` what the recorder is given.
    pub fn start(output: impl Write + Send + 'static) -> io::Result<(Self, Recorder)> {
        let (sender, receiver) = mpsc::sync_channel(MAX_WAITING_TICKS);
        let named = thread::Builder::new().name("trace".into());
        let thread = named.spawn(move || write_all(output, &receiver))?;
        let recorder = Recorder(sender.clone());
        Ok((Self { sender, thread }, recorder))
    }

    /// Writes what is still waiting, and gives the number of shots in the trace.
    pub fn finish(self) -> io::Result<u64> {
        let _ = self.sender.send(Message::End);
        (self.thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn write_all(mut output: impl Write, receiver: &Receiver<Message>) -> io::Result<u64> {
    let Ok(Message::Header(header)) = receiver.recv() else {
        return Err(io::Error::other("no match began"));
    };
    let (mut writer, mut shots) = (Writer::new(&mut output, &header)?, 0);
    while let Ok(Message::Tick(events)) = receiver.recv() {
        for event in &events {
            writer.write(event)?;
            shots += u64::from(matches!(event, Event::Shot(_)));
        }
    }
    output.flush()?;
    Ok(shots)
}
