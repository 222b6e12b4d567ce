//! The bot's own player: run ahead at once, and reconciled with each snapshot.

use std::collections::VecDeque;

use lagswarm_base::time::Time;
use lagswarm_shared::arena::Arena;
use lagswarm_shared::movement::{Physics, PlayerBody, UserCommand};
use lagswarm_shared::protocol::{Input, OwnerSnapshot};
use lagswarm_shared::rules::Rules;
use lagswarm_shared::weapon_state::WeaponState;

/// The unchanging parts of a match.
#[derive(Debug)]
pub(crate) struct Level {
    pub(crate) rules: Rules,
    pub(crate) physics: Physics,
    pub(crate) arena: Arena,
}

impl Level {
    pub(crate) fn new(rules: Rules, arena: Arena) -> Self {
        let physics = Physics::new(&rules);
        Self {
            rules,
            physics,
            arena,
        }
    }
}

/// All of a player that is predicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avatar {
    pub(crate) body: PlayerBody,
    pub(crate) weapon_state: WeaponState,
}

impl Avatar {
    pub(crate) fn step(&mut self, command: UserCommand, level: &Level) {
        self.body.step(command, &level.physics, &level.arena);
        self.weapon_state.step(&level.rules);
    }

    /// Returns whether a reload began.
    pub(crate) fn reload_if_empty(&mut self, level: &Level) -> bool {
        self.weapon_state.magazine == 0 && self.weapon_state.reload(&level.rules)
    }
}

/// What an input's action does to the avatar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PredictedAction {
    /// The last round also starts a reload.
    Fire,
    Reload,
    /// A pick-up is not predicted, because the server decides who gets it.
    PickUp,
}

#[derive(Debug)]
pub(crate) struct PendingInput {
    sequence: u32,
    due: Time,
    life: u16,
    commands: u8,
    action: Option<PredictedAction>,
    after: Option<Avatar>,
}

/// How far a prediction was off.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct PredictionError {
    pub(crate) metres: f32,
    pub(crate) ammo: bool,
}

/// The avatar, and the inputs that the server has yet to acknowledge.
#[derive(Debug, Default)]
pub(crate) struct Prediction {
    /// `None` while dead.
    pub(crate) avatar: Option<Avatar>,
    pub(crate) life: u16,
    pub(crate) pending: VecDeque<PendingInput>,
    pub(crate) commands: VecDeque<UserCommand>,
    /// What the server should hold after the last input that it acknowledged.
    expected: Option<Avatar>,
    /// Until the server answers a pick-up, the bot cannot know which weapon it holds.
    pub(crate) awaits_pickup: bool,
}

impl Prediction {
    /// Remembers an input whose effects are already in `avatar`.
    pub(crate) fn sent(&mut self, input: &Input, due: Time, action: Option<PredictedAction>) {
        self.commands.extend(&input.commands);
        self.awaits_pickup |= action == Some(PredictedAction::PickUp);
        self.pending.push_back(PendingInput {
            sequence: input.sequence,
            due,
            life: input.life,
            commands: input.commands.len() as u8,
            action,
            after: self.avatar,
        });
    }

    /// When each unacknowledged input was due, oldest first.
    pub(crate) fn unacknowledged(&self) -> impl ExactSizeIterator<Item = Time> {
        self.pending.iter().map(|pending| pending.due)
    }

    /// Reconciles the prediction with the server's state. `acknowledged` is called with the due
    /// time of each input that it covers.
    pub(crate) fn reconcile(
        &mut self,
        own: &OwnerSnapshot<'_>,
        level: &Level,
        mut acknowledged: impl FnMut(Time),
    ) -> Option<PredictionError> {
        let mut picked_up = false;
        while let Some(done) = self
            .pending
            .pop_front_if(|oldest| oldest.sequence <= own.input)
        {
            self.commands.drain(..usize::from(done.commands));
            if done.life == self.life {
                self.expected = done.after;
            }
            picked_up |= done.action == Some(PredictedAction::PickUp);
            acknowledged(done.due);
        }
        self.awaits_pickup &= !picked_up;

        let authoritative = (own.health > 0).then_some(Avatar {
            body: own.body,
            weapon_state: own.weapon_state,
        });
        let expected = std::mem::replace(&mut self.expected, authoritative);
        let same_life = std::mem::replace(&mut self.life, own.life) == own.life;
        if same_life && expected == authoritative {
            return None;
        }
        let shown = self.avatar;
        self.replay(authoritative, level);
        let (shown, replayed) = (shown.filter(|_| same_life)?, self.avatar?);
        Some(PredictionError {
            metres: shown.body.feet().distance(replayed.body.feet()),
            ammo: !picked_up && shown.weapon_state != replayed.weapon_state,
        })
    }

    fn replay(&mut self, authoritative: Option<Avatar>, level: &Level) {
        self.avatar = authoritative;
        let mut end = 0;
        for pending in &mut self.pending {
            let start = end;
            end += usize::from(pending.commands);
            // The server runs nothing that was meant for an earlier life.
            if let Some(avatar) = self.avatar.as_mut().filter(|_| pending.life == self.life) {
                for &command in self.commands.range(start..end) {
                    avatar.step(command, level);
                }
                match pending.action {
                    Some(PredictedAction::Fire) => {
                        _ = avatar.weapon_state.fire(&level.rules);
                        avatar.reload_if_empty(level);
                    }
                    Some(PredictedAction::Reload) => _ = avatar.weapon_state.reload(&level.rules),
                    _ => {}
                }
            }
            pending.after = self.avatar;
        }
    }
}

#[cfg(test)]
mod tests {
    use glam::Vec3;
    use lagswarm_shared::rules::Weapon;

    use super::*;

    const WALK: UserCommand = UserCommand {
        forward: 1,
        left: 0,
        buttons: 0,
        yaw: 0,
        pitch: 0,
    };

    fn level() -> Level {
        Level::new(Rules::default(), Arena::from_cells(8, vec![0; 64]).unwrap())
    }

    fn own(input: u32, life: u16, Avatar { body, weapon_state }: Avatar) -> OwnerSnapshot<'static> {
        OwnerSnapshot {
            input,
            action: 0,
            life,
            health: 100,
            body,
            weapon_state,
            notices: Vec::new().into(),
        }
    }

    /// Ten inputs of walking with the trigger held, and the avatar after each.
    fn run_ahead(level: &Level) -> (Prediction, Vec<Avatar>) {
        let mut avatar = Avatar {
            body: PlayerBody::default(),
            weapon_state: WeaponState::new(Weapon::Rifle, &level.rules),
        };
        let mut prediction = Prediction::default();
        let mut states = vec![avatar];
        prediction.reconcile(&own(0, 1, avatar), level, drop);
        for sequence in 1..=10 {
            (0..2).for_each(|_| avatar.step(WALK, level));
            let action = avatar
                .weapon_state
                .fire(&level.rules)
                .ok()
                .map(|_| PredictedAction::Fire);
            let input = Input {
                sequence,
                life: 1,
                commands: [WALK; 2].into_iter().collect(),
                ..Input::default()
            };
            prediction.avatar = Some(avatar);
            prediction.sent(&input, Time::from_micros(sequence.into()), action);
            states.push(avatar);
        }
        (prediction, states)
    }

    #[test]
    fn an_acknowledgement_that_agrees_changes_nothing() {
        let level = level();
        let (mut prediction, states) = run_ahead(&level);
        let mut dues = Vec::new();
        let correction = prediction.reconcile(&own(3, 1, states[3]), &level, |due| {
            dues.push(due.as_micros())
        });
        assert_eq!((correction, dues), (None, vec![1, 2, 3]));
        assert_eq!(prediction.avatar, Some(states[10]));
    }

    #[test]
    fn a_displaced_player_is_replayed_and_keeps_its_ammo() {
        let level = level();
        let (mut prediction, states) = run_ahead(&level);
        let mut moved = states[3];
        moved.body.position[0] += 32_768;
        let correction = prediction.reconcile(&own(3, 1, moved), &level, drop);
        assert_eq!(
            correction,
            Some(PredictionError {
                metres: 0.5,
                ammo: false
            })
        );
        let avatar = prediction.avatar.unwrap();
        assert_eq!(avatar.body.feet(), states[10].body.feet() + Vec3::X * 0.5);
        assert_eq!(
            (avatar.weapon_state, avatar.weapon_state.magazine),
            (states[10].weapon_state, 27)
        );
    }

    #[test]
    fn inputs_of_an_earlier_life_do_not_move_the_next() {
        let level = level();
        let (mut prediction, states) = run_ahead(&level);
        for acknowledged in [3, 6] {
            assert_eq!(
                prediction.reconcile(&own(acknowledged, 2, states[0]), &level, drop),
                None
            );
            assert_eq!(prediction.avatar, Some(states[0]));
        }
    }
}
