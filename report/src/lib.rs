//! A lagswarm run's files: write, read, merge, judge and render.
