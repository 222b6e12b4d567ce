//! Every player at one moment.
//!
//! A player keeps one slot from frame to frame wherever that is possible, so a query knows where to
//! read in every frame as soon as it has found them in one. That is only a shortcut: the table of
//! ids is authoritative.

use fearless_simd::Simd;
use lagswarm_base::prefetch::{prefetch as prefetch_all, prefetch_spare_capacity};
use lagswarm_base::time::Time;

use crate::body::{Body, BodyHeader, Rig, Rows, WINDOW};
use crate::grid::Grid;
use crate::lanes::{prefetch, prefetch_lines};

/// Marks a free place in the table of ids.
const FREE: u16 = u16::MAX;

/// The fields that every query reads come first, so that they take few cache lines.
#[derive(Debug)]
#[repr(C, align(64))]
pub(crate) struct Frame {
    pub(crate) time: Time,
    /// The sum, over all frames so far, of the furthest move in each. No anchor that blends between
    /// two frames moves further horizontally than the difference of their totals.
    pub(crate) total_movement: f64,
    /// The headers and the rows are both indexed by slot.
    headers: Vec<BodyHeader>,
    rows: Vec<i16>,
    /// How far any player's boxes reach from their anchor, in the horizontal plane.
    pub(crate) reach: f32,
    pub(crate) grid: Grid,
    /// From id to slot, by open addressing. At most half full.
    table: Vec<u16>,
    /// What rounding took from the rows of wide bodies. Empty until there is one.
    remainders: Vec<i16>,
    players: usize,
}

impl Frame {
    pub(crate) fn with_room(rig: &Rig, players: usize) -> Box<Self> {
        let entries = players * rig.stride + WINDOW;
        Box::new(Self {
            time: Time::ZERO,
            total_movement: 0.0,
            headers: Vec::with_capacity(players),
            rows: vec![0; entries],
            reach: 0.0,
            grid: Grid::with_room(players),
            table: Vec::with_capacity(table_size(players)),
            remainders: vec![0; if rig.is_wide() { entries } else { 0 }],
            players: 0,
        })
    }

    pub(crate) fn clear(&mut self, time: Time) {
        (self.time, self.reach, self.players) = (time, 0.0, 0);
        self.table.clear();
        self.table.resize(table_size(self.headers.capacity()), FREE);
        self.headers.clear();
    }

    pub(crate) fn players(&self) -> usize {
        self.players
    }

    /// The slots that it has memory for.
    pub(crate) fn room(&self) -> usize {
        self.headers.capacity()
    }

    /// The entries that it has for wide bodies.
    pub(crate) fn wide_room(&self) -> usize {
        self.remainders.len()
    }

    pub(crate) fn set_wide_room(&mut self, entries: usize) {
        self.remainders.resize(entries, 0);
    }

    /// The player in a slot.
    #[inline(always)]
    pub(crate) fn in_slot(&self, slot: usize) -> Option<&BodyHeader> {
        self.headers.get(slot).filter(|header| !header.is_vacant())
    }

    /// Where `id` is in the table, or would go, and its header if it is there.
    #[inline(always)]
    fn probe(&self, id: u32) -> (usize, Option<&BodyHeader>) {
        let hash = u64::from(id.wrapping_mul(0x9E37_79B9));
        let mut place = ((hash * self.table.len() as u64) >> 32) as usize;
        loop {
            match self.headers.get(usize::from(self.table[place])) {
                Some(header) if header.id != id => place = (place + 1) & (self.table.len() - 1),
                found => return (place, found),
            }
        }
    }

    #[inline]
    pub(crate) fn find(&self, id: u32) -> Option<&BodyHeader> {
        self.probe(id).1
    }

    /// The player who has this header in another frame.
    #[inline(always)]
    pub(crate) fn find_again(&self, other: &BodyHeader) -> Option<&BodyHeader> {
        match self.in_slot(other.slot as usize) {
            Some(header) if header.id == other.id => Some(header),
            _ => self.find_elsewhere(other.id),
        }
    }

    #[cold]
    fn find_elsewhere(&self, id: u32) -> Option<&BodyHeader> {
        self.find(id)
    }

    #[inline(always)]
    pub(crate) fn body<'a>(&'a self, rig: &Rig, header: &'a BodyHeader) -> Body<'a> {
        let start = header.slot as usize * rig.stride;
        let window = |rows: &'a [i16]| {
            (rows[start..].first_chunk()).expect("a window is kept to spare after the last body")
        };
        Body {
            header,
            rows: window(&self.rows),
            remainders: header.is_wide().then(|| window(&self.remainders)),
        }
    }

    #[inline(always)]
    pub(crate) fn prefetch_header<S: Simd>(&self, simd: S, slot: usize) {
        prefetch(simd, self.headers.as_ptr().wrapping_add(slot));
    }

    /// Enough for 18 boxes, wherever they begin. The processor follows on for a larger rig.
    #[inline(always)]
    pub(crate) fn prefetch_rows<S: Simd>(&self, simd: S, rig: &Rig, slot: usize) {
        prefetch_lines::<S, 5>(
            simd,
            self.rows.as_ptr().wrapping_add(slot * rig.stride).cast(),
        );
    }

    /// Starts fetching what it takes to record the players of `before` in this empty frame.
    pub(crate) fn prefetch_to_follow(&self, before: &Self, rig: &Rig) {
        let slots = before.headers.len();
        prefetch_all(before.table.as_slice());
        prefetch_all(before.headers.as_slice());
        prefetch_spare_capacity(&self.headers, slots);
        prefetch_all(&self.rows[..self.rows.len().min(slots * rig.stride)]);
    }

    /// Stores a player in the vacant slot that the header names.
    #[inline(always)]
    pub(crate) fn insert(&mut self, rig: &Rig, header: BodyHeader, rows: &Rows) {
        let slot = header.slot as usize;
        let body = slot * rig.stride..(slot + 1) * rig.stride;
        let place = |into: &mut Vec<i16>, from: &[i16; WINDOW]| {
            if into.len() < body.start + WINDOW {
                into.resize(body.start + WINDOW, 0);
            }
            into[body.clone()].copy_from_slice(&from[..body.len()]);
        };
        place(&mut self.rows, &rows.rounded);
        if header.is_wide() {
            place(&mut self.remainders, &rows.remainders);
        }
        if let Some(vacant) = self.headers.get_mut(slot) {
            *vacant = header;
        } else {
            self.headers.resize(slot, BodyHeader::VACANT);
            self.headers.push(header);
        }
        self.players += 1;
        if self.table.len() < 2 * self.players {
            self.grow_table();
        }
        let (place, _) = self.probe(header.id);
        self.table[place] = slot as u16;
    }

    #[cold]
    fn grow_table(&mut self) {
        self.table = vec![FREE; 2 * self.table.len()];
        for header in self.headers.iter().filter(|header| !header.is_vacant()) {
            let (place, _) = self.probe(header.id);
            self.table[place] = header.slot as u16;
        }
    }
}

fn table_size(players: usize) -> usize {
    (2 * players).next_power_of_two().max(2)
}

/// Picks the slots of a frame that is being recorded.
#[derive(Debug, Default)]
pub(crate) struct SlotAllocator {
    /// Every slot before this is taken, in the frame or in the one before it.
    first_unclaimed: usize,
    /// Every slot before this is taken in the frame.
    first_vacant: usize,
}

impl SlotAllocator {
    /// The slot that a player had, or else one that nobody had, or else any that is vacant.
    #[inline(always)]
    pub(crate) fn pick(
        &mut self,
        frame: &Frame,
        before: Option<&Frame>,
        had: Option<&BodyHeader>,
    ) -> u32 {
        let is_vacant = |slot: usize| slot < frame.room() && frame.in_slot(slot).is_none();
        if let Some(had) = had.filter(|had| is_vacant(had.slot as usize)) {
            return had.slot;
        }
        while self.first_unclaimed < frame.room() {
            let slot = self.first_unclaimed;
            if is_vacant(slot) && before.is_none_or(|before| before.in_slot(slot).is_none()) {
                return slot as u32;
            }
            self.first_unclaimed += 1;
        }
        while frame.in_slot(self.first_vacant).is_some() {
            self.first_vacant += 1;
        }
        self.first_vacant as u32
    }
}
