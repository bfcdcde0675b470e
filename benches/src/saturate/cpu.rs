use std::{fs, time::Duration};

/// Linux shows processor time in hundredths of a second, whatever its own tick is.
const TICK: Duration = Duration::from_millis(10);

/// The processor time of this process and of its children that have ended. `None` except on Linux.
pub(super) fn used() -> Option<Duration> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // The program's name may hold spaces. utime, stime, cutime and cstime are fields 14 to 17.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
    times.map(|ticks| Some(TICK * ticks.parse().ok()?)).sum()
}
