//! Writes a running match's trace from another thread, so that its ticks wait for no disk.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use super::event::TraceEvent;
use super::header::TraceHeader;
use super::writer::Writer;

/// Ticks that may wait to be written. Beyond that the match waits, so that the trace stays whole.
const MAX_WAITING_TICKS: usize = 256;

enum WriterMessage {
    Header(Box<TraceHeader>),
    Tick(Vec<TraceEvent>),
    End,
}

/// The match's end of a recording.
#[derive(Clone, Debug)]
pub struct TraceRecorder(SyncSender<WriterMessage>);

impl TraceRecorder {
    /// Begins the trace.
    pub fn begin(&self, header: TraceHeader) {
        self.send(WriterMessage::Header(Box::new(header)));
    }

    /// Adds one tick's events, in order.
    pub fn add(&self, events: Vec<TraceEvent>) {
        self.send(WriterMessage::Tick(events));
    }

    fn send(&self, message: WriterMessage) {
        // Sending fails only if the writer has stopped because it failed or was finished, and
        // `finish` reports that.
        let _ = self.0.send(message);
    }
}

/// The writing end of a recording.
#[derive(Debug)]
pub struct TraceRecording {
    sender: SyncSender<WriterMessage>,
    thread: JoinHandle<io::Result<u64>>,
}

impl TraceRecording {
    /// Starts a thread that writes to `output` what the recorder is given.
    pub fn start(output: impl Write + Send + 'static) -> io::Result<(Self, TraceRecorder)> {
        let (sender, receiver) = mpsc::sync_channel(MAX_WAITING_TICKS);
        let named = thread::Builder::new().name("trace".into());
        let thread = named.spawn(move || write_all(output, &receiver))?;
        let recorder = TraceRecorder(sender.clone());
        Ok((Self { sender, thread }, recorder))
    }

    /// Writes what is still waiting, and gives the number of shots in the trace.
    pub fn finish(self) -> io::Result<u64> {
        let _ = self.sender.send(WriterMessage::End);
        (self.thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn write_all(mut output: impl Write, receiver: &Receiver<WriterMessage>) -> io::Result<u64> {
    let Ok(WriterMessage::Header(header)) = receiver.recv() else {
        return Err(io::Error::other("no match began"));
    };
    let (mut writer, mut shots) = (Writer::new(&mut output, *header)?, 0);
    while let Ok(WriterMessage::Tick(events)) = receiver.recv() {
        for event in &events {
            writer.write(event)?;
            shots += u64::from(matches!(event, TraceEvent::Shot(_)));
        }
    }
    output.flush()?;
    Ok(shots)
}
