//! The table against the kernel's own list and headers. The guest suite tries it on the kernel.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Stdio};

use linux_raw_sys::errno::{ENOSYS, ENOTTY};
use linux_raw_sys::general::{O_CREAT, O_EXCL, O_RDONLY};

use super::*;
use crate::plan::{Blocking, BufferId, Pointer, Written};

/// Where the pretend guest's only memory starts.
const BASE: u64 = 0x1000;

struct Memory(Vec<u8>);

impl Inspect for Memory {
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool {
        let rest = address.checked_sub(BASE).and_then(|offset| self.0.get(offset as usize..));
        let source = rest.and_then(|rest| rest.get(..bytes.len()));
        source.map(|source| bytes.copy_from_slice(source)).is_some()
    }

    unsafe fn query(&self, _: u32, _: [u64; 6]) -> i64 {
        -i64::from(ENOSYS)
    }
}

fn memory(words: &[u64]) -> Memory {
    Memory(words.iter().flat_map(|word| word.to_le_bytes()).collect())
}

fn planned(number: u32, given: &[u64], words: &[u64]) -> (Treatment, Plan) {
    let mut arguments = [0; 6];
    arguments[..given.len()].copy_from_slice(given);
    let mut plan = Plan::default();
    (describe(number, &arguments, &memory(words), &mut plan), plan)
}

fn every_call() -> impl Iterator<Item = Sysno> {
    (0..1024).filter_map(Sysno::new)
}

#[test]
fn every_call_is_in_exactly_one_family() {
    assert!(every_call().count() > 380);
    for name in every_call() {
        let claims = FAMILIES.iter().filter_map(|family| {
            let (guest, plan) = (&memory(&[]), &mut Plan::default());
            family(name, &mut Call { arguments: &[0; 6], guest, plan })
        });
        assert_eq!(claims.count(), 1, "{name}");
    }
}

#[test]
fn no_number_up_to_the_newest_is_unknown() {
    let unknown = planned(u32::MAX, &[], &[]).0;
    assert!(matches!(unknown, Treatment::Refuse { errno: ENOSYS, .. }));
    const { assert!(linux_raw_sys::general::__NR_file_setattr < RSEQ_SLICE_YIELD) };
    for number in (0..=336).chain(424..=RSEQ_SLICE_YIELD) {
        assert_ne!(planned(number, &[], &[]).0, unknown, "{number}");
    }
    // A call of the x32 ABI.
    assert_eq!(planned(0x4000_0001, &[], &[]).0, unknown);
}

#[test]
fn any_arguments_give_a_well_formed_plan() {
    let values = [0, 1, 2, 6, 16, 41, 1024, BASE, BASE + 8, 0x8912, 1 << 31, 1 << 63, u64::MAX];
    let mut state = 1u64;
    let mut pick = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        values[(state >> 33) as usize % values.len()]
    };
    for name in every_call().flat_map(|name| [name; 200]) {
        let (arguments, words) = ([(); 6].map(|()| pick()), [(); 16].map(|()| pick()));
        let (_, plan) = planned(name as u32, &arguments, &words);
        for (index, buffer) in plan.buffers.iter().enumerate() {
            let inside = |BufferId(holder), end| holder < index && end <= plan.buffers[holder].size;
            if let Pointer::Field(holder, offset) = buffer.pointer {
                assert!(inside(holder, offset + 8), "{name} {arguments:x?}");
            }
            if let Written::UpToLengthAt(holder, offset) = buffer.written {
                assert!(inside(holder, offset + 4), "{name} {arguments:x?}");
            }
            assert!(buffer.size < 1 << 31, "{name} {arguments:x?}");
            assert!(!buffer.sent || plan.sends_to.is_some(), "{name}");
        }
    }
}

#[test]
fn a_message_lists_its_address_control_and_data() {
    let header = [0x9000, 300, BASE + 56, 2, 0xa000, 24, 0];
    let words = [&header[..], &[0xb000, 5, 0xc000, 7]].concat();
    let (_, plan) = planned(Sysno::recvmsg as u32, &[3, BASE, 0], &words);
    let listed: Vec<_> = plan.buffers.iter().map(|b| (b.pointer, b.size, b.written)).collect();
    let (header, vectors) = (BufferId(0), BufferId(3));
    let expected = [
        (Pointer::Argument(1), 56, Written::OnSuccess),
        (Pointer::Field(header, 0), 128, Written::UpToLengthAt(header, 8)),
        (Pointer::Field(header, 32), 24, Written::UpToLengthAt(header, 40)),
        (Pointer::Field(header, 16), 32, Written::Never),
        (Pointer::Field(vectors, 0), 5, Written::ShareOfResult),
        (Pointer::Field(vectors, 16), 7, Written::ShareOfResult),
    ];
    assert_eq!(listed, expected);
    assert_eq!(plan.blocking, Blocking::OnDescriptor(3));
}

#[test]
fn the_upper_half_of_an_int_is_ignored() {
    let noise = 0xdead_beef << 32;
    let (_, plan) = planned(Sysno::poll as u32, &[BASE, noise | 3, noise], &[]);
    assert_eq!((plan.buffers[0].size, plan.blocking), (24, Blocking::Never));
    let request = noise | u64::from(linux_raw_sys::ioctl::TCGETS);
    assert_eq!(planned(Sysno::ioctl as u32, &[0, request, BASE], &[]).1.buffers[0].size, 36);
}

#[test]
fn an_open_may_block_unless_it_cannot_meet_a_fifo() {
    let blocking = |flags: u32| planned(Sysno::open as u32, &[BASE, flags.into()], &[]).1.blocking;
    assert_eq!(blocking(O_RDONLY), Blocking::Maybe);
    assert_eq!(blocking(O_CREAT), Blocking::Maybe);
    assert_eq!(blocking(O_CREAT | O_EXCL), Blocking::Never);
}

#[test]
fn an_encoded_size_does_not_make_an_ioctl_known() {
    let drm_version = 0xc040_6400;
    let (treatment, _) = planned(Sysno::ioctl as u32, &[3, drm_version, BASE], &[]);
    assert!(matches!(treatment, Treatment::Refuse { errno: ENOTTY, .. }));
}

#[test]
fn numbers_that_no_crate_provides_agree_with_the_headers() {
    use super::ioctl::{block, file, socket, terminal};
    let headers = "stddef.h sys/socket.h net/if_arp.h linux/dqblk_xfs.h linux/fiemap.h \
        linux/keyctl.h linux/loop.h linux/mqueue.h linux/msg.h linux/quota.h linux/sem.h \
        linux/serial.h linux/shm.h linux/sockios.h";
    let mut facts = vec![
        ("sizeof(struct msqid64_ds)", ipc::QUEUE_STATUS_SIZE),
        ("sizeof(struct msginfo)", ipc::QUEUE_LIMITS_SIZE),
        ("sizeof(struct semid64_ds)", ipc::SEMAPHORE_STATUS_SIZE),
        ("offsetof(struct semid64_ds, sem_nsems)", ipc::SEMAPHORE_COUNT_OFFSET),
        ("sizeof(struct seminfo)", ipc::SEMAPHORE_LIMITS_SIZE),
        ("sizeof(struct shmid64_ds)", ipc::SEGMENT_STATUS_SIZE),
        ("sizeof(struct shminfo64)", ipc::SEGMENT_LIMITS_SIZE),
        ("sizeof(struct shm_info)", ipc::SEGMENT_USAGE_SIZE),
        ("sizeof(struct mq_attr)", ipc::POSIX_QUEUE_ATTRIBUTES_SIZE),
        ("sizeof(struct keyctl_pkey_query)", system::KEY_QUERY_SIZE),
        ("offsetof(struct keyctl_pkey_params, out_len)", system::KEY_OUTPUT_LENGTH_OFFSET),
        ("sizeof(struct timex)", time::TIMEX_SIZE),
        ("sizeof(struct serial_struct)", terminal::SERIAL_SIZE),
        ("sizeof(struct serial_icounter_struct)", terminal::SERIAL_COUNTERS_SIZE),
        ("sizeof(struct serial_rs485)", terminal::RS485_SIZE),
        ("sizeof(struct fiemap)", file::EXTENT_MAP_SIZE),
        ("offsetof(struct fiemap, fm_extent_count)", file::EXTENT_COUNT_OFFSET),
        ("sizeof(struct fiemap_extent)", file::EXTENT_SIZE),
        ("sizeof(struct arpreq)", socket::ARP_REQUEST_SIZE),
        ("SIOCGSTAMPNS", socket::SIOCGSTAMPNS.into()),
        ("SIOCOUTQNSD", socket::SIOCOUTQNSD.into()),
        ("SIOCGSKNS", socket::SIOCGSKNS.into()),
        ("sizeof(struct loop_info64)", block::LOOP_STATUS_SIZE),
        ("LOOP_GET_STATUS64", block::LOOP_GET_STATUS64.into()),
        ("LOOP_CONFIGURE", block::LOOP_CONFIGURE.into()),
        ("LOOP_CTL_GET_FREE", block::LOOP_CTL_GET_FREE.into()),
    ];
    let quota_types = [
        "sizeof(__u32)",
        "sizeof(struct if_dqinfo)",
        "sizeof(struct if_dqblk)",
        "sizeof(struct if_nextdqblk)",
        "sizeof(struct fs_disk_quota)",
        "sizeof(struct fs_quota_stat)",
        "sizeof(struct fs_quota_statv)",
        "sizeof(struct fs_disk_quota)",
    ];
    for ((name, command, size), kind) in files::QUOTA_ANSWERS.into_iter().zip(quota_types) {
        facts.extend([(name, command.into()), (kind, size)]);
    }
    let mut source = String::new();
    for header in headers.split_whitespace().chain(["sys/timex.h"]) {
        writeln!(source, "#include <{header}>").unwrap();
    }
    for (expression, value) in facts {
        writeln!(source, "_Static_assert({expression} == {value}, \"{expression}\");").unwrap();
    }
    let mut command = Command::new("gcc");
    command.args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped());
    let mut compiler = command.spawn().expect("gcc is installed");
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
}
