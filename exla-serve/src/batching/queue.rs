//! The calls that wait, and which of their rows make the next batch.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::call::{AcceptedCall, Part};
use super::costs::Costs;
use super::shapes::Shapes;

/// The longest run that may hold up a caller's executor.
const BRIEF: Duration = Duration::from_micros(100);
/// Calls that come fewer runs apart than this gain more from batches.
const RUNS_APART: u32 = 4;

pub(super) struct Queue {
    pub families: Vec<Family>,
    /// The devices that have no batch. The last was used most recently.
    pub idle_devices: Vec<usize>,
    arrivals: u64,
    last_call: Instant,
}

pub(super) struct Family {
    pub costs: Costs,
    calls: VecDeque<Waiting>,
    /// Of all those calls. One call alone may have nearly as many as a `usize` holds.
    rows: u128,
}

struct Waiting {
    call: Arc<AcceptedCall>,
    next_row: usize,
    arrival: u64,
}

pub(super) struct Batch {
    pub family: usize,
    pub parts: Vec<Part>,
}

impl Queue {
    pub fn new(shapes: &Shapes, devices: usize) -> Self {
        let family = |buckets: &Vec<usize>| Family {
            costs: Costs::new(buckets.iter().map(|&number| shapes.buckets[number].rows)),
            calls: VecDeque::new(),
            rows: 0,
        };
        Self {
            families: shapes.families.iter().map(family).collect(),
            idle_devices: (0..devices).rev().collect(),
            arrivals: 0,
            last_call: Instant::now(),
        }
    }

    pub fn waiting_calls(&self) -> usize {
        self.families.iter().map(|family| family.calls.len()).sum()
    }

    /// Takes an idle device for a call that comes alone, and whose run is briefer than waking a
    /// thread and being woken by it.
    pub fn device_for_lone_call(&mut self, family: usize, rows: usize) -> Option<usize> {
        let now = Instant::now();
        let pause = now - std::mem::replace(&mut self.last_call, now);
        let time = self.families[family].costs.time_of(rows)?;
        if time > BRIEF || pause < RUNS_APART * time || self.waiting_calls() > 0 {
            return None;
        }
        self.idle_devices.pop()
    }

    pub fn push(&mut self, family: usize, call: Arc<AcceptedCall>, next_row: usize) {
        self.arrivals += 1;
        let family = &mut self.families[family];
        family.rows += (call.rows - next_row) as u128;
        family.calls.push_back(Waiting { call, next_row, arrival: self.arrivals });
    }

    pub fn remove(&mut self, family: usize, call: &Arc<AcceptedCall>) {
        let family = &mut self.families[family];
        let position = family.calls.iter().position(|waiting| Arc::ptr_eq(&waiting.call, call));
        if let Some(waiting) = position.and_then(|position| family.calls.remove(position)) {
            family.rows -= (call.rows - waiting.next_row) as u128;
        }
    }

    /// The call that has waited longest, with those of its family that came next.
    pub fn next_batch(&mut self) -> Option<Batch> {
        let first_arrival = |(number, family): (usize, &Family)| {
            family.calls.front().map(|waiting| (waiting.arrival, number))
        };
        let (_, number) = self.families.iter().enumerate().filter_map(first_arrival).min()?;
        let family = &mut self.families[number];
        let mut room = family.costs.next_batch(family.rows.try_into().unwrap_or(usize::MAX));

        let mut parts = Vec::new();
        while room > 0 {
            let waiting = family.calls.pop_front().expect("the rows are those of the calls");
            let left = waiting.call.rows - waiting.next_row;
            let rows = waiting.next_row..waiting.next_row + left.min(room);
            room -= rows.len();
            family.rows -= rows.len() as u128;
            parts.push(Part { call: waiting.call.clone(), rows: rows.clone() });
            if rows.len() < left {
                family.calls.push_front(Waiting { next_row: rows.end, ..waiting });
            }
        }

        // A call that fills a batch alone goes to the back, so that a huge one holds up nobody.
        if let [Part { call, rows }] = &parts[..]
            && rows.end < call.rows
        {
            self.remove(number, call);
            self.push(number, call.clone(), rows.end);
        }
        Some(Batch { family: number, parts })
    }
}
