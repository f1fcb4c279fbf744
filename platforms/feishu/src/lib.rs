//! The Feishu adapter.

use petasos_adapter::Connector;

pub const CONNECTOR: Connector = Connector { name: "feishu", title: "Feishu", ..Connector::USUAL };
