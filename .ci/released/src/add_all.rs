//! Recording all states of a frame in one call.

use lagswarm_server::rewind::{
    Config, Cylinder, FramePlayer, OnDemandHistory, Quat, RecordError, Time, Transform, Vec3,
};

pub fn record() {
    let pose = |place: &Vec3, shapes: &mut [Transform]| {
        shapes.fill(Transform::new(*place, Quat::IDENTITY));
    };
    let mut history = OnDemandHistory::new(&Config::new(vec![Vec3::ONE]), pose).unwrap();
    let bounds = Cylinder::new(Vec3::Z, 0.0, 0.0);
    let players = [7, 8, 7].map(|id| (FramePlayer::new(id, 0), bounds, Vec3::Z));
    let mut frame = history.begin_frame(Time::ZERO).unwrap();
    assert_eq!(frame.add_all(players), Err(RecordError::Repeated(7)));
}
