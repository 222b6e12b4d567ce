//! The collector against a page on a real socket.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use lagswarm_metrics::Interval;
use lagswarm_net::Connector;
use lagswarm_telemetry::{SeriesMapping, Telemetry, TelemetryConfig};

/// Answers each request with the next status and total that it is sent, and waits if there is none.
fn serve(listener: &TcpListener, answers: Receiver<(u16, u64)>, asked: &Sender<String>) {
    for stream in listener.incoming().map(Result::unwrap) {
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head = lines.take_while(|line| !line.is_empty()).collect();
        let (Ok(()), Ok((status, total))) = (asked.send(head), answers.recv()) else {
            return;
        };
        write!(&stream, "HTTP/1.0 {status} X\r\n\r\nshots_total {total}\n").unwrap();
    }
}

#[test]
fn a_scrape_that_fails_or_is_slow_loses_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = TelemetryConfig {
        urls: vec![format!("http://{}/metrics", listener.local_addr().unwrap())],
        token: Some("swordfish".into()),
        series: vec![SeriesMapping {
            name: "shots".into(),
            selector: "shots_total".parse().unwrap(),
            unit: None,
        }],
        ..TelemetryConfig::default()
    };
    let ((answer, answers), (asked, requests)) = (channel(), channel());
    thread::spawn(move || serve(&listener, answers, &asked));
    let mut telemetry = Telemetry::new(&config).unwrap();
    answer.send((200, 100)).unwrap();
    telemetry.connect(&Connector::default()).unwrap();
    assert!(requests.recv().unwrap().contains("Bearer swordfish"));

    let gain = |limit| -> u64 {
        let reports = telemetry.collect(&mut Interval::default(), limit);
        reports.current.iter().map(|it| it.counter("shots")).sum()
    };
    let (brief, mut total) = (Some(Duration::from_millis(5)), 0);
    for reply in [(503, 0), (200, 130)] {
        while requests.try_recv().is_err() {
            total += gain(brief);
        }
        // Intervals go by while the page is awaited, and no second request is made.
        total += gain(brief) + gain(brief);
        assert!(total == 0 && requests.try_recv().is_err());
        answer.send(reply).unwrap();
    }
    answer.send((200, 150)).unwrap();
    assert_eq!(gain(None), 50);
    assert!(telemetry.warnings(&[])[0].contains("has gaps: it answered HTTP 503"));
}
