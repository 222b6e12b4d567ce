//! Many datagrams for each system call, each with a local address of its own.
//!
//! No safe crate offers that: nix gives all messages of a batch the same control data, and rustix
//! has no `IP_PKTINFO`. `docs/performance.md` gives the gain.
#![allow(unsafe_code)]

use std::io::{self, IoSliceMut};
use std::mem::zeroed;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::AsRawFd;

use arrayvec::ArrayVec;
use libc::{cmsghdr, iovec, mmsghdr};
use mio::net::UdpSocket;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use rustix::net::sockopt::{Ipv4PathMtuDiscovery, set_ip_mtu_discover};
use socket2::Socket;

use super::batch::{AddressPair, BATCH, ReceiveBatch, SendBatch};

/// Whether a socket can tell its local addresses apart, and a port can have several sockets.
pub(super) const SHARES_SOCKETS: bool = true;

const CONTROL_HEADER_BYTES: usize = size_of::<cmsghdr>();
const WORD: usize = size_of::<usize>();

/// What the kernel reads or writes beside one datagram, in its own layouts.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Envelope {
    /// It has room for a count of drops and an `in6_pktinfo`.
    control: [u8; 64],
    /// A `sockaddr_in` or a `sockaddr_in6`.
    name: [u8; 28],
}

const EMPTY: Envelope = Envelope {
    control: [0; 64],
    name: [0; 28],
};

/// Readies a new socket, so that the kernel counts its drops.
pub(super) fn prepare(socket: &Socket) -> io::Result<()> {
    Ok(setsockopt(socket, sockopt::RxqOvfl, &1)?)
}

pub(super) fn report_local_addresses(socket: &Socket, is_ipv4: bool) -> io::Result<()> {
    Ok(match is_ipv4 {
        true => setsockopt(socket, sockopt::Ipv4PacketInfo, &true),
        false => setsockopt(socket, sockopt::Ipv6RecvPacketInfo, &true),
    }?)
}

/// Without this, a socket that is not connected never learns that its peer's port is closed.
pub(super) fn queue_errors(socket: &Socket, is_ipv4: bool) -> io::Result<()> {
    Ok(match is_ipv4 {
        true => setsockopt(socket, sockopt::Ipv4RecvErr, &true),
        false => setsockopt(socket, sockopt::Ipv6RecvErr, &true),
    }?)
}

/// A packet that may be split needs an id, which costs the kernel a hash for each datagram.
pub(super) fn never_split(socket: &Socket) -> io::Result<()> {
    Ok(set_ip_mtu_discover(socket, Ipv4PathMtuDiscovery::PROBE)?)
}

pub(super) fn share_port(socket: &Socket) -> io::Result<()> {
    socket.set_reuse_port(true)
}

/// Makes the byte at `offset` of each datagram choose among the port's sockets, in order of binding.
pub(super) fn steer_by_byte(socket: &Socket, offset: u32) -> io::Result<()> {
    let instruction = |code: u32, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    };
    let mut program = [
        instruction(libc::BPF_LD | libc::BPF_B | libc::BPF_ABS, offset),
        instruction(libc::BPF_RET | libc::BPF_A, 0),
    ];
    let (len, filter) = (program.len() as u16, program.as_mut_ptr());
    Ok(setsockopt(
        socket,
        sockopt::AttachReusePortCbpf,
        &libc::sock_fprog { len, filter },
    )?)
}

/// Sends some of the datagrams from `first` on, and returns how many.
pub(super) fn send(socket: &UdpSocket, batch: &SendBatch, first: usize) -> io::Result<usize> {
    let mut parts = ArrayVec::<_, BATCH>::new();
    for (addresses, datagram) in (first..batch.len())
        .take(BATCH)
        .map(|index| batch.get(index))
    {
        let mut envelope = EMPTY;
        let name_bytes = envelope.write_name(addresses.peer);
        let control_bytes = addresses
            .local
            .map_or(0, |local| envelope.write_local(local));
        let (iov_base, iov_len) = (datagram.as_ptr().cast_mut().cast(), datagram.len());
        parts.push((
            envelope,
            iovec { iov_base, iov_len },
            name_bytes,
            control_bytes,
        ));
    }
    let headers = parts
        .iter_mut()
        .map(|it| header(&mut it.0, &mut it.1, it.2, it.3));
    let mut headers: ArrayVec<_, BATCH> = headers.collect();
    let (pointer, count) = (headers.as_mut_ptr(), headers.len() as u32);
    // SAFETY: each header points into `parts` and `batch` with their true lengths, and both outlive
    // the call unmoved. The kernel only reads them.
    let sent = unsafe { libc::sendmmsg(socket.as_raw_fd(), pointer, count, 0) };
    usize::try_from(sent).map_err(|_| io::Error::last_os_error())
}

/// Adds up to `most` datagrams to an empty batch, and updates the kernel's running count of drops.
pub(super) fn receive(
    socket: &UdpSocket,
    batch: &mut ReceiveBatch,
    most: usize,
    drops: &mut u32,
) -> io::Result<()> {
    let part = |slot: &mut [u8]| {
        let (iov_len, iov_base) = (slot.len(), slot.as_mut_ptr().cast());
        (EMPTY, iovec { iov_base, iov_len })
    };
    let slots = batch.bytes.chunks_mut(batch.slot_bytes).take(most);
    let mut parts: ArrayVec<_, BATCH> = slots.map(part).collect();
    let (name_bytes, control_bytes) = (EMPTY.name.len(), EMPTY.control.len());
    let headers = parts
        .iter_mut()
        .map(|it| header(&mut it.0, &mut it.1, name_bytes, control_bytes));
    let mut headers: ArrayVec<_, BATCH> = headers.collect();
    let (pointer, count, timeout) = (
        headers.as_mut_ptr(),
        headers.len() as u32,
        std::ptr::null_mut(),
    );
    // SAFETY: each header points to its own element of `parts` and its own slot of `batch`, with
    // their true lengths. Nothing else uses those during the call, and any bytes are valid there.
    let received = unsafe { libc::recvmmsg(socket.as_raw_fd(), pointer, count, 0, timeout) };
    let received = usize::try_from(received).map_err(|_| io::Error::last_os_error())?;
    for (header, (envelope, _)) in headers.iter().zip(&parts).take(received) {
        let addresses = AddressPair {
            peer: envelope.read_name(),
            local: envelope.read_control(header.msg_hdr.msg_controllen as _, drops),
        };
        batch.datagrams.push((addresses, header.msg_len as usize));
    }
    Ok(())
}

pub(super) fn next_error(socket: &UdpSocket) -> Option<(Option<IpAddr>, io::Error)> {
    #[repr(align(8))]
    struct Control([u8; 256]);
    let (mut control, mut byte) = (Control([0; 256]), [0]);
    let (mut buffers, flags) = ([IoSliceMut::new(&mut byte)], MsgFlags::MSG_ERRQUEUE);
    let message = recvmsg::<()>(
        socket.as_raw_fd(),
        &mut buffers,
        Some(&mut control.0),
        flags,
    )
    .ok()?;
    let (mut local, mut errno) = (None, 0);
    for part in message.cmsgs().into_iter().flatten() {
        use ControlMessageOwned::*;
        match part {
            Ipv4PacketInfo(info) => local = Some(info.ipi_addr.s_addr.to_ne_bytes().into()),
            Ipv6PacketInfo(info) => local = Some(info.ipi6_addr.s6_addr.into()),
            Ipv4RecvErr(error, _) | Ipv6RecvErr(error, _) => errno = error.ee_errno as i32,
            _ => {}
        }
    }
    Some((local, io::Error::from_raw_os_error(errno)))
}

#[inline]
fn header(
    envelope: &mut Envelope,
    data: &mut iovec,
    name_bytes: usize,
    control_bytes: usize,
) -> mmsghdr {
    // SAFETY: it holds only integers and raw pointers, for which zero is valid.
    let mut header: mmsghdr = unsafe { zeroed() };
    let message = &mut header.msg_hdr;
    (message.msg_iov, message.msg_iovlen) = (data, 1);
    (message.msg_name, message.msg_namelen) = (envelope.name.as_mut_ptr().cast(), name_bytes as _);
    message.msg_control = envelope.control.as_mut_ptr().cast();
    message.msg_controllen = control_bytes as _;
    header
}

#[inline]
fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    let found = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    found.copied().unwrap_or([0; N])
}

impl Envelope {
    /// Returns the length of what it wrote.
    #[inline]
    fn write_name(&mut self, peer: SocketAddr) -> usize {
        self.name[2..4].copy_from_slice(&peer.port().to_be_bytes());
        let (family, length) = match peer {
            SocketAddr::V4(peer) => {
                self.name[4..8].copy_from_slice(&peer.ip().octets());
                (libc::AF_INET, size_of::<libc::sockaddr_in>())
            }
            SocketAddr::V6(peer) => {
                self.name[8..24].copy_from_slice(&peer.ip().octets());
                self.name[24..].copy_from_slice(&peer.scope_id().to_ne_bytes());
                (libc::AF_INET6, size_of::<libc::sockaddr_in6>())
            }
        };
        self.name[..2].copy_from_slice(&(family as u16).to_ne_bytes());
        length
    }

    #[inline]
    fn read_name(&self) -> SocketAddr {
        let port = u16::from_be_bytes(bytes_at(&self.name, 2));
        if i32::from(u16::from_ne_bytes(bytes_at(&self.name, 0))) == libc::AF_INET {
            return (Ipv4Addr::from(bytes_at(&self.name, 4)), port).into();
        }
        let scope = u32::from_ne_bytes(bytes_at(&self.name, 24));
        SocketAddrV6::new(
            Ipv6Addr::from(bytes_at::<16>(&self.name, 8)),
            port,
            0,
            scope,
        )
        .into()
    }

    /// Writes an `in_pktinfo` or an `in6_pktinfo`, and returns the length of the control data.
    #[inline]
    fn write_local(&mut self, local: IpAddr) -> usize {
        let data = &mut self.control[CONTROL_HEADER_BYTES..];
        let (level, kind, data_bytes) = match local {
            IpAddr::V4(local) => {
                data[4..8].copy_from_slice(&local.octets());
                (
                    libc::IPPROTO_IP,
                    libc::IP_PKTINFO,
                    size_of::<libc::in_pktinfo>(),
                )
            }
            IpAddr::V6(local) => {
                data[..16].copy_from_slice(&local.octets());
                (
                    libc::IPPROTO_IPV6,
                    libc::IPV6_PKTINFO,
                    size_of::<libc::in6_pktinfo>(),
                )
            }
        };
        let length = CONTROL_HEADER_BYTES + data_bytes;
        self.control[..WORD].copy_from_slice(&length.to_ne_bytes());
        self.control[WORD..][..4].copy_from_slice(&level.to_ne_bytes());
        self.control[WORD + 4..][..4].copy_from_slice(&kind.to_ne_bytes());
        length
    }

    /// Returns the address that the datagram was sent to, if the socket reports it.
    #[inline]
    fn read_control(&self, length: usize, drops: &mut u32) -> Option<IpAddr> {
        let (mut rest, mut local) = (self.control.get(..length)?, None);
        while let Some(data) = rest.get(CONTROL_HEADER_BYTES..) {
            let [level, kind] = [WORD, WORD + 4].map(|at| i32::from_ne_bytes(bytes_at(rest, at)));
            match (level, kind) {
                (libc::SOL_SOCKET, libc::SO_RXQ_OVFL) => {
                    *drops = u32::from_ne_bytes(bytes_at(data, 0))
                }
                (libc::IPPROTO_IP, libc::IP_PKTINFO) => local = Some(bytes_at::<4>(data, 8).into()),
                (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO) => {
                    local = Some(bytes_at::<16>(data, 0).into())
                }
                _ => {}
            }
            let length = usize::from_ne_bytes(bytes_at(rest, 0)).max(CONTROL_HEADER_BYTES);
            rest = rest
                .get(length.next_multiple_of(WORD)..)
                .unwrap_or_default();
        }
        local
    }
}
