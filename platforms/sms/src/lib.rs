//! The SMS adapter.

use petasos_adapter::Connector;

pub const CONNECTOR: Connector = Connector { name: "sms", title: "SMS", ..Connector::USUAL };
