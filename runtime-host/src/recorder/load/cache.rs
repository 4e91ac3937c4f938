//! Files that processes share without locks. Each is written whole and renamed into place, and
//! read only if its checksum holds. Whatever goes wrong here is a miss.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use twox_hash::XxHash3_128;

use crate::os::loader;

const MAX_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(u128);

impl Key {
    pub fn of(parts: &[&[u8]]) -> Self {
        let hashes = parts
            .iter()
            .flat_map(|part| XxHash3_128::oneshot(part).to_le_bytes());
        Self(XxHash3_128::oneshot(&Vec::from_iter(hashes)))
    }

    /// It covers the key too, so that one entry never passes for another.
    fn checksum(self, packed: &[u8]) -> [u8; 16] {
        Self::of(&[&self.0.to_le_bytes(), packed]).0.to_le_bytes()
    }
}

pub struct Cache {
    folder: Option<PathBuf>,
    /// What the disk would not take.
    unwritten: Mutex<BTreeMap<Key, Vec<u8>>>,
    trimmed: Once,
}

impl Cache {
    /// In the folder that holds each build's libraries.
    pub fn shared() -> &'static Self {
        static CACHE: OnceLock<Cache> = OnceLock::new();
        let folder = (loader::own_path().ancestors().nth(2)).map(|home| home.join("ptx"));
        CACHE.get_or_init(|| Self::new(folder))
    }

    fn new(folder: Option<PathBuf>) -> Self {
        Self {
            folder,
            unwritten: Mutex::default(),
            trimmed: Once::new(),
        }
    }

    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        let unwritten = self.unwritten.lock().get(&key).cloned();
        let entry = unwritten.or_else(|| read(&self.path(key)?).ok())?;
        let (checksum, packed) = entry.split_first_chunk()?;
        (*checksum == key.checksum(packed))
            .then(|| lz4_flex::decompress_size_prepended(packed).ok())?
    }

    pub fn put(&self, key: Key, contents: &[u8]) {
        let packed = lz4_flex::compress_prepend_size(contents);
        let entry = [&key.checksum(&packed), packed.as_slice()].concat();
        if let Some(folder) = &self.folder {
            self.trimmed.call_once(|| trim(folder, MAX_BYTES));
        }
        if self
            .path(key)
            .is_none_or(|path| write(&path, &entry).is_err())
        {
            self.unwritten.lock().insert(key, entry);
        }
    }

    fn path(&self, key: Key) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{:032x}", key.0)))
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut entry) = (File::open(path)?, Vec::new());
    file.read_to_end(&mut entry)?;
    let _ = file.set_modified(SystemTime::now());
    Ok(entry)
}

fn write(path: &Path, entry: &[u8]) -> io::Result<()> {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: it writes only `limit`. Going past that would raise a signal that ends the program.
    if unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) } != 0
        || entry.len() as u64 > limit.rlim_cur
    {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(entry)?;
    file.persist(path)?;
    Ok(())
}

/// Removes the entries that were used longest ago.
fn trim(folder: &Path, max_bytes: u64) {
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut entries = Vec::from_iter(entries.filter_map(describe));
    entries.sort();
    let mut kept = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        kept += bytes;
        if kept > max_bytes {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn fresh() -> (tempfile::TempDir, Cache) {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(folder.path().join("ptx")));
        (folder, cache)
    }

    #[test]
    fn an_entry_that_is_cut_changed_or_misplaced_is_a_miss() {
        let (_folder, cache) = fresh();
        let (key, other) = (Key::of(&[b"a", b"b"]), Key::of(&[b"ab", b""]));
        cache.put(key, b"some text, some text");
        assert_eq!(cache.get(key).unwrap(), b"some text, some text");
        let path = cache.path(key).unwrap();
        let whole = fs::read(&path).unwrap();
        fs::write(cache.path(other).unwrap(), &whole).unwrap();
        assert_eq!(cache.get(other), None);
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for damaged in [&changed, &whole[..at]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.get(key), None);
            }
        }
    }

    #[test]
    fn a_reader_never_sees_half_of_a_write() {
        let (_folder, cache) = fresh();
        let (key, contents) = (
            Key::of(&[]),
            Vec::from_iter((0..9000_u32).flat_map(u32::to_le_bytes)),
        );
        cache.put(key, &contents);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let own = Cache::new(cache.folder.clone());
                    for _ in 0..10 {
                        own.put(key, &contents);
                        assert_eq!(own.get(key).as_ref(), Some(&contents));
                    }
                });
            }
        });
    }

    #[test]
    fn without_a_disk_entries_last_as_long_as_the_process() {
        let cache = Cache::new(Some("/dev/null/ptx".into()));
        cache.put(Key::of(&[]), b"text");
        assert_eq!(cache.get(Key::of(&[])).unwrap(), b"text");
    }

    #[test]
    fn trimming_keeps_what_was_used_last() {
        let (_folder, cache) = fresh();
        let keys = [1, 2, 3].map(Key);
        for key in keys {
            cache.put(key, b"text");
            let file = File::open(cache.path(key).unwrap()).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(key.0 as u64))
                .unwrap();
        }
        cache.get(keys[0]).unwrap();
        let bytes = fs::metadata(cache.path(keys[0]).unwrap()).unwrap().len();
        trim(cache.folder.as_ref().unwrap(), 2 * bytes);
        assert_eq!(
            keys.map(|key| cache.get(key).is_some()),
            [true, false, true]
        );
    }
}
