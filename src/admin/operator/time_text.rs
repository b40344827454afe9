//! Times as an operator reads them. The command line compiles this file too.

use std::time::{Duration, SystemTime};

/// Rounded down, so that it never overstates the time that is left.
pub(crate) fn roughly(duration: Duration) -> String {
    const HOUR: u64 = 3600;
    const DAY: u64 = 24 * HOUR;
    match duration.as_secs() {
        seconds if seconds < 120 => format!("{seconds}s"),
        seconds if seconds < 2 * HOUR => format!("{}m", seconds / 60),
        seconds if seconds < 2 * DAY => format!("{}h", seconds / HOUR),
        seconds => format!("{}d", seconds / DAY),
    }
}

#[allow(dead_code, reason = "only the command line and the page show a date")]
pub(crate) fn timestamp(time: SystemTime) -> String {
    // A damaged record may hold any time, and humantime panics outside the years 1970 to 9999.
    let last = SystemTime::UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(time.clamp(SystemTime::UNIX_EPOCH, last)).to_string()
}
