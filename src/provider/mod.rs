//! Adapters from agent programs to the [`crate::agent_session`] contract.
