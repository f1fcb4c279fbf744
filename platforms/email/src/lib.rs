//! The Email adapter.

use petasos_adapter::Connector;

pub const CONNECTOR: Connector = Connector { name: "email", title: "Email", ..Connector::USUAL };
