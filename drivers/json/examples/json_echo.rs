//! The server of `scripts/bench-k6`: it answers `{"n":7}` with `{"ack":7,…}`, 200 bytes in all.
//!
//! It prints its port. For each line on standard input it prints how many connections it holds and
//! how many messages it has answered, and it ends with that input.

use std::io::{self, BufRead};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use lagswarm_net::{
    Connection, ConnectionLimits, PendingRequest, PollPacing, SocketEvent, SocketSet, Waker, listen,
};
use serde::Deserialize;

const ANSWER_BYTES: usize = 200;

static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
static ANSWERS: AtomicU64 = AtomicU64::new(0);

#[derive(Deserialize)]
struct Question {
    n: u64,
}

fn main() -> io::Result<()> {
    let sockets = SocketSet::new(PollPacing::default())?;
    let (waker, (opened, arrivals)) = (sockets.waker(), channel());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    thread::spawn(move || {
        runtime
            .block_on(accept(opened, waker))
            .expect("cannot accept")
    });
    thread::spawn(move || answer(sockets, &arrivals).expect("cannot watch sockets"));
    for line in io::stdin().lock().lines() {
        line?;
        println!("{} {}", CONNECTIONS.load(Relaxed), ANSWERS.load(Relaxed));
    }
    Ok(())
}

async fn accept(opened: Sender<Connection>, waker: Waker) -> io::Result<()> {
    let listener = listen(([127, 0, 0, 1], 0).into())?;
    println!("{}", listener.local_addr()?.port());
    loop {
        let (stream, _) = listener.accept().await?;
        let (opened, waker) = (opened.clone(), waker.clone());
        tokio::spawn(async move {
            let visitor = PendingRequest::read(stream).await.ok()?;
            opened
                .send(visitor.upgrade(ConnectionLimits::default()).await.ok()?)
                .ok()?;
            waker.wake();
            Some(())
        });
    }
}

fn answer(mut sockets: SocketSet, arrivals: &Receiver<Connection>) -> io::Result<()> {
    loop {
        sockets.wait(None)?;
        for connection in arrivals.try_iter() {
            sockets.insert(connection)?;
            CONNECTIONS.fetch_add(1, Relaxed);
        }
        while let Some((key, event)) = sockets.next_event() {
            match event {
                SocketEvent::Text(text) => {
                    let Question { n } = serde_json::from_str(&text)?;
                    let head = format!(r#"{{"ack":{n},"state":""#);
                    let state = "x".repeat(ANSWER_BYTES - head.len() - 2);
                    sockets.send_text(key, &format!(r#"{head}{state}"}}"#));
                    ANSWERS.fetch_add(1, Relaxed);
                }
                SocketEvent::Ended(_) => {
                    sockets.remove(key);
                    CONNECTIONS.fetch_sub(1, Relaxed);
                }
                SocketEvent::Binary(_) | SocketEvent::Control => {}
            }
        }
    }
}
