//! A number that travels with a file descriptor to other processes.
//!
//! NVIDIA's driver exports memory as a new open of one device file, so the inode says nothing of
//! which memory it is. A lock belongs to that one open, and goes with it through `fork` and over
//! sockets. So the number is the offset of a shared, advisory lock on one byte, which hinders nothing.

use std::os::fd::RawFd;
use std::{fs, io};

/// Marks lie in the top half of a file's offsets, where no program locks anything.
const FIRST_MARK: u64 = 1 << 62;

/// Marks `file` with a number made from `seed`, and gives that.
pub fn mark(file: RawFd, seed: u64) -> io::Result<u64> {
    let mark = FIRST_MARK + seed % (FIRST_MARK - 1);
    let lock = libc::flock {
        l_type: libc::F_RDLCK as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: mark as i64,
        l_len: 1,
        l_pid: 0,
    };
    // SAFETY: the call only reads `lock`, and never waits.
    match unsafe { libc::fcntl(file, libc::F_OFD_SETLK, &lock) } {
        0 => Ok(mark),
        _ => Err(io::Error::last_os_error()),
    }
}

pub fn mark_of(file: RawFd) -> Option<u64> {
    // Unlike `F_OFD_GETLK`, this lists the locks of that open itself. A line ends with their range.
    let facts = fs::read_to_string(format!("/proc/thread-self/fdinfo/{file}")).ok()?;
    let locks = facts
        .lines()
        .filter(|line| line.starts_with("lock:") && line.contains("OFDLCK"));
    let mut ends = locks.filter_map(|line| line.split_whitespace().next_back()?.parse().ok());
    ends.find(|end| *end >= FIRST_MARK)
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_mark_tells_opens_of_one_device_apart_and_follows_a_duplicate() {
        let files = [(); 3].map(|()| File::open("/dev/zero").unwrap());
        let marks =
            [(0, 0), (1, u64::MAX)].map(|(at, seed)| mark(files[at].as_raw_fd(), seed).unwrap());
        assert_ne!(marks[0], marks[1]);
        let found = files.map(|file| {
            let duplicate = file.try_clone().unwrap();
            drop(file);
            mark_of(duplicate.as_raw_fd())
        });
        assert_eq!(found, [Some(marks[0]), Some(marks[1]), None]);
    }
}
