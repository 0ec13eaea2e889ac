//! System V and POSIX queues, semaphores and shared memory.

use linux_raw_sys::errno::EINVAL;
use syscalls::Sysno::{self, *};

use super::call::{Call, size};
use super::{query, refuse};
use crate::plan::Treatment;

const IPC_NOWAIT: u32 = 0o4000;
const IPC_RMID: u32 = 0;
const IPC_SET: u32 = 1;
pub(super) const IPC_STAT: u32 = 2;
const IPC_INFO: u32 = 3;

const MSG_STAT: u32 = 11;
const MSG_INFO: u32 = 12;
const MSG_STAT_ANY: u32 = 13;

const GETPID: u32 = 11;
const GETALL: u32 = 13;
const SETALL: u32 = 17;
const SEM_STAT: u32 = 18;
const SEM_INFO: u32 = 19;
const SEM_STAT_ANY: u32 = 20;

const SHM_LOCK: u32 = 11;
const SHM_UNLOCK: u32 = 12;
const SHM_STAT: u32 = 13;
const SHM_INFO: u32 = 14;
const SHM_STAT_ANY: u32 = 15;

pub(super) const QUEUE_STATUS_SIZE: u64 = 120;
pub(super) const QUEUE_LIMITS_SIZE: u64 = 32;
pub(super) const SEMAPHORE_STATUS_SIZE: u64 = 104;
pub(super) const SEMAPHORE_COUNT_OFFSET: u64 = 80;
pub(super) const SEMAPHORE_LIMITS_SIZE: u64 = 40;
pub(super) const SEGMENT_STATUS_SIZE: u64 = 112;
pub(super) const SEGMENT_LIMITS_SIZE: u64 = 72;
pub(super) const SEGMENT_USAGE_SIZE: u64 = 48;
pub(super) const POSIX_QUEUE_ATTRIBUTES_SIZE: u64 = 64;

pub fn describe(name: Sysno, call: &mut Call) -> Option<Treatment> {
    const UNKNOWN: Treatment = refuse(EINVAL, "an unknown System V IPC command");
    match name {
        msgsnd => call.may_block_unless(call.has(3, IPC_NOWAIT)),
        msgrcv => {
            call.may_block_unless(call.has(4, IPC_NOWAIT));
            // The message's type comes before its text, and is not counted.
            call.writes_bytes(1, call.arguments[2].saturating_add(size::<i64>()));
        }
        msgctl => match call.unsigned(1) {
            IPC_STAT | MSG_STAT | MSG_STAT_ANY => call.writes_bytes(2, QUEUE_STATUS_SIZE),
            IPC_INFO | MSG_INFO => call.writes_bytes(2, QUEUE_LIMITS_SIZE),
            IPC_RMID | IPC_SET => {}
            _ => return Some(UNKNOWN),
        },
        semop | semtimedop | mq_timedsend => call.may_block(),
        semctl => match call.unsigned(2) {
            IPC_STAT | SEM_STAT | SEM_STAT_ANY => call.writes_bytes(3, SEMAPHORE_STATUS_SIZE),
            IPC_INFO | SEM_INFO => call.writes_bytes(3, SEMAPHORE_LIMITS_SIZE),
            GETALL => {
                let count = query::semaphore_count(call.guest, call.int(0));
                call.writes_bytes(3, count * size::<u16>());
            }
            IPC_RMID | IPC_SET | GETPID..=SETALL => {}
            _ => return Some(UNKNOWN),
        },
        shmctl => match call.unsigned(1) {
            IPC_STAT | SHM_STAT | SHM_STAT_ANY => call.writes_bytes(2, SEGMENT_STATUS_SIZE),
            IPC_INFO => call.writes_bytes(2, SEGMENT_LIMITS_SIZE),
            SHM_INFO => call.writes_bytes(2, SEGMENT_USAGE_SIZE),
            IPC_RMID | IPC_SET | SHM_LOCK | SHM_UNLOCK => {}
            _ => return Some(UNKNOWN),
        },
        mq_timedreceive => {
            call.may_block();
            call.fills(1, call.arguments[2]);
            call.writes::<u32>(3);
        }
        mq_getsetattr => call.writes_bytes(2, POSIX_QUEUE_ATTRIBUTES_SIZE),
        // It waits for room in the netlink socket of a `SIGEV_THREAD` request.
        mq_notify => call.may_block(),
        msgget | semget | shmget | mq_open | mq_unlink => {}
        _ => return None,
    }
    Some(Treatment::Pass)
}
