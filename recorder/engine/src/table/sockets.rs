//! Sockets, with their addresses and ancillary data.

use core::mem::offset_of;

use linux_raw_sys::errno::EAFNOSUPPORT;
use linux_raw_sys::general::{UIO_MAXIOV, timespec};
use linux_raw_sys::net::{
    __kernel_sockaddr_storage, AF_RDS, AF_XDP, MSG_DONTWAIT, MSG_TRUNC, mmsghdr, msghdr,
};
use syscalls::Sysno::{self, *};

use super::call::{Call, Flow, size};
use super::{refuse, socket_options};
use crate::plan::{BufferId, Pointer, Treatment, Written};

const LONGEST_ADDRESS: u64 = size::<__kernel_sockaddr_storage>();
const NAME: u64 = offset_of!(msghdr, msg_name) as u64;
const NAME_LENGTH: u64 = offset_of!(msghdr, msg_namelen) as u64;
const VECTORS: u64 = offset_of!(msghdr, msg_iov) as u64;
const VECTOR_COUNT: u64 = offset_of!(msghdr, msg_iovlen) as u64;
const CONTROL: u64 = offset_of!(msghdr, msg_control) as u64;
const CONTROL_LENGTH: u64 = offset_of!(msghdr, msg_controllen) as u64;
const MESSAGE_LENGTH: u64 = offset_of!(mmsghdr, msg_len) as u64;

pub fn describe(name: Sysno, call: &mut Call) -> Option<Treatment> {
    let arguments = call.arguments;
    match name {
        // Both let a device write the guest's private memory at any time.
        socket if call.unsigned(0) == AF_XDP => return Some(refuse(EAFNOSUPPORT, "AF_XDP")),
        socket if call.unsigned(0) == AF_RDS => return Some(refuse(EAFNOSUPPORT, "AF_RDS")),
        socket | bind | listen | shutdown => {}
        // The kernel stores the two numbers before it tries to make the sockets.
        socketpair => call.always_writes::<[i32; 2]>(3),
        connect => call.waits_for_descriptor(),
        accept | accept4 => {
            call.waits_for_descriptor();
            returns_address(call, 1);
        }
        getsockname | getpeername => returns_address(call, 1),
        getsockopt => return Some(socket_options::get(call)),
        setsockopt => return Some(socket_options::set(call)),
        sendto => {
            waits(call, 3);
            call.sends_to(0);
            call.data(Pointer::Argument(1), arguments[2], Flow::Out);
        }
        sendmsg => {
            waits(call, 2);
            call.sends_to(0);
            let header = call.buffer(1, size::<msghdr>(), Written::Never);
            message_data(call, header, 0, Flow::Out);
        }
        sendmmsg => {
            waits(call, 3);
            call.writes_bytes(1, message_count(call) * size::<mmsghdr>());
        }
        recvfrom => {
            waits(call, 3);
            call.data(Pointer::Argument(1), arguments[2], receives(call, 3));
            returns_address(call, 4);
        }
        recvmsg => {
            waits(call, 2);
            let header = call.buffer(1, size::<msghdr>(), Written::OnSuccess);
            receives_message(call, header, 0, receives(call, 2));
        }
        recvmmsg => {
            waits(call, 3);
            let count = message_count(call);
            let headers = call.buffer(1, count * size::<mmsghdr>(), Written::OnSuccess);
            for start in (0..count).map(|index| index * size::<mmsghdr>()) {
                let data = Flow::In(Written::UpToLengthAt(headers, start + MESSAGE_LENGTH));
                receives_message(call, headers, start, data);
            }
            call.writes::<timespec>(4);
        }
        _ => return None,
    }
    Some(Treatment::Pass)
}

fn waits(call: &mut Call, flags_index: usize) {
    if !call.has(flags_index, MSG_DONTWAIT) {
        call.waits_for_descriptor();
    }
}

/// With `MSG_TRUNC`, TCP counts bytes that it discards and does not write.
fn receives(call: &Call, flags_index: usize) -> Flow {
    let discards = call.has(flags_index, MSG_TRUNC);
    Flow::In(if discards { Written::OnSuccess } else { Written::ShareOfResult })
}

/// An address in one argument, and a pointer to its length in the next.
fn returns_address(call: &mut Call, index: usize) {
    let capacity = call.load_count(call.arguments[index + 1], 0).min(LONGEST_ADDRESS);
    let length = call.buffer(index + 1, size::<u32>(), Written::OnSuccess);
    call.buffer(index, capacity, Written::UpToLengthAt(length, 0));
}

fn message_count(call: &Call) -> u64 {
    call.unsigned(2).min(UIO_MAXIOV).into()
}

/// Lists the data of the `msghdr` that is `start` bytes into the second argument.
fn message_data(call: &mut Call, headers: BufferId, start: u64, flow: Flow) {
    if let Some(address) = call.load_word(call.arguments[1], start + VECTORS)
        && let Some(count) = call.load_word(call.arguments[1], start + VECTOR_COUNT)
    {
        call.vectors(Pointer::Field(headers, start + VECTORS), address, count, flow);
    }
}

fn receives_message(call: &mut Call, headers: BufferId, start: u64, flow: Flow) {
    let base = call.arguments[1];
    let Some(control_size) = call.load_word(base, start + CONTROL_LENGTH) else { return };
    let name_size = call.load_count(base, start + NAME_LENGTH).min(LONGEST_ADDRESS);
    for (field, size, length) in
        [(NAME, name_size, NAME_LENGTH), (CONTROL, control_size, CONTROL_LENGTH)]
    {
        let written = Written::UpToLengthAt(headers, start + length);
        call.data(Pointer::Field(headers, start + field), size, Flow::In(written));
    }
    message_data(call, headers, start, flow);
}
