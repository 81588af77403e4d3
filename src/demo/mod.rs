//! `braid demo`: the GitHub stand-in, the scripted agent and the scripted model.
