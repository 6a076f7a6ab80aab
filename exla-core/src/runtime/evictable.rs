//! Bounds all the executables that the process keeps for later, in any cache, by what they cost.
//!
//! The scarce thing is memory mappings: a CPU executable takes a few for each of its kernels, and
//! the plugin aborts when Linux gives no more. They are counted, since no size foretells them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;

use crate::data::{Error, Result};

static HOLDERS: Mutex<Vec<Weak<dyn Evict>>> = Mutex::new(Vec::new());
/// Counts the executables that were made, as a clock that a call need only read.
static CLOCK: AtomicU64 = AtomicU64::new(0);

static MOST_MAPPINGS: LazyLock<usize> = LazyLock::new(|| {
    let setting = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap_or_default();
    setting.trim().parse().unwrap_or(usize::MAX)
});

/// A quarter of the machine's memory.
static MOST_BYTES: LazyLock<usize> = LazyLock::new(|| {
    // SAFETY: these only read two settings.
    let [pages, size] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    (pages as usize / 4).saturating_mul(size as usize)
});

/// A place for something that holds an executable, and that can be made again. It is emptied when
/// a new executable needs the room, those used longest ago first. Clones share it.
#[derive(Clone)]
pub struct Evictable<T>(Arc<Holder<T>>);

struct Holder<T> {
    value: Mutex<Option<T>>,
    bytes: AtomicUsize,
    used_at: AtomicU64,
}

trait Evict: Send + Sync {
    fn bytes(&self) -> usize;
    fn used_at(&self) -> u64;
    fn evict(&self);
}

impl<T: Send + 'static> Default for Evictable<T> {
    fn default() -> Self {
        let place =
            Arc::new(Holder { value: Mutex::new(None), bytes: 0.into(), used_at: 0.into() });
        let mut places = HOLDERS.lock();
        if places.len() == places.capacity() {
            places.retain(|place| place.strong_count() > 0);
            let room = places.len();
            places.reserve(room);
        }
        places.push(Arc::downgrade(&place) as _);
        Self(place)
    }
}

impl<T: Clone> Evictable<T> {
    /// The value, if it is there.
    #[inline]
    pub fn get(&self) -> Option<T> {
        self.0.used_at.store(CLOCK.load(Relaxed), Relaxed);
        self.0.value.lock().clone()
    }

    /// Keeps a value that takes about this much memory.
    pub fn set(&self, value: T, bytes: usize) {
        self.0.used_at.store(CLOCK.load(Relaxed), Relaxed);
        self.0.bytes.store(bytes.max(1), Relaxed);
        let _old = self.0.value.lock().replace(value);
    }
}

impl<T: Send> Evict for Holder<T> {
    fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    fn used_at(&self) -> u64 {
        self.used_at.load(Relaxed)
    }

    fn evict(&self) {
        self.bytes.store(0, Relaxed);
        let _old = self.value.lock().take();
    }
}

/// Call this before each compile or load. Fails if the executables that the user holds leave no room.
pub(crate) fn make_room() -> Result<()> {
    CLOCK.fetch_add(1, Relaxed);
    let mut places: Vec<_> = HOLDERS.lock().iter().filter_map(Weak::upgrade).collect();
    places.retain(|place| place.bytes() > 0);
    places.sort_by_cached_key(|place| place.used_at());

    let mut bytes: usize = places.iter().map(|place| place.bytes()).sum();
    let mut oldest_first = places.iter();
    while bytes > *MOST_BYTES
        && let Some(place) = oldest_first.next()
    {
        bytes = bytes.saturating_sub(place.bytes());
        place.evict();
    }
    // Counting takes milliseconds, so several go at a time.
    let batch = places.len().div_ceil(16);
    let mut mappings = count_mappings();
    while mappings > *MOST_MAPPINGS / 2 && oldest_first.len() > 0 {
        oldest_first.by_ref().take(batch).for_each(|place| place.evict());
        mappings = count_mappings();
    }
    if mappings > *MOST_MAPPINGS - *MOST_MAPPINGS / 8 {
        return Err(Error::OutOfMemory(format!(
            "the process has {mappings} of the {} memory mappings that Linux allows, which leaves no room for another executable; drop executables, steps and streams that are not needed, or raise `vm.max_map_count`",
            *MOST_MAPPINGS
        )));
    }
    Ok(())
}

fn count_mappings() -> usize {
    let listing = std::fs::read("/proc/self/maps").unwrap_or_default();
    memchr::memchr_iter(b'\n', &listing).count()
}
