//! Sockets, network interfaces and tunnels.

use core::mem::offset_of;

use linux_raw_sys::general::timespec;
use linux_raw_sys::ioctl::*;
use linux_raw_sys::net::{ifconf, ifreq};

use super::{Call, DATA, as_encoded};
use crate::plan::{Pointer, Written};
use crate::table::call::size;

pub const SIOCGSTAMPNS: u32 = 0x8907;
pub const SIOCOUTQNSD: u32 = 0x894b;
pub const SIOCGSKNS: u32 = 0x894c;
pub const ARP_REQUEST_SIZE: u64 = 68;

pub fn describe(request: u32, call: &mut Call) -> bool {
    match request {
        FIOGETOWN | SIOCGPGRP | SIOCATMARK | SIOCOUTQNSD => call.writes::<i32>(DATA),
        SIOCGSTAMP | SIOCGSTAMPNS | SIOCGSTAMP_NEW | SIOCGSTAMPNS_NEW => {
            call.writes::<timespec>(DATA);
        }
        SIOCGIFCONF => {
            let capacity = call.load_count(call.arguments[DATA], 0);
            let header = call.buffer(DATA, size::<ifconf>(), Written::OnSuccess);
            let list = Pointer::Field(header, offset_of!(ifconf, ifc_ifcu) as u64);
            call.plan.buffer(list, capacity, Written::UpToLengthAt(header, 0));
        }
        // Both tunnel requests claim to take an `int`. Renaming returns the name that was chosen.
        SIOCGIFNAME | SIOCGIFINDEX | SIOCGIFFLAGS | SIOCGIFADDR | SIOCGIFDSTADDR
        | SIOCGIFBRDADDR | SIOCGIFNETMASK | SIOCGIFMETRIC | SIOCGIFMTU | SIOCGIFHWADDR
        | SIOCGIFTXQLEN | SIOCGIFMAP | SIOCGIFPFLAGS | SIOCSIFNAME | TUNSETIFF | TUNGETIFF => {
            call.writes::<ifreq>(DATA);
        }
        SIOCGARP => call.writes_bytes(DATA, ARP_REQUEST_SIZE),
        TUNGETFEATURES | TUNGETSNDBUF | TUNGETVNETHDRSZ => as_encoded(request, call),
        FIOSETOWN | SIOCSPGRP | SIOCGSKNS | SIOCSIFFLAGS | SIOCSIFADDR | SIOCSIFDSTADDR
        | SIOCSIFBRDADDR | SIOCSIFNETMASK | SIOCSIFMETRIC | SIOCSIFMTU | SIOCSIFHWADDR
        | SIOCSIFTXQLEN | SIOCDIFADDR | SIOCADDMULTI | SIOCDELMULTI | SIOCADDRT | SIOCDELRT
        | SIOCSARP | SIOCDARP | TUNSETPERSIST | TUNSETOWNER | TUNSETGROUP | TUNSETLINK
        | TUNSETOFFLOAD | TUNSETSNDBUF | TUNSETVNETHDRSZ | TUNSETQUEUE | TUNSETCARRIER => {}
        _ => return false,
    }
    true
}
