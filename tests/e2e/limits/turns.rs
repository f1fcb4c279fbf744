//! Limits of turns, model calls and sub-agents.
