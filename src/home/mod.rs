//! The home folder and its registry of instances.
