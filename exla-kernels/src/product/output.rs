//! A rectangle of a result, which one thread may write while others write its neighbours.

use std::marker::PhantomData;
use std::ops::Range;

use crate::Threads;

/// Borrows `columns` values of each of `rows` rows, which lie `stride` apart.
pub(crate) struct Output<'a> {
    start: *mut f32,
    rows: usize,
    columns: usize,
    stride: usize,
    borrowed: PhantomData<&'a mut [f32]>,
}

// SAFETY: as for a `&mut [f32]`, nothing can be written through a shared reference to this.
unsafe impl Sync for Output<'_> {}

impl<'a> Output<'a> {
    /// The start of `values`, as dense rows.
    pub fn new(values: &'a mut [f32], rows: usize, columns: usize) -> Self {
        assert!(rows.checked_mul(columns).is_some_and(|needed| needed <= values.len()));
        Self { start: values.as_mut_ptr(), rows, columns, stride: columns, borrowed: PhantomData }
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.rows);
        // SAFETY: the row lies inside the rectangle, which only `self` borrows.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.stride), self.columns) }
    }

    /// The same rectangle, for a shorter time.
    pub fn borrow(&mut self) -> Output<'_> {
        Output { borrowed: PhantomData, ..*self }
    }

    pub fn fill(&mut self, value: f32) {
        (0..self.rows).for_each(|row| self.row(row).fill(value));
    }

    /// Adds rows that lie `stride` apart.
    pub fn add(&mut self, rows: Option<&[f32]>, stride: usize) {
        let Some(rows) = rows else { return };
        for row in 0..self.rows {
            self.row(row).iter_mut().zip(&rows[row * stride..]).for_each(|(y, more)| *y += more);
        }
    }

    /// Cuts it into blocks of at most this height and width, and gives each to `task` with its place.
    pub fn for_each_block(
        self,
        threads: Threads,
        size: [usize; 2],
        task: impl Fn(Range<usize>, Range<usize>, Output<'_>) + Sync,
    ) {
        Self::for_each_block_of(&mut [self], threads, size, |_, rows, columns, y| {
            task(rows, columns, y)
        });
    }

    /// The same for several, in one job. `task` first gets the number of the one that is cut.
    pub fn for_each_block_of(
        wholes: &mut [Self],
        threads: Threads,
        [height, width]: [usize; 2],
        task: impl Fn(usize, Range<usize>, Range<usize>, Output<'_>) + Sync,
    ) {
        let wholes = &*wholes;
        let mut firsts = Vec::with_capacity(wholes.len());
        let mut tasks = 0;
        for whole in wholes {
            firsts.push(tasks);
            tasks += whole.rows.div_ceil(height) * whole.columns.div_ceil(width);
        }
        threads.for_each(tasks, |number| {
            let which = firsts.partition_point(|&first| first <= number) - 1;
            let whole = &wholes[which];
            let number = number - firsts[which];
            let across = whole.columns.div_ceil(width);
            let top = number / across * height;
            let left = number % across * width;
            let rows = top..whole.rows.min(top + height);
            let columns = left..whole.columns.min(left + width);
            // Each number comes once, and no two blocks overlap, so this is the only borrow.
            let block = Output {
                start: whole.start.wrapping_add(top * whole.stride + left),
                rows: rows.len(),
                columns: columns.len(),
                stride: whole.stride,
                borrowed: PhantomData,
            };
            task(which, rows, columns, block);
        });
    }
}
