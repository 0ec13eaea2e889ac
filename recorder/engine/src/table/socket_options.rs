//! `getsockopt` and `setsockopt`, and the options that reach beyond their stated length.

use core::mem::offset_of;

use linux_raw_sys::errno::ENOPROTOOPT;
use linux_raw_sys::net::{
    __kernel_sockaddr_storage, IP_MSFILTER, MCAST_MSFILTER, SO_GET_FILTER, SOL_IP, SOL_IPV6,
    SOL_MPTCP, SOL_SCTP, SOL_SOCKET, SOL_TCP, SOL_UDP, TCP_AO_GET_KEYS, TCP_ZEROCOPY_RECEIVE,
    group_filter, ip_msfilter,
};

use super::call::{Call, size};
use super::refuse;
use crate::plan::{Treatment, Written};

const MPTCP_FULL_INFO: u32 = 4;
const IPT_SO_SET_REPLACE: u32 = 64;
const ARPT_SO_SET_REPLACE: u32 = 96;
const EBT_FIRST_OPTION: u32 = 128;
const EBT_LAST_OPTION: u32 = 131;
const FILTER_INSTRUCTION_SIZE: u64 = 8;

/// These options hold pointers through which the kernel writes counters.
const FIREWALL_TABLES: Treatment = refuse(ENOPROTOOPT, "legacy firewall tables");

pub fn get(call: &mut Call) -> Treatment {
    let stated = call.load_count(call.arguments[4], 0);
    let level = call.unsigned(1);
    let unusual_size = match (level, call.unsigned(2)) {
        (SOL_TCP, TCP_ZEROCOPY_RECEIVE) => return refuse(ENOPROTOOPT, "TCP_ZEROCOPY_RECEIVE"),
        (SOL_TCP, TCP_AO_GET_KEYS) => return refuse(ENOPROTOOPT, "TCP_AO_GET_KEYS"),
        (SOL_MPTCP, MPTCP_FULL_INFO) => return refuse(ENOPROTOOPT, "MPTCP_FULL_INFO"),
        (SOL_IP, EBT_FIRST_OPTION..=EBT_LAST_OPTION) => return FIREWALL_TABLES,
        (SOL_SOCKET, SO_GET_FILTER) => Some(stated * FILTER_INSTRUCTION_SIZE),
        (SOL_IP, IP_MSFILTER) => {
            Some(source_list(call, offset_of!(ip_msfilter, imsf_numsrc), size::<u32>()))
        }
        (SOL_IP | SOL_IPV6, MCAST_MSFILTER) => {
            // The count is the last field before the one address that the type has room for.
            let address = size_of::<__kernel_sockaddr_storage>();
            let count = size_of::<group_filter>() - address - size_of::<u32>();
            Some(source_list(call, count, address as u64))
        }
        (SOL_SOCKET | SOL_IP | SOL_IPV6 | SOL_TCP | SOL_UDP, _) => None,
        // Some protocols leave a header out of the length that they return.
        _ => Some(stated),
    };
    // `ERANGE` comes with the length that is needed.
    let length = call.buffer(4, size::<u32>(), Written::Always);
    match unusual_size {
        Some(size) => call.buffer(3, size, Written::Always),
        None => call.buffer(3, stated, Written::UpToLengthAt(length, 0)),
    };
    call.may_block_unless(level != SOL_SCTP);
    Treatment::Pass
}

/// A multicast filter has as many sources as its own count says, whatever the stated length.
fn source_list(call: &Call, count_offset: usize, source_size: u64) -> u64 {
    let count = call.load(call.arguments[3], count_offset as u64).map_or(0, u32::from_le_bytes);
    count_offset as u64 + size::<u32>() + u64::from(count) * source_size
}

pub fn set(call: &mut Call) -> Treatment {
    match (call.unsigned(1), call.unsigned(2)) {
        (SOL_IP | SOL_IPV6, IPT_SO_SET_REPLACE)
        | (SOL_IP, ARPT_SO_SET_REPLACE | EBT_FIRST_OPTION) => return FIREWALL_TABLES,
        // SCTP connects through an option.
        (SOL_SCTP, _) => call.may_block(),
        _ => {}
    }
    Treatment::Pass
}
