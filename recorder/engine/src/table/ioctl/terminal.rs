//! Terminals, pseudo-terminals and serial lines.

use linux_raw_sys::general::{termio, termios, winsize};
use linux_raw_sys::ioctl::*;

use super::{Call, DATA, as_encoded};

pub const SERIAL_SIZE: u64 = 72;
pub const SERIAL_COUNTERS_SIZE: u64 = 80;
pub const RS485_SIZE: u64 = 32;

pub fn describe(request: u32, call: &mut Call) -> bool {
    match request {
        TCGETS | TIOCGLCKTRMIOS => call.writes::<termios>(DATA),
        TCGETA => call.writes::<termio>(DATA),
        TIOCGWINSZ => call.writes::<winsize>(DATA),
        TIOCGPGRP | TIOCGSID | TIOCOUTQ | TIOCMGET | TIOCGSOFTCAR | TIOCGETD | TIOCSERGETLSR => {
            call.writes::<i32>(DATA);
        }
        TIOCGSERIAL => call.writes_bytes(DATA, SERIAL_SIZE),
        TIOCGICOUNT => call.writes_bytes(DATA, SERIAL_COUNTERS_SIZE),
        TIOCGRS485 | TIOCSRS485 => call.writes_bytes(DATA, RS485_SIZE),
        TCGETS2 | TIOCGPTN | TIOCGDEV | TIOCGPKT | TIOCGPTLCK | TIOCGEXCL => {
            as_encoded(request, call);
        }
        TIOCSWINSZ | TIOCSPGRP | TIOCSCTTY | TIOCNOTTY | TIOCEXCL | TIOCNXCL | TIOCPKT
        | TIOCSPTLCK | TIOCGPTPEER | TIOCSIG => {}
        // These wait for output to drain, or for a lock that a blocked writer holds.
        TCSETS | TCSETSW | TCSETSF | TCSETS2 | TCSETSW2 | TCSETSF2 | TCSETA | TCSETAW | TCSETAF
        | TCSBRK | TCSBRKP | TIOCSBRK | TIOCCBRK | TCXONC | TCFLSH | TIOCSTI | TIOCSETD
        | TIOCCONS | TIOCVHANGUP | TIOCSLCKTRMIOS | TIOCSSOFTCAR | TIOCSSERIAL | TIOCMBIS
        | TIOCMBIC | TIOCMSET | TIOCMIWAIT => call.may_block(),
        _ => return false,
    }
    true
}
