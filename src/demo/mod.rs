//! `braid demo`: the GitHub stand-in, the scripted agent and the scripted model.

pub mod agent;

pub mod agents;

pub mod model;

pub mod page;

pub mod standin;
