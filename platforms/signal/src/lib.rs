//! The Signal adapter.

use petasos_adapter::Connector;

pub const CONNECTOR: Connector = Connector { name: "signal", title: "Signal", ..Connector::USUAL };
