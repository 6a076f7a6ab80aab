//! Finds an executable in memory, in a dump, on disk or in a shared store, and compiles it last.
//!
//! The caches hold compiled code only. The flag table comes from the caller's program each time,
//! and closures belong to a run, so neither can be stale.

mod disk;
#[cfg(feature = "store")]
mod shared;

use std::num::NonZeroUsize;
use std::sync::Arc;

pub use disk::{CacheUsage, DiskCache};
use lru::LruCache;
use parking_lot::Mutex;

use crate::data::Result;
use crate::data::callback::ensure_may_wait;
use crate::data::program::Program;
use crate::runtime::device::Device;
use crate::runtime::evictable::{Evictable, make_room};
use crate::runtime::executable::{Compiled, Dump, Executable, Placement, XlaOptions};
use crate::runtime::profile::Profiler;

/// How a client came by its executables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompileStats {
    /// Programs that the plugin compiled.
    pub compiles: usize,
    /// Executables that were loaded from a dump, the disk cache or a store.
    pub loads: usize,
    /// Requests that the memory cache answered.
    pub memory_hits: usize,
}

/// A cache that outlives the process. Its entries are dumps.
pub(crate) trait Tier: Send + Sync {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>>;
    fn put(&self, key: &str, dump: &[u8]) -> Result<()>;
    /// For warnings.
    fn describe(&self) -> String;
}

/// Whoever holds the lock fills the place. If that fails, the next in line tries.
type CacheSlot<T> = Arc<Mutex<Evictable<T>>>;

pub(crate) struct MemoryCache<T>(Mutex<LruCache<String, CacheSlot<T>>>);

impl<T: Clone + Send + 'static> MemoryCache<T> {
    fn new(capacity: usize) -> Self {
        Self(Mutex::new(LruCache::sparse(NonZeroUsize::new(capacity).unwrap_or(NonZeroUsize::MIN))))
    }

    pub fn get_or_make(
        &self,
        key: &str,
        footprint: fn(&T) -> usize,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let slot = self.0.lock().get_or_insert_ref(key, CacheSlot::default).clone();
        let kept = slot.lock();
        if let Some(value) = kept.get() {
            return Ok(value);
        }
        let value = make()?;
        kept.set(value.clone(), footprint(&value));
        Ok(value)
    }
}

/// Which caches a client has.
#[derive(Clone, Debug)]
pub(crate) struct CacheOptions {
    /// How many executables stay in memory.
    pub in_memory: usize,
    pub disk: Option<DiskCache>,
    #[cfg(feature = "store")]
    pub shared: Option<crate::runtime::store::Store>,
}

impl Default for CacheOptions {
    fn default() -> Self {
        Self {
            in_memory: 256,
            disk: None,
            #[cfg(feature = "store")]
            shared: None,
        }
    }
}

pub(crate) struct Caches {
    memory: MemoryCache<Arc<Compiled>>,
    /// Nearest first.
    tiers: Vec<Box<dyn Tier>>,
    #[cfg(feature = "store")]
    pub fetched: MemoryCache<Executable>,
    stats: Mutex<CompileStats>,
}

impl Caches {
    pub fn new(options: CacheOptions) -> Self {
        let mut tiers: Vec<Box<dyn Tier>> = Vec::new();
        if let Some(disk) = options.disk {
            tiers.push(Box::new(disk));
        }
        #[cfg(feature = "store")]
        if let Some(store) = options.shared {
            tiers.push(Box::new(shared::SharedCache::new(store)));
        }
        Self {
            memory: MemoryCache::new(options.in_memory),
            tiers,
            #[cfg(feature = "store")]
            fetched: MemoryCache::new(options.in_memory),
            stats: Mutex::default(),
        }
    }

    pub fn stats(&self) -> CompileStats {
        *self.stats.lock()
    }

    pub fn compile(
        &self,
        first: &Device,
        program: &Program,
        xla_options: &XlaOptions,
        profiler: Option<&Profiler>,
        dump: Option<&Dump<'_>>,
    ) -> Result<Executable> {
        ensure_may_wait("compile")?;
        let placement = Placement::new(first, program, xla_options)?;
        if let Some(profiler) = profiler {
            make_room()?;
            let compiled = Compiled::compile(&placement.profiled(profiler)?, program)?;
            self.stats.lock().compiles += 1;
            return Executable::new(Arc::new(compiled), program.clone());
        }
        let key = placement.key(program);
        let mut was_in_memory = true;
        let make = || {
            was_in_memory = false;
            make_room()?;
            if let Some(dump) = dump {
                match self.load(dump, &placement, program) {
                    Ok(Some(compiled)) => return Ok(compiled),
                    Ok(None) => {}
                    Err(error) => tracing::warn!(
                        "the dump's native code does not load, so it is compiled again: {error}"
                    ),
                }
            }
            self.fetch_or_compile(&key, &placement, program)
        };
        let compiled = self.memory.get_or_make(&key, |compiled| compiled.footprint, make)?;
        self.stats.lock().memory_hits += usize::from(was_in_memory);
        Executable::new(compiled, program.clone())
    }

    fn fetch_or_compile(
        &self,
        key: &str,
        placement: &Placement,
        program: &Program,
    ) -> Result<Arc<Compiled>> {
        for (nearer, tier) in self.tiers.iter().enumerate() {
            let found = tier.get(key).and_then(|entry| {
                let Some(entry) = entry else { return Ok(None) };
                let compiled = self.load(&Dump::parse(&entry)?, placement, program)?;
                Ok(compiled.inspect(|_| keep(&self.tiers[..nearer], key, &entry)))
            });
            match found {
                Ok(Some(compiled)) => return Ok(compiled),
                Ok(None) => {}
                Err(error) => tracing::warn!("cannot read from {}: {error}", tier.describe()),
            }
        }
        let compiled = Arc::new(Compiled::compile(placement, program)?);
        self.stats.lock().compiles += 1;
        if !self.tiers.is_empty() {
            match Executable::new(compiled.clone(), program.clone())?.dump() {
                Ok(entry) => keep(&self.tiers, key, &entry),
                Err(error) => tracing::warn!("the executable is not cached: {error}"),
            }
        }
        Ok(compiled)
    }

    fn load(
        &self,
        dump: &Dump<'_>,
        placement: &Placement,
        program: &Program,
    ) -> Result<Option<Arc<Compiled>>> {
        let compiled = dump.load_native(placement, program)?;
        self.stats.lock().loads += usize::from(compiled.is_some());
        Ok(compiled.map(Arc::new))
    }
}

fn keep(tiers: &[Box<dyn Tier>], key: &str, entry: &[u8]) {
    for tier in tiers {
        if let Err(error) = tier.put(key, entry) {
            tracing::warn!("cannot write to {}: {error}", tier.describe());
        }
    }
}
