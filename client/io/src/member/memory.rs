//! Finds how much memory the process may use, inside a container or outside one.

use std::{fs, path::Path};

/// The least of the machine's memory and the limits of this process's control groups. `None` outside Linux.
pub fn memory_available() -> Option<u64> {
    available(|path| fs::read_to_string(path).ok())
}

/// How much memory the process has in use, without the pages of files, which the system can take back. `None` outside Linux.
pub fn memory_resident() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes: u64 = status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes << 10)
}

fn available(read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let machine = read("/proc/meminfo".as_ref())?;
    let kilobytes: u64 = machine.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok()?;
    let groups = read("/proc/self/cgroup".as_ref()).unwrap_or_default();
    let mut least = kilobytes << 10;
    for line in groups.lines() {
        let (root, file, group) = match Vec::from_iter(line.splitn(3, ':'))[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        // In a container the group's own directory may be mounted at the root.
        let paths = Path::new(group.trim_start_matches('/')).ancestors().map(|at| Path::new(root).join(at).join(file));
        least = paths.filter_map(|path| read(&path)?.trim().parse().ok()).fold(least, u64::min);
    }
    Some(least)
}

#[test]
fn the_tightest_limit_counts() {
    let with = |files: &[(&str, &str)]| {
        let files = [&[("/proc/meminfo", "MemTotal:   8 kB\nMemFree: 1 kB")], files].concat();
        available(|path| files.iter().find(|(name, _)| Path::new(name) == path).map(|(_, text)| text.to_string()))
    };
    assert_eq!(with(&[]), Some(8192));
    let nested = [("/sys/fs/cgroup/pods/a/memory.max", "max\n"), ("/sys/fs/cgroup/pods/memory.max", "5000\n")];
    assert_eq!(with(&[("/proc/self/cgroup", "0::/pods/a\n"), nested[0], nested[1]]), Some(5000));
    let older = ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n");
    assert_eq!(with(&[("/proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/1\n"), older]), Some(4000));
}
