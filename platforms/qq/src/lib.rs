//! The QQ adapter.

use petasos_adapter::Connector;

pub const CONNECTOR: Connector = Connector { name: "qqbot", title: "QQ", ..Connector::USUAL };
