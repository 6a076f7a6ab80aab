//! Who holds which page of the KV cache, and which prefixes the pages that nobody holds still have.
//!
//! A full page is known by its own tokens and the prefix before it. The tokens themselves are
//! compared, and never only a hash, so no request can be given another's page by accident.

use std::collections::{BTreeMap, HashMap};

use exla::nn::PAGE_TOKENS;

pub(super) type Page = usize;

/// Stands for all the tokens up to the end of some page. A number is never given twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Prefix(u64);

type Content = (Prefix, [u32; PAGE_TOKENS]);

#[derive(Default)]
struct PageState {
    ref_count: usize,
    /// For a page that others can find.
    content: Option<Content>,
    /// Its key in `unheld`.
    released_at: u64,
}

pub(super) struct BlockPool {
    capacity: usize,
    /// Past this many, a page that was never used is taken only if no old prefix can go instead.
    kept: usize,
    /// Those that have ever been used. The others take no memory.
    pages: Vec<PageState>,
    free: Vec<Page>,
    /// Those that only keep a prefix, the least recently used first.
    unheld: BTreeMap<u64, Page>,
    by_content: HashMap<Content, (Page, Prefix)>,
    clock: u64,
}

impl BlockPool {
    pub fn new(capacity: usize, kept: usize) -> Self {
        Self {
            capacity,
            kept: kept.min(capacity),
            pages: Vec::new(),
            free: Vec::new(),
            unheld: BTreeMap::new(),
            by_content: HashMap::new(),
            clock: 0,
        }
    }

    pub fn held(&self) -> usize {
        self.pages.len() - self.free.len() - self.unheld.len()
    }

    pub fn available(&self) -> usize {
        self.capacity - self.held()
    }

    pub fn allocate(&mut self) -> Option<Page> {
        let page = match self.free.pop() {
            Some(page) => page,
            None if self.pages.len() >= self.kept && !self.unheld.is_empty() => self.evict(),
            None if self.pages.len() < self.capacity => {
                self.pages.push(PageState::default());
                self.pages.len() - 1
            }
            None => return None,
        };
        self.pages[page].ref_count = 1;
        Some(page)
    }

    fn evict(&mut self) -> Page {
        let (_, page) = self.unheld.pop_first().expect("some page only keeps a prefix");
        let content = self.pages[page].content.take().expect("such a page has a content");
        self.by_content.remove(&content);
        page
    }

    /// The page with these tokens after that prefix, if any has them, and the prefix that it ends.
    pub fn find(&self, before: Prefix, tokens: &[u32; PAGE_TOKENS]) -> Option<(Page, Prefix)> {
        self.by_content.get(&(before, *tokens)).copied()
    }

    pub fn is_held(&self, page: Page) -> bool {
        self.pages[page].ref_count > 0
    }

    /// Takes a share in a page that was found.
    pub fn hold(&mut self, page: Page) {
        let state = &mut self.pages[page];
        if state.ref_count == 0 {
            self.unheld.remove(&state.released_at);
        }
        state.ref_count += 1;
    }

    /// Lets others find a page that is now full, unless another has the same. Gives the prefix that it ends.
    pub fn publish(&mut self, page: Page, before: Prefix, tokens: &[u32; PAGE_TOKENS]) -> Prefix {
        let content = (before, *tokens);
        let add = || {
            self.clock += 1;
            self.pages[page].content = Some(content);
            (page, Prefix(self.clock))
        };
        self.by_content.entry(content).or_insert_with(add).1
    }

    /// A sequence's last page goes first, since it is of no use without those before it.
    pub fn release(&mut self, pages: Vec<Page>) {
        for page in pages.into_iter().rev() {
            let state = &mut self.pages[page];
            state.ref_count -= 1;
            match (state.ref_count, state.content) {
                (0, Some(_)) => {
                    self.clock += 1;
                    state.released_at = self.clock;
                    self.unheld.insert(self.clock, page);
                }
                (0, None) => self.free.push(page),
                _ => {}
            }
        }
    }

    /// For when the cache itself is lost. Nobody may hold a page.
    pub fn forget(&mut self) {
        *self = Self::new(self.capacity, self.kept);
    }
}
