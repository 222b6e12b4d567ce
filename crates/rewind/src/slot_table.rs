//! Which player has which slot, and how each was last seen.
//!
//! A player keeps one slot from frame to frame, so a query knows where to read in every frame as
//! soon as it has found them in one. Only when every slot is given out does a new player evict an
//! absent one. Frames count the evictions, so a query knows when it must search.

use glam::{Vec3A, Vec4};
use rustc_hash::FxHashMap;

use crate::body::{BodyHeader, TELEPORTED};
use crate::lanes::Bits;

/// In place of a rig's index: the player has not been recorded in this slot.
const UNSEEN: u8 = u8::MAX;

#[derive(Clone, Copy, Debug)]
#[repr(C, align(32))]
struct SlotEntry {
    /// The last anchor and scale.
    place: Vec4,
    id: u32,
    life: u32,
    highest_life: u32,
    rig: u8,
    /// The slot that was recorded after this one. Games mostly keep their order, which spares the
    /// search.
    next: u16,
}

#[derive(Debug)]
pub(crate) struct SlotTable {
    entries: Vec<SlotEntry>,
    /// The slot that was recorded last.
    previous: usize,
    /// A bit for each slot that the frame being recorded has a player in.
    taken: Vec<u64>,
    pub(crate) evictions: u32,
    /// Counts the changes that bear on a blend, but that the two ends of it need not show.
    pub(crate) irregularities: u32,
    by_id: FxHashMap<u32, u16>,
}

impl SlotTable {
    pub(crate) fn with_room(players: usize) -> Self {
        Self {
            entries: Vec::with_capacity(players),
            previous: 0,
            taken: Vec::with_capacity(players.div_ceil(64)),
            evictions: 0,
            irregularities: 0,
            // A map that is at most half full clears its removed keys without allocating.
            by_id: FxHashMap::with_capacity_and_hasher(2 * players + 2, Default::default()),
        }
    }

    /// The number of slots that have been given out.
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The address of a slot's entry, which need not exist.
    #[inline(always)]
    pub(crate) fn address(&self, slot: usize) -> *const u8 {
        self.entries.as_ptr().wrapping_add(slot).cast()
    }

    pub(crate) fn begin_frame(&mut self) {
        self.taken.fill(0);
    }

    /// Whether the frame being recorded has a player in this slot.
    #[inline(always)]
    pub(crate) fn is_taken(&self, slot: usize) -> bool {
        self.taken[slot / 64] >> (slot % 64) & 1 != 0
    }

    /// Vacates the headers of the slots that the frame has not taken.
    pub(crate) fn end_frame(&self, headers: &mut [BodyHeader]) {
        for (taken, headers) in self.taken.iter().zip(headers[..self.len()].chunks_mut(64)) {
            for slot in Bits(!taken & u64::MAX >> (64 - headers.len())) {
                headers[slot] = BodyHeader::VACANT;
            }
        }
    }

    /// Forgets how everyone was last seen.
    pub(crate) fn clear(&mut self) {
        self.evictions = 0;
        self.entries.iter_mut().for_each(|entry| entry.rig = UNSEEN);
    }

    pub(crate) fn find(&self, id: u32) -> Option<usize> {
        self.by_id.get(&id).map(|&slot| slot.into())
    }

    /// The player's slot, if they follow the same player as they did last time.
    #[inline(always)]
    pub(crate) fn expected(&mut self, id: u32) -> Option<usize> {
        let slot = usize::from(self.entries.get(self.previous)?.next);
        self.previous = self
            .entries
            .get(slot)
            .filter(|entry| entry.id == id)
            .and(Some(slot))?;
        Some(slot)
    }

    /// Notes that this slot comes next.
    pub(crate) fn expect(&mut self, slot: usize) {
        self.entries[self.previous].next = slot as u16;
        self.previous = slot;
    }

    /// Gives a new player the first slot that nobody has had, or somebody else's.
    pub(crate) fn assign(&mut self, id: u32, slot: usize) {
        let entry = SlotEntry {
            place: Vec4::ZERO,
            id,
            life: 0,
            highest_life: 0,
            rig: UNSEEN,
            next: 0,
        };
        if let Some(evicted) = self.entries.get_mut(slot) {
            self.by_id.remove(&evicted.id);
            self.evictions = self.evictions.wrapping_add(1);
            *evicted = entry;
        } else {
            self.entries.push(entry);
            self.taken.resize(self.len().div_ceil(64), 0);
        }
        self.by_id.insert(id, slot as u16);
    }

    /// Notes a player's new header. Gives a bound, for each axis, on how far they have moved since
    /// a pose that may blend into this one.
    #[inline(always)]
    pub(crate) fn update(&mut self, slot: usize, header: &BodyHeader) -> Vec3A {
        let entry = &mut self.entries[slot];
        self.taken[slot / 64] |= 1 << (slot % 64);
        let last = std::mem::replace(&mut entry.place, header.place);
        let moved = (header.anchor() - Vec3A::from_vec4(last)).abs();
        let is_same = entry.life == header.life
            && entry.rig == header.rig_and_mark()
            && last.w.to_bits() == header.scale().to_bits();
        match is_same {
            true => moved,
            false => self.update_changed(slot, header.life, header.rig_and_mark(), moved),
        }
    }

    #[cold]
    fn update_changed(&mut self, slot: usize, life: u32, rig_and_mark: u8, moved: Vec3A) -> Vec3A {
        let entry = &mut self.entries[slot];
        let (is_unseen, is_same_life) = (entry.rig == UNSEEN, entry.life == life);
        // An evicted player may be back, and a life may be one that the player has had before.
        let has_no_past = match is_unseen {
            true => self.evictions == 0,
            false => life > entry.highest_life,
        };
        entry.highest_life = if is_unseen {
            life
        } else {
            entry.highest_life.max(life)
        };
        (entry.life, entry.rig) = (life, rig_and_mark & !TELEPORTED);
        if has_no_past {
            return Vec3A::ZERO;
        }
        self.irregularities = self.irregularities.wrapping_add(1);
        if is_same_life && !is_unseen {
            moved
        } else {
            Vec3A::INFINITY
        }
    }
}
