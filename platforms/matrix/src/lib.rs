//! The Matrix adapter.

use petasos_adapter::Connector;

pub const CONNECTOR: Connector = Connector { name: "matrix", title: "Matrix", ..Connector::USUAL };
