//! Every player at one moment.

use lagswarm_shared::time::Time;

use super::body::{Body, Header, Rig, WINDOW};
use super::grid::Grid;

/// Marks a free place in the table of ids.
const FREE: u16 = u16::MAX;

#[derive(Debug)]
pub(super) struct Frame {
    pub(super) time: Time,
    /// How far any player's boxes reach from their anchor, on the ground plan.
    pub(super) reach: f32,
    /// A running total over frames. No anchor that blends between two frames moves further on the
    /// ground plan than the difference of their totals.
    pub(super) odometer: f64,
    pub(super) headers: Vec<Header>,
    pub(super) grid: Grid,
    rows: Vec<i16>,
    rows_used: usize,
    /// From id to index in `headers`, by open addressing. At most half full.
    table: Vec<u16>,
}

impl Frame {
    pub(super) fn with_room(rig: &Rig, players: usize) -> Self {
        Self {
            time: Time::ZERO,
            reach: 0.0,
            odometer: 0.0,
            headers: Vec::with_capacity(players),
            grid: Grid::with_room(players),
            rows: vec![0; players * rig.stride() + WINDOW],
            rows_used: 0,
            table: Vec::with_capacity(table_size(players)),
        }
    }

    pub(super) fn clear(&mut self, time: Time) {
        self.time = time;
        self.reach = 0.0;
        self.rows_used = 0;
        self.table.clear();
        self.table.resize(table_size(self.headers.capacity()), FREE);
        self.headers.clear();
    }

    #[inline(always)]
    pub(super) fn body<'a>(&'a self, header: &'a Header) -> Body<'a> {
        Body {
            header,
            rows: &self.rows,
        }
    }

    /// Where `id` is in the table, or would go, and its header if it is there.
    #[inline(always)]
    fn probe(&self, id: u32) -> (usize, Option<&Header>) {
        let hash = u64::from(id.wrapping_mul(0x9E37_79B9));
        let mut place = ((hash * self.table.len() as u64) >> 32) as usize;
        loop {
            match self.headers.get(usize::from(self.table[place])) {
                Some(header) if header.id != id => place = (place + 1) & (self.table.len() - 1),
                found => return (place, found),
            }
        }
    }

    #[inline(always)]
    pub(super) fn find(&self, id: u32) -> Option<&Header> {
        self.probe(id).1
    }

    /// The unused rows, with room for a body that has this header.
    #[inline(always)]
    pub(super) fn free_rows(&mut self, rig: &Rig, header: &Header) -> &mut [i16] {
        let needed = self.rows_used + usize::from(header.is_wide()) * rig.stride() + WINDOW;
        if self.rows.len() < needed {
            self.rows.resize(needed, 0);
        }
        &mut self.rows[self.rows_used..]
    }

    /// Keeps the body that was just packed into the free rows.
    #[inline(always)]
    pub(super) fn push(&mut self, rig: &Rig, header: Header) {
        if self.table.len() < 2 * (self.headers.len() + 1) {
            self.grow_table();
        }
        let (place, _) = self.probe(header.id);
        self.table[place] = self.headers.len() as u16;
        self.headers.push(Header {
            start: self.rows_used as u32,
            ..header
        });
        self.rows_used += (1 + usize::from(header.is_wide())) * rig.stride();
    }

    #[cold]
    fn grow_table(&mut self) {
        self.table = vec![FREE; 2 * self.table.len()];
        for index in 0..self.headers.len() {
            let (place, _) = self.probe(self.headers[index].id);
            self.table[place] = index as u16;
        }
    }
}

fn table_size(players: usize) -> usize {
    (2 * players).next_power_of_two().max(2)
}
