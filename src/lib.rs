//! petasos keeps an AI agent online in people's chats. `docs/architecture.md` is the map.
//!
//! As a library, it runs turns of that agent inside your program, with [tools](Tool) of your own:
//!
//! ```no_run
//! fn main() -> Result<(), petasos::Error> {
//!     petasos::init();
//!     let agent = petasos::Agent::open("/var/lib/petasos", Vec::new())?;
//!     println!("{}", agent.conversation()?.ask("How full is the disk?")?);
//!     Ok(())
//! }
//! ```

mod agent;
mod cli;
mod config;
mod conversation;
mod cron;
mod domain;
mod embed;
#[cfg(test)]
#[path = "../fuzz/driver.rs"]
mod fuzz;
mod gateway;
mod knowledge;
mod model;
mod sandbox;
mod serve;
mod store;
mod tools;

#[doc(hidden)]
pub use cli::main;
pub use embed::{Agent, Conversation, Error, Tool, init};
