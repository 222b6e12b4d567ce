//! Spreads connections over the addresses of a name, and passes over those that are dead.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};

use crate::failure::{Cause, ConnectError};

/// How long an address may stay silent before the next is tried beside it, as in RFC 8305.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
/// An address that was passed over is left alone for as long as it has failed, within these bounds.
const MIN_RETRY_PAUSE: Duration = Duration::from_secs(1);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 1024;

/// Remembers the addresses that failed while another of the same name worked.
#[derive(Default)]
pub(crate) struct AddressFallback {
    dead: Mutex<BTreeMap<SocketAddr, DeadAddress>>,
}

struct DeadAddress {
    since: Instant,
    retry_at: Instant,
    /// The address that took its connection.
    replaced_by: SocketAddr,
}

impl AddressFallback {
    fn dead(&self) -> MutexGuard<'_, BTreeMap<SocketAddr, DeadAddress>> {
        self.dead.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Dials until one address accepts, starting with the one whose `turn` it is. All of them are
    /// tried within `timeout`, which the caller enforces.
    pub(crate) async fn connect<T, F: Future<Output = Result<T, ConnectError>>>(
        &self,
        addresses: Vec<SocketAddr>,
        turn: usize,
        timeout: Duration,
        dial: impl Fn(SocketAddr) -> F,
    ) -> Result<T, ConnectError> {
        let (order, dial) = (&self.order(addresses, turn), &dial);
        let delay = ATTEMPT_DELAY.min(timeout / order.len().max(1) as u32);
        let mut untried = (0..order.len()).map(|at| async move { (at, dial(order[at]).await) });
        let (mut attempts, mut failures) = (FuturesUnordered::new(), Vec::new());
        loop {
            attempts.extend(untried.next());
            // After a stall of this thread, an answer that has come must win over the timer.
            tokio::select! {
                biased;
                ended = attempts.next() => match ended {
                    Some((winner, Ok(connection))) => {
                        self.record(&order[..winner], order[winner]);
                        return Ok(connection);
                    }
                    Some((at, Err(error))) => failures.push((order[at], error)),
                    None => return Err(most_telling(failures)),
                },
                () = sleep(delay), if untried.len() > 0 => {}
            }
        }
    }

    /// Names the dead addresses. Many servers listen on one family only, which is no fault.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let warn = |(address, dead): (&SocketAddr, &DeadAddress)| {
            (address.is_ipv4() == dead.replaced_by.is_ipv4()).then(|| {
                format!("{address} refused connections or was slow to accept them, so bots used its name's other addresses")
            })
        };
        self.dead().iter().filter_map(warn).collect()
    }

    /// The live addresses take turns at coming first. A dead one is retried by one caller at a time.
    fn order(&self, addresses: Vec<SocketAddr>, turn: usize) -> Vec<SocketAddr> {
        let (mut dead, now) = (self.dead(), Instant::now());
        let may_lead = |address: &_| dead.get(address).is_none_or(|it| it.retry_at <= now);
        let (mut order, last): (Vec<_>, Vec<_>) = addresses.into_iter().partition(may_lead);
        let first = turn % order.len().max(1);
        order.rotate_left(first);
        if let Some(retried) = order.first().and_then(|address| dead.get_mut(address)) {
            retried.retry_at = now + (now - retried.since).clamp(MIN_RETRY_PAUSE, MAX_RETRY_PAUSE);
        }
        order.extend(last);
        order
    }

    fn record(&self, passed_over: &[SocketAddr], accepted: SocketAddr) {
        let (mut dead, since) = (self.dead(), Instant::now());
        if dead.len() >= MAX_REMEMBERED {
            dead.clear();
        }
        dead.remove(&accepted);
        let retry_at = since + MIN_RETRY_PAUSE;
        for &address in passed_over {
            let entry = dead.entry(address);
            entry.or_insert(DeadAddress {
                since,
                retry_at,
                replaced_by: accepted,
            });
        }
    }
}

/// One family is often not set up, above all IPv6, and its error would hide the one that matters.
fn most_telling(failures: Vec<(SocketAddr, ConnectError)>) -> ConnectError {
    let rank = |(address, error): &(SocketAddr, ConnectError)| {
        let has_route = !matches!(error.cause, Cause::SourceAddress | Cause::Unreachable);
        (has_route, address.is_ipv4(), error.cause.is_local())
    };
    let found = failures.into_iter().max_by_key(rank).map(|found| found.1);
    let mismatch = "the source address and the host are not both IPv4 or both IPv6";
    found.unwrap_or_else(|| ConnectError::new(Cause::SourceAddress, mismatch))
}

#[cfg(test)]
mod tests {
    use super::*;

    const REFUSES: u16 = 1;
    const SILENT: u16 = 2;
    /// It accepts, but only after the next address has been tried.
    const SLOW: u16 = 3;
    const TIMEOUT: Duration = Duration::from_secs(10);

    /// Opens no socket: the port stands for a behaviour, and any other port accepts.
    async fn dial(address: SocketAddr) -> Result<u16, ConnectError> {
        match address.port() {
            REFUSES => return Err(ConnectError::new(Cause::Refused, "refused")),
            SILENT => std::future::pending().await,
            SLOW => sleep(4 * ATTEMPT_DELAY).await,
            _ => {}
        }
        Ok(address.port())
    }

    fn addresses(ports: &[u16]) -> Vec<SocketAddr> {
        let address = |&port| SocketAddr::from(([127, 0, 0, 1], port));
        ports.iter().map(address).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn bots_share_the_live_addresses_and_few_wait_for_a_dead_one() {
        let (fallback, name) = (AddressFallback::default(), [SILENT, REFUSES, 10, 11]);
        let (mut ports, mut delayed) = (Vec::new(), 0);
        for turn in 0..1000 {
            let start = Instant::now();
            let connecting = fallback.connect(addresses(&name), turn, TIMEOUT, dial);
            ports.push(connecting.await.unwrap());
            assert!(start.elapsed() <= ATTEMPT_DELAY);
            delayed += u32::from(!start.elapsed().is_zero());
            sleep(Duration::from_millis(10)).await;
        }
        assert!((2..=5).contains(&delayed), "{delayed}");
        let first = ports.iter().filter(|&&port| port == 10).count();
        assert!((485..=515).contains(&first), "{first}");
        let warnings = fallback.warnings();
        assert!(warnings.len() == 2 && warnings[0].starts_with("127.0.0.1:1 "));
    }

    #[tokio::test(start_paused = true)]
    async fn an_address_that_comes_back_gets_its_share_again() {
        let fallback = AddressFallback::default();
        let name = || addresses(&[REFUSES, 10]);
        assert_eq!(fallback.connect(name(), 0, TIMEOUT, dial).await, Ok(10));
        let all_accept = async |address: SocketAddr| Ok(address.port());
        for expected in [[10; 4], [REFUSES, 10, REFUSES, 10]] {
            for (turn, port) in expected.into_iter().enumerate() {
                let connecting = fallback.connect(name(), turn, TIMEOUT, all_accept);
                assert_eq!(connecting.await, Ok(port));
            }
            sleep(MIN_RETRY_PAUSE).await;
        }
        assert!(fallback.warnings().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_short_time_out_reaches_every_address_and_a_slow_one_is_not_given_up() {
        let connect = async |ports: &[u16], timeout| {
            let fallback = AddressFallback::default();
            let connecting = fallback.connect(addresses(ports), 0, timeout, dial);
            tokio::time::timeout(timeout, connecting).await.unwrap()
        };
        assert_eq!(connect(&[SILENT, SILENT, 10], ATTEMPT_DELAY).await, Ok(10));
        assert_eq!(connect(&[SLOW, REFUSES], TIMEOUT).await, Ok(SLOW));
        let refused = connect(&[REFUSES, REFUSES], TIMEOUT).await;
        assert_eq!(refused.unwrap_err().cause, Cause::Refused);
    }

    #[test]
    fn a_family_that_is_not_set_up_hides_no_other_error() {
        let (v4, v6) = ("127.0.0.1:1".parse().unwrap(), "[::1]:1".parse().unwrap());
        for (off, on) in [(v4, v6), (v6, v4)] {
            let failures = [(on, Cause::Refused), (off, Cause::SourceAddress)];
            let failures = failures.map(|(at, cause)| (at, ConnectError::new(cause, "")));
            assert_eq!(most_telling(failures.into()).cause, Cause::Refused);
        }
    }
}
