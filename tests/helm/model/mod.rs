//! Upgrades that fail, rollbacks and uninstalls, over a small chart that uses every phase.
//!
//! A [`world::World`] runs each step and holds the cluster to the same rules after it. The scenes
//! are sequences that are known to matter, and the others are drawn from a seed.

mod revision;
mod scenes;
mod seeded;
mod world;
