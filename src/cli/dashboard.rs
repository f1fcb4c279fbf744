//! `petasos dashboard`.

use super::{Failure, output};
use crate::config::{Config, Home};
use crate::gateway::control::{self, ControlError};
use crate::serve::dashboard::{Address, Token};

pub(super) const NO_MODEL_YET: &str =
    "No model is connected yet: run `petasos dashboard`, and open the link that it prints.";

pub(super) fn run(home: &Home, reset: bool) -> Result<(), Failure> {
    home.create()?;
    let config = Config::load(home)?;
    let address = Address::from_config(&config);
    let token =
        Token::obtain(home, &config.secrets(), reset).map_err(|error| Failure::Other(error.to_string()))?;
    if reset {
        output::note("Every browser is logged out, and the old link no longer works.");
    }
    // A running gateway that lacks its port refuses, since the link would give the token to whoever has it.
    let bound = match control::dashboard(home) {
        Err(ControlError::NotRunning) if address.socket.port() != 0 => {
            output::note("No gateway is running. Start one with `petasos gateway run`, and then open:");
            address.socket
        }
        answer => answer?,
    };
    let (link, tunnel) = address.link(bound, &token);
    output::line(link)?;
    tunnel.into_iter().for_each(output::note);
    Ok(())
}
