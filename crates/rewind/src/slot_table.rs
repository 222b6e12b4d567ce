//! Which player has which slot, and how each was last seen.
//!
//! A player keeps one slot from frame to frame, so a query knows where to read in every frame as
//! soon as it has found them in one. Only when every slot is given out does a new player evict an
//! absent one. Frames count the evictions, so a query knows when it must search.

use glam::{Vec3A, Vec4};
use lagswarm_base::prefetch::prefetch_lines;
use rustc_hash::FxHashMap;

use crate::body::BodyHeader;
use crate::frame_player::FramePlayer;

/// Slots mostly come in order, so each one prefetches for a later one. Fetching a whole frame at
/// once would stall until most of it had come.
pub(crate) const SLOTS_AHEAD: usize = 24;
/// In place of a rig's index: the player has not been recorded in this slot.
const UNSEEN: u8 = u8::MAX;

#[derive(Clone, Copy, Debug)]
#[repr(C, align(32))]
struct SlotEntry {
    /// The anchor and scale in the last frame that had the player.
    place: Vec4,
    id: u32,
    life: u32,
    highest_life: u32,
    rig: u8,
    /// It equals the table's stamp once the frame being recorded has a player here.
    stamp: u8,
    /// The slot that was recorded after this one. Games mostly keep their order, which spares the
    /// search.
    next: u16,
}

impl SlotEntry {
    #[inline(always)]
    fn awaits(&self, id: u32, stamp: u8) -> bool {
        self.id == id && self.stamp != stamp
    }

    /// Whether the player has the same life, rig and scale as last time, and no mark.
    #[inline(always)]
    fn is_unchanged(&self, player: &FramePlayer) -> bool {
        self.life == player.life
            && self.rig == player.rig_and_mark()
            && self.place.w.to_bits() == player.scale.to_bits()
    }
}

/// The slot table while no slot is given out, in a form that a loop can keep in registers.
pub(crate) struct FixedSlots<'a> {
    entries: &'a mut [SlotEntry],
    previous: &'a mut usize,
    stamp: u8,
}

impl FixedSlots<'_> {
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Like [`SlotTable::take`], but only if the slot awaits this player, who is unchanged.
    #[inline(always)]
    pub(crate) fn take_usual(&mut self, slot: usize, player: &FramePlayer) -> Option<usize> {
        let entry = self.entries.get_mut(slot)?;
        if !(entry.awaits(player.id, self.stamp) && entry.is_unchanged(player)) {
            return None;
        }
        prefetch_ahead(entry);
        (entry.stamp, *self.previous) = (self.stamp, slot);
        Some(entry.next.into())
    }
}

/// Prefetches the item that a later slot has in the same table.
#[inline(always)]
pub(crate) fn prefetch_ahead<T>(item: &T) {
    prefetch_lines::<1>(std::ptr::from_ref(item).wrapping_add(SLOTS_AHEAD).cast());
}

/// What the anchors of a frame add up to.
pub(crate) struct Anchors {
    /// The corners of the box around them.
    pub(crate) low: Vec3A,
    pub(crate) high: Vec3A,
    /// On each axis, the furthest that any has moved from a pose that may blend into this frame.
    pub(crate) moved: Vec3A,
}

#[derive(Debug)]
pub(crate) struct SlotTable {
    entries: Vec<SlotEntry>,
    /// The slot that was recorded last.
    previous: usize,
    /// It changes with each frame.
    stamp: u8,
    /// Every slot before this is taken, in the frame being recorded or in the one before it.
    first_unclaimed: usize,
    /// So many slots at the end are taken in the frame being recorded.
    taken_at_end: usize,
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
            stamp: 0,
            first_unclaimed: 0,
            taken_at_end: 0,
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
        self.stamp = self.stamp.wrapping_add(1);
        (self.first_unclaimed, self.taken_at_end) = (0, 0);
    }

    /// Whether the frame being recorded has a player in this slot.
    pub(crate) fn is_taken(&self, slot: usize) -> bool {
        self.entries[slot].stamp == self.stamp
    }

    /// Vacates the headers of the slots that the frame has not taken, and measures the rest.
    #[inline(always)]
    pub(crate) fn end_frame(&mut self, headers: &mut [BodyHeader]) -> Anchors {
        let (mut low, mut high, mut moved) = (Vec3A::MAX, Vec3A::MIN, Vec3A::ZERO);
        for (entry, header) in self.entries.iter_mut().zip(headers) {
            if entry.stamp == self.stamp {
                let last = Vec3A::from_vec4(std::mem::replace(&mut entry.place, header.place));
                moved = moved.max((header.anchor() - last).abs());
                (low, high) = (low.min(header.anchor()), high.max(header.anchor()));
            } else {
                (entry.stamp, *header) = (self.stamp, BodyHeader::VACANT);
            }
        }
        Anchors { low, high, moved }
    }

    /// Forgets how everyone was last seen.
    pub(crate) fn clear(&mut self) {
        self.evictions = 0;
        self.entries.iter_mut().for_each(|entry| entry.rig = UNSEEN);
    }

    pub(crate) fn find(&self, id: u32) -> Option<usize> {
        self.by_id.get(&id).map(|&slot| slot.into())
    }

    /// The slot that came after the last one recorded, the time before.
    #[inline(always)]
    pub(crate) fn expected(&self) -> usize {
        (self.entries.get(self.previous)).map_or(0, |entry| entry.next.into())
    }

    /// Whether this is the player's slot, and the frame being recorded has nobody in it yet.
    #[inline(always)]
    pub(crate) fn awaits(&self, slot: usize, id: u32) -> bool {
        (self.entries.get(slot)).is_some_and(|entry| entry.awaits(id, self.stamp))
    }

    /// Notes that this slot comes next.
    pub(crate) fn expect(&mut self, slot: usize) {
        self.entries[self.previous].next = slot as u16;
    }

    /// A slot that nobody has had, or else that of a player who is absent from the `last` frame, or
    /// else any that is vacant.
    pub(crate) fn free_slot(&mut self, last: &[BodyHeader]) -> Option<usize> {
        let room = last.len();
        if self.len() < room {
            return Some(self.len());
        }
        while self.first_unclaimed < room {
            if last[self.first_unclaimed].is_vacant() && !self.is_taken(self.first_unclaimed) {
                return Some(self.first_unclaimed);
            }
            self.first_unclaimed += 1;
        }
        // The last slots are the least likely to be claimed next.
        let vacant = (0..room - self.taken_at_end).rfind(|&slot| !self.is_taken(slot));
        self.taken_at_end = vacant.map_or(0, |slot| room - 1 - slot);
        vacant
    }

    /// Gives a new player the first slot that nobody has had, or somebody else's.
    pub(crate) fn assign(&mut self, id: u32, slot: usize) {
        let entry = SlotEntry {
            place: Vec4::ZERO,
            id,
            life: 0,
            highest_life: 0,
            rig: UNSEEN,
            stamp: self.stamp.wrapping_sub(1),
            next: 0,
        };
        if let Some(evicted) = self.entries.get_mut(slot) {
            self.by_id.remove(&evicted.id);
            self.evictions = self.evictions.wrapping_add(1);
            *evicted = entry;
        } else {
            self.entries.push(entry);
        }
        self.by_id.insert(id, slot as u16);
    }

    #[inline(always)]
    pub(crate) fn fixed(&mut self) -> FixedSlots<'_> {
        FixedSlots {
            entries: &mut self.entries,
            previous: &mut self.previous,
            stamp: self.stamp,
        }
    }

    /// Takes a slot for a player of the frame being recorded, who is at `anchor`. Gives the slot
    /// that is likely to come next.
    #[inline(always)]
    pub(crate) fn take(&mut self, slot: usize, player: &FramePlayer, anchor: Vec3A) -> usize {
        let entry = &mut self.entries[slot];
        prefetch_ahead(entry);
        (entry.stamp, self.previous) = (self.stamp, slot);
        let next = entry.next.into();
        if !entry.is_unchanged(player) {
            self.note_change(slot, player, anchor);
        }
        next
    }

    #[cold]
    fn note_change(&mut self, slot: usize, player: &FramePlayer, anchor: Vec3A) {
        let (entry, life) = (&mut self.entries[slot], player.life);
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
        (entry.life, entry.rig) = (life, player.rig as u8);
        if has_no_past {
            entry.place = anchor.extend(player.scale);
            return;
        }
        self.irregularities = self.irregularities.wrapping_add(1);
        if is_unseen || !is_same_life {
            // Nothing bounds the move.
            entry.place = Vec4::INFINITY;
        }
    }
}
